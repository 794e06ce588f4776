"""The stationary law of a linear recursion."""

from collections.abc import Sequence
from dataclasses import dataclass

from estimable.symbolic.backend import Array, Backend
from estimable.symbolic.expression import ZERO, Expr, absolute, components, sqrt, total, where
from estimable.symbolic.matrix import Matrix
from estimable.symbolic.special import only_if

type Key = tuple[str, int, int]

# After this many doublings, a root within 1e-11 of the unit circle counts as on it.
_DOUBLINGS = 44
# A power of the transition this small has died out, whatever the units of the states.
_FADED = 1e-60
# A state adds no dimension if earlier ones explain all but this share of its variance.
_SINGULAR = 1e-13


def stationary_draw(
    shift: Sequence[Expr], transition: Matrix, loading: Matrix, noise: Sequence[Expr]
) -> list[Expr]:
    """A stationary x for x' = shift + transition x + loading e, in one noise for each state.

    NaN where the recursion is not stable. With several states, only `shift` and `noise` have
    symbolic derivatives.
    """
    variance = [
        [total(a * b for a, b in zip(row, other, strict=True)) for other in loading]
        for row in loading
    ]
    if len(shift) == 1:
        slope = only_if(absolute(transition[0][0]) < 1, transition[0][0])
        spread = loading[0][0] if len(loading[0]) == 1 else sqrt(variance[0][0])
        return [shift[0] / (1 - slope) + spread / sqrt((1 - slope) * (1 + slope)) * noise[0]]
    states = range(len(shift))
    output = components(_Lyapunov(len(shift)), [e for row in (*transition, *variance) for e in row])
    return [
        total(output(("gain", i, j)) * shift[j] for j in states)
        + total(output(("factor", i, j)) * noise[j] for j in states[: i + 1])
        for i in states
    ]


def cholesky(variance: Matrix) -> list[list[Expr]]:
    """The lower factor, with a zero column for each state that earlier ones determine."""
    rest, size = [list(row) for row in variance], len(variance)
    factor = [[ZERO] * size for _ in variance]
    for j in range(size):
        determined = rest[j][j] <= (
            0 if rest[j][j] is variance[j][j] else _SINGULAR * variance[j][j]
        )
        root = sqrt(where(determined, 1, rest[j][j]))
        for i in range(j, size):
            factor[i][j] = where(determined, 0, rest[i][j] / root)
            for k in range(j + 1, i + 1):
                rest[i][k] -= factor[i][j] * factor[k][j]
    return factor


@dataclass(frozen=True)
class _Lyapunov:
    """From A and Q: the gain (I - A)^-1, and a lower triangular factor of P = A P A' + Q."""

    size: int

    def evaluate(self, backend: Backend, args: Sequence[Array], keys: Sequence[Key]) -> list[Array]:
        xp, size = backend.xp, self.size
        entries = xp.stack(xp.broadcast_arrays(*args), axis=-1)
        matrices = entries.reshape(*entries.shape[:-1], 2, size, size)
        transition, variance = matrices[..., 0, :, :], matrices[..., 1, :, :]

        def unsettled(state: tuple[Array, ...]) -> Array:
            return (state[0] < _DOUBLINGS) & xp.any(xp.abs(state[1]) > _FADED)

        def double(state: tuple[Array, ...]) -> tuple[Array, ...]:
            count, power, gain, variance = state
            return (
                count + 1,
                power @ power,
                gain + power @ gain,
                variance + power @ variance @ power.mT,
            )

        start = (0, transition, xp.broadcast_to(xp.eye(size), transition.shape), variance)
        # A power may be zero while its derivative is not. That of its square is.
        _, power, gain, variance = double(backend.while_loop(unsettled, double, start))
        stable = xp.all(xp.abs(power) <= _FADED, axis=(-2, -1), keepdims=True)
        outputs = {"gain": gain, "factor": self._factor(backend, variance)}
        outputs = {name: xp.where(stable, matrix, xp.nan) for name, matrix in outputs.items()}
        return [outputs[name][..., row, column] for name, row, column in keys]

    def partial(self, key: Key, position: int) -> None:
        raise NotImplementedError("a stationary law of several states has no symbolic derivative")

    def _factor(self, backend: Backend, variance: Array) -> Array:
        """Cholesky's factor, with a zero column for each state that earlier ones determine."""
        xp, rest, columns = backend.xp, variance, []
        for j in range(self.size):
            pivot = rest[..., j, j, None]
            determined = pivot <= _SINGULAR * variance[..., j, j, None]
            root = xp.sqrt(xp.where(determined, 1.0, pivot))
            columns.append(xp.where(determined, 0.0, rest[..., j] / root))
            rest = rest - columns[j][..., :, None] * columns[j][..., None, :]
        return xp.stack(columns, axis=-1)
