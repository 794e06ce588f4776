"""The density of parameters and states together, in coordinates where it is nearly N(0, I).

The parameters are stretched and whitened. The states follow from standard normal draws, by the
map in `transport`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from estimable.arrays import Floats, Indices
from estimable.estimation.mcmc.adjoint import differentiable, scan
from estimable.estimation.mcmc.transport import LOG_DENSITY, Transport
from estimable.estimation.space import Space, Stretched
from estimable.likelihood.data import Data
from estimable.likelihood.density import Density
from estimable.likelihood.kernel import Lanes, Recursion
from estimable.likelihood.laplace.mode import Laplace
from estimable.likelihood.step import Carry, linked
from estimable.symbolic import matrix
from estimable.symbolic.derivative import derivative
from estimable.symbolic.expression import ZERO, Expr, substitute, symbol, walk
from estimable.symbolic.invert import log_abs


@dataclass(frozen=True)
class Form:
    """All that the compiled code depends on, apart from the arrays' shapes."""

    density: Density
    links: tuple[tuple[Expr, str | None], ...]  # each free parameter, and how it is stretched
    held: tuple[Expr, ...]  # fixed parameters and constants
    data: frozenset[Expr]
    log_prior: Expr
    slacks: tuple[Expr, ...]

    @classmethod
    def of(cls, density: Density, space: Space, data: Data) -> Form:
        structure = space.structure
        free = [symbol(name) for name in structure.parameters if name not in space.fixed]
        links = np.where(Stretched(space).two_sided, "logistic", "exp").tolist()
        return cls(
            density,
            tuple(
                (s, link if b else None)
                for s, link, b in zip(free, links, space.bounded, strict=True)
            ),
            tuple(map(symbol, [*space.fixed, *structure.constants])),
            frozenset(data.paths),
            ZERO if structure.log_prior is None else structure.log_prior,
            tuple(constraint.slack for constraint in structure.constraints),
        )


class Frame(NamedTuple):
    """What a chain's coordinates refer to. In a batch, the chains run along `FRAME_AXES`."""

    centre: Any  # stretched parameters are `centre + basis @ position[:parameters]`
    basis: Any
    numbers: Any  # the bounds, the spans, then the held values
    columns: list[Any]  # (steps, series): functions of the data, then the reference path
    starts: list[Any]  # (series,): the reference path's start controls


FRAME_AXES: Any = Frame(0, 0, None, 1, 0)  # type: ignore[arg-type]


