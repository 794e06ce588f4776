"""A map from standard normal draws to paths that follow the states' posterior closely.

For the current parameters, one Riccati pass around a reference path gives each control a Gaussian
feedback law. In a linear model the draws are then exactly independent of the parameters, so no
funnel is left; elsewhere the feedback keeps even a chaotic path near the data. The map is
triangular, so its Jacobian is the product of the laws' standard deviations.
"""

from collections.abc import Sequence

from estimable.likelihood.density import Density, log_normal
from estimable.likelihood.kernel import Recursion
from estimable.likelihood.laplace.riccati import (
    Feedback,
    backward_stage,
    control_moves,
    stored_entries,
    stored_laws,
)
from estimable.likelihood.step import Carry
from estimable.model.system import symbols_of
from estimable.symbolic import matrix
from estimable.symbolic.derivative import is_affine, jacobian
from estimable.symbolic.expression import ONE, ZERO, Expr, log, substitute, symbol, total

LOG_DENSITY = symbol("log density", ("mcmc",))


class Transport:
    """Three recursions, in which the density's states and controls stand for the reference path.

    `known` gives the carries that `backward` needs, and `backward` the values of `laws` and
    `start_laws`. `forward` gives the states' working values and the log density of the draws.
    """

    def __init__(self, density: Density) -> None:
        self.draws = matrix.vector_of("draw", len(density.controls))
        self.start_draws = matrix.vector_of("start draw", len(density.start_controls))
        self._density = density
        self._states = [carry.symbol for carry in density.latent]
        self._terms = total(density.terms)
        self._start_terms = total(map(log_normal, density.start_controls))
        carries, laws, start_laws = self._find_laws()
        stored, stored_start = stored_laws("law", laws), stored_laws("first", start_laws)
        nexts = [carry.next for carry in density.latent]
        curved = not is_affine(nexts, [*self._states, *density.controls])
        later_cost = [carry.symbol for carry in carries] if curved else []
        self.backward = Recursion(
            carries, stored_entries(laws) + later_cost, stored_entries(start_laws), backward=True
        )
        self.laws, self.start_laws = (
            stored_entries(stored) + later_cost,
            stored_entries(stored_start),
        )
        needed = symbols_of(self.backward.roots)
        self.known = Recursion(
            density.known, [c.symbol for c in density.known if c.symbol in needed]
        )
        self.forward = self._follow(stored, stored_start, laws if curved else [])

    def _find_laws(self) -> tuple[list[Carry], list[Feedback], list[Feedback]]:
        """With the dynamics linearised. Away from the mode, their curvature can turn a pivot
        negative, and chaos then magnifies the error from step to step."""
        density, states = self._density, self._states
        unknowns = [*states, *density.controls, *density.start_controls]
        frozen = dict(zip(unknowns, matrix.vector_of("frozen", len(unknowns)), strict=True))

        def linearised(values: list[Expr]) -> list[Expr]:
            values = substitute(values, frozen)
            slopes = jacobian(values, [*frozen.values()])
            changes = matrix.times(slopes, [u - at for u, at in frozen.items()])
            return [value + change for value, change in zip(values, changes, strict=True)]

        thaw = {at: u for u, at in frozen.items()}
        point, slope = (matrix.vector_of(name, len(states)) for name in ("point", "slope"))
        curvature = matrix.symmetric_of("curvature", len(states))
        later = point, slope, curvature, ZERO
        nexts = linearised([carry.next for carry in density.latent])
        starts = linearised([carry.start for carry in density.latent])
        step = backward_stage(-self._terms, nexts, states, density.controls, *later)
        start = backward_stage(-self._start_terms, starts, [], density.start_controls, *later)
        symbols = [*point, *slope, *matrix.triangle(curvature)]
        updates = substitute([*states, *step.slope, *matrix.triangle(step.curvature)], thaw)
        carries = [Carry(old, ZERO, new) for old, new in zip(symbols, updates, strict=True)]
        return carries, _substituted(step.laws, thaw), _substituted(start.laws, thaw)

    def _follow(
        self, laws: list[Feedback], start_laws: list[Feedback], local: list[Feedback]
    ) -> Recursion:
        """Linear feedback misses the bend of curved dynamics, and the next step may magnify the
        miss. So there, one Newton step by the `local` laws follows, from where the path is."""
        density = self._density
        new = matrix.vector_of("state", len(self._states))
        moved = dict(zip(self._states, new, strict=True))
        offsets = [x - at for at, x in moved.items()]
        moves = control_moves(laws, offsets, ONE, () if local else self.draws)
        moved |= {u: u + move for u, move in zip(density.controls, moves, strict=True)}
        if local:
            laws = _substituted(local, moved)
            moves = control_moves(laws, [ZERO] * len(new), ONE, self.draws)
            moved |= {u: moved[u] + move for u, move in zip(density.controls, moves, strict=True)}
        moves = control_moves(start_laws, [], ONE, self.start_draws)
        first = {u: u + move for u, move in zip(density.start_controls, moves, strict=True)}
        starts = [*(c.start for c in density.latent), self._start_terms + _log_scale(start_laws)]
        nexts = [*(c.next for c in density.latent), LOG_DENSITY + self._terms + _log_scale(laws)]
        entries = [*new, LOG_DENSITY], substitute(starts, first), substitute(nexts, moved)
        carries = [Carry(*entry) for entry in zip(*entries, strict=True)]
        working = substitute([state.working for state in density.states], moved)
        return Recursion([*density.known, *carries], working, [LOG_DENSITY])


def _substituted(laws: Sequence[Feedback], replacements: dict[Expr, Expr]) -> list[Feedback]:
    rows = [substitute(law.entries, replacements) for law in laws]
    return [Feedback(row[0], row[1:-1], row[-1]) for row in rows]


def _log_scale(laws: Sequence[Feedback]) -> Expr:
    return -0.5 * total(log(law.pivot) for law in laws)