class Target:
    """A position holds the whitened parameters, the start controls' draws, then each step's."""

    def __init__(self, form: Form, steps: int, series: int) -> None:
        density, self.shape = form.density, (steps, series)
        self.parameters = len(form.links)
        self._transport = transport = Transport(density)
        draws = len(transport.start_draws) + steps * len(transport.draws)
        self.dimension = self.parameters + series * draws
        self.reported = self.parameters + len(density.states) * steps * series
        self._laplace = None if density.is_static else Laplace(density)
        self._path = [*(carry.symbol for carry in density.latent), *density.controls]
        self._starts = density.start_controls
        self._guess = dict(density.guess)
        recursions = transport.known, transport.backward, transport.forward

        # What depends on the parameters alone, or on the data alone, is computed outside the loops.
        constant = frozenset([*form.held, *dict(form.links)])
        roots = [root for recursion in recursions for root in recursion.roots]
        nodes = walk(roots, into=lambda n: not (n.symbols <= constant or n.symbols <= form.data))
        outside = [node for node in nodes if node.symbols and node.op != "block"]
        coefficients = [node for node in outside if node.symbols <= constant]
        self._features = [node for node in outside if node.symbols <= form.data]
        self._coefficients = matrix.vector_of("coefficient", len(coefficients))
        features = matrix.vector_of("feature", len(self._features))
        slots = dict(zip(coefficients + self._features, self._coefficients + features, strict=True))
        self._known, self._backward, self._forward = (
            _replaced(recursion, slots) for recursion in recursions
        )
        self._columns = features + self._path

        self._stretched, bounds, spans = (
            matrix.vector_of(name, self.parameters) for name in ("stretched", "bound", "span")
        )
        self._held, self._numbers = form.held, [*bounds, *spans, *form.held]
        written, log_prior = {}, form.log_prior
        for (name, link), u, bound, span in zip(
            form.links, self._stretched, bounds, spans, strict=True
        ):
            written[name] = bound + span * linked(link, u) if link else u
            log_prior += log_abs(derivative(linked(link, u), u))
        self._outer = substitute([*coefficients, log_prior, *form.slacks], written)
        self._still = frozenset([*self._columns, *self._starts, *self._numbers])

    def frame(
        self, space: Space, data: Data, which: Indices, centre: Floats, basis: Floats
    ) -> Frame:
        """Around the states' mode at each centre, or the data's own path where none is found."""
        chart, (steps, series) = Stretched(space), self.shape
        lanes = data.lanes(which)

        def column(node: Expr) -> Floats:
            return np.broadcast_to(data.column(node), (steps, data.count * series))[:, lanes]

        columns, starts = list(map(column, self._features)), []
        if laplace := self._laplace:
            theta = np.repeat(space.complete(chart.outward(centre)), series, axis=0)
            mode = laplace.mode(Lanes(data, theta, lanes, compiled=False, tolerance=1e-4))
            found = _named(laplace.over_time + laplace.once, mode.over_time + mode.once)

            def reference(node: Expr) -> Floats:
                return np.where(np.isfinite(mode.value), found[node], column(self._guess[node]))

            columns += map(reference, self._path)
            starts = [reference(node)[0] for node in self._starts]
        bounds = np.where(np.isfinite(space.lower), space.lower, space.upper)
        spans = np.where(chart.two_sided, space.upper, space.truth) - bounds
        structure = space.structure
        given = {name: p.value for name, p in structure.parameters.items()} | {
            **structure.constants
        }
        return Frame(
            centre,
            basis,
            np.concatenate([bounds, spans, [given[node.value[0]] for node in self._held]]),
            [values.reshape(steps, len(which), series) for values in columns],
            [start.reshape(len(which), series) for start in starts],
        )

    def log_density(self, position: Any, frame: Frame) -> Any:
        return self._evaluate(position, frame, Recursion(self._forward.carries, [], [LOG_DENSITY]))[
            0
        ]

    def variables(self, position: Any, frame: Frame) -> Any:
        """The stretched parameters, then the working values by state, step and series."""
        return self._evaluate(position, frame, self._forward)[1]

    def _evaluate(self, position: Any, frame: Frame, forward: Recursion) -> tuple[Any, Any]:
        (steps, series), count, transport = self.shape, len(self._coefficients), self._transport
        cuts = [self.parameters, self.parameters + series * len(transport.start_draws)]
        whitened, start_draws, draws = jnp.split(position, cuts)
        stretched = frame.centre + (frame.basis * whitened).sum(axis=1)
        values = _named(self._stretched + self._numbers, [*stretched, *frame.numbers])
        outer = differentiable(self._outer, values, self._still, ())
        log_prior, *slacks = outer[count:]

        fixed = _named(self._coefficients, [jnp.broadcast_to(c, series) for c in outer[:count]])
        fixed |= _named(self._starts, frame.starts)
        fixed |= _named(transport.start_draws, start_draws.reshape(-1, series))
        columns = _named(self._columns, frame.columns)
        columns |= _named(transport.draws, draws.reshape(-1, steps, series))
        if self._laplace:
            known = scan(self._known, fixed, columns, self._still, self.shape)[0]
            around = columns | _named(self._known.outputs, known)
            laws, start_laws = scan(self._backward, fixed, around, self._still, self.shape)
            columns |= _named(transport.laws, laws)
            fixed |= _named(transport.start_laws, start_laws)
        states, (log_density,) = scan(forward, fixed, columns, self._still, self.shape)
        log_density = log_density.sum() + log_prior
        allowed = jnp.all(jnp.array([jnp.isfinite(log_density), *(slack > 0 for slack in slacks)]))
        # Added rather than selected, so that a path may cross forbidden ground and come back.
        log_density += jnp.where(allowed, 0.0, -jnp.inf)
        return log_density, jnp.concatenate([stretched, *(state.ravel() for state in states)])


def _named(symbols: Sequence[Expr], values: Any) -> dict[Expr, Any]:
    return dict(zip(symbols, values, strict=True))


def _replaced(recursion: Recursion, slots: dict[Expr, Expr]) -> Recursion:
    carries = [Carry(c.symbol, *substitute([c.start, c.next], slots)) for c in recursion.carries]
    outputs, finals = substitute(recursion.outputs, slots), substitute(recursion.finals, slots)
    return Recursion(carries, outputs, finals, recursion.backward)
