"""The Laplace approximation, and the joint density at the states' mode.

The integral is taken over the controls, so no change of a state's units or coordinates alters it.
It is an approximation, and `diagnosis` never trusts it alone.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from estimable.likelihood.density import LOG_2PI, Density, log_normal
from estimable.likelihood.kernel import JOINT, Context, Kernel, Lanes, Recursion
from estimable.likelihood.laplace.riccati import (
    Feedback,
    backward_stage,
    control_moves,
    stored_entries,
    stored_laws,
)
from estimable.likelihood.method import Method
from estimable.likelihood.step import Carry
from estimable.symbolic import matrix
from estimable.symbolic.backend import Array
from estimable.symbolic.derivative import jacobian
from estimable.symbolic.expression import ZERO, Expr, log, substitute, total, where

MAX_ITERATIONS = 40
ROUGH = 1e-4  # from this tolerance up, a value need only be good to about 0.01
# A path that obeys chaotic dynamics leaves the data at the slightest miss. So where the dynamics
# are curved, this many steps first follow their tangents, and leave gaps between the states.
LOOSE_STEPS = 2
LENGTH, COST, DECREMENT, LOG_DETERMINANT, STRAIGHT, LOOSE = matrix.vector_of("newton", 6)


class Mode(NamedTuple):
    """The states' mode and the laws around it, in the order of `Laplace.over_time` and `.once`."""

    value: Array
    over_time: list[Array]
    once: list[Array]


class Laplace(Method):
    name = "Laplace approximation"
    stepwise = decisive = False
    has_joint = True
    width = 512

    def __init__(self, density: Density) -> None:
        self.density = density
        self.states = [carry.symbol for carry in density.latent]
        size = len(self.states)
        self.step_cost = where(JOINT, density.volume, 0) - total(density.terms)
        priors = total(map(log_normal, density.start_controls))
        self.start_cost = where(JOINT, density.start_volume, 0) - priors

        point, slope = matrix.vector_of("point", size), matrix.vector_of("slope", size)
        curvature = matrix.symmetric_of("curvature", size)
        later = point, slope, curvature, STRAIGHT
        nexts, starts = [c.next for c in density.latent], [c.start for c in density.latent]
        step = backward_stage(self.step_cost, nexts, self.states, density.controls, *later)
        start = backward_stage(self.start_cost, starts, [], density.start_controls, *later)
        symbols = [*point, *slope, *matrix.triangle(curvature), DECREMENT, LOG_DETERMINANT]
        updates = [*self.states, *step.slope, *matrix.triangle(step.curvature)]
        updates += [DECREMENT + step.decrement, LOG_DETERMINANT + step.log_determinant]
        self._backward = Recursion(
            [Carry(symbol, ZERO, update) for symbol, update in zip(symbols, updates, strict=True)],
            stored_entries(step.laws),
            [
                DECREMENT + start.decrement,
                LOG_DETERMINANT + start.log_determinant,
                *stored_entries(start.laws),
            ],
            backward=True,
        )
        self._curved = any(STRAIGHT in root.symbols for root in self._backward.roots)
        self.laws, self.start_laws = stored_laws("law", step.laws), stored_laws("first", start.laws)
        self._path = [*self.states, *density.controls]
        self._known = Recursion(density.known, [carry.symbol for carry in density.known])
        self.over_time = [*self._known.outputs, *self._path, *stored_entries(self.laws)]
        self.once = [*density.start_controls, *stored_entries(self.start_laws)]
        self._forward = self.rollout(LENGTH)
        guess = dict(density.guess)
        self._guess = Recursion([], [guess[u] for u in [*self._path, *density.start_controls]])
        self._cost = Recursion([Carry(COST, self.start_cost, COST + self.step_cost)], [], [COST])
        recursions = self._known, self._guess, self._cost, self._backward, self._forward
        self.mode = Kernel(self._find_mode, [JOINT, *(r for s in recursions for r in s.roots)])

    @property
    def cost(self) -> int:
        return 4 * self.mode.size

    def terms(self, lanes: Lanes) -> Array:
        return self.mode(lanes).value[None]

    def smooth(self, lanes: Lanes) -> Sequence[Array]:
        moments = self._smoother(lanes, self.mode(lanes))
        return [*moments, *moments[: len(self.density.states)]]

    def around(self, context: Context, mode: Mode) -> Context:
        return context.given(
            dict(zip(self.once, mode.once, strict=True)),
            dict(zip(self.over_time, mode.over_time, strict=True)),
        )

    def rollout(
        self, length: Expr, draws: Sequence[Expr] = (), start_draws: Sequence[Expr] = ()
    ) -> Recursion:
        """Run the dynamics under the laws. Gives the new path, then its cost and start controls.

        With draws, the cost is less that of the Gaussian from which they come.
        """
        density = self.density
        new = matrix.vector_of("state", len(self.states))
        state_moves = [a - b for a, b in zip(new, self.states, strict=True)]
        moves = control_moves(self.laws, state_moves, length, draws)
        moved = dict(zip(self.states, new, strict=True))
        moved |= {u: u + move for u, move in zip(density.controls, moves, strict=True)}
        moves = control_moves(self.start_laws, [], length, start_draws)
        first = {u: u + move for u, move in zip(density.start_controls, moves, strict=True)}
        starts = [*(c.start for c in density.latent), self.start_cost]
        nexts = [*(c.next for c in density.latent), self.step_cost]
        starts, nexts = substitute(starts, first), substitute(nexts, moved)
        if self._curved and length is LENGTH:
            values = [carry.next for carry in density.latent]
            changes = matrix.times(jacobian(values, self._path), [moved[u] - u for u in self._path])
            for i, (value, change) in enumerate(zip(values, changes, strict=True)):
                nexts[i] = where(LOOSE, value + change, nexts[i])
        starts[-1] += _log_proposal(self.start_laws, start_draws)
        nexts[-1] += _log_proposal(self.laws, draws) + COST
        carries = [Carry(*entries) for entries in zip([*new, COST], starts, nexts, strict=True)]
        return Recursion(
            carries, [] if draws or start_draws else [*moved.values()], [COST, *first.values()]
        )

    def _find_mode(self, context: Context) -> Mode:
        xp, rough = context.backend.xp, context.backend.tolerance >= ROUGH
        tolerance = xp.where(rough, 0.03, context.backend.tolerance)
        known = context.run(self._known)[0] if self._known.outputs else []
        guess = context.run(self._guess)[0]
        path, first = guess[: len(self._path)], [column[0] for column in guess[len(self._path) :]]
        lanes = xp.zeros(context.width)
        laws = [xp.zeros_like(guess[0]) for _ in stored_entries(self.laws)]
        start_laws = [lanes for _ in stored_entries(self.start_laws)]

        # The guess need not obey the dynamics, so no path has to beat its cost. But a first step
        # that does far worse is too long.
        guessed = self.around(context, Mode(None, known + path + laws, first + start_laws))
        ceiling = guessed.run(self._cost)[1][0] + 3

        def iterate(search: _Search) -> _Search:
            here = self.around(
                context, Mode(None, known + search.path + laws, search.first + start_laws)
            ).given({STRAIGHT: search.straight * 1.0})
            new_laws, (decrement, log_determinant, *new_start) = here.run(self._backward)
            decrement, new_start = decrement + lanes, [law + lanes for law in new_start]
            # Newton's method squares the decrement, so the value is then good to `tolerance`.
            settled = (decrement < tolerance**2) | (search.decrement < tolerance)
            settled &= xp.isfinite(search.cost) & ~search.straight
            finished = settled | ~xp.isfinite(decrement) | (search.length < 1e-4)
            value = 0.5 * decrement - search.cost
            count = context.steps * len(self.density.controls) + len(self.density.start_controls)
            volume = 0.5 * (count * LOG_2PI - log_determinant)
            value += xp.where(context.fixed[JOINT], 0 * volume, volume)
            close = decrement < xp.where(rough, 2, 0.01)  # a kink stops it short of settling
            value = xp.where(close & ~search.straight, value, np.nan)
            value = xp.where(search.finished, search.value, value)
            finished |= search.finished

            mode = Mode(None, known + search.path + new_laws, search.first + new_start)
            loose = xp.less(search.iteration, LOOSE_STEPS * self._curved)
            trial = self.around(context, mode).given({LENGTH: search.length, LOOSE: loose * 1.0})
            trial = trial.until(xp.where(finished.all(), np.uint32(0), context.steps))
            new_path, (cost, *new_first) = trial.run(self._forward)
            near = (decrement < 1e-4) & xp.isfinite(cost)  # where rounding hides the gain
            wild = (cost > ceiling) & (search.length > 0.01)
            better = ~finished & ((cost < search.cost) | near) & (xp.isfinite(search.cost) | ~wild)

            def best(new: list[Array], old: list[Array]) -> list[Array]:
                return [xp.where(better, a, b) for a, b in zip(new, old, strict=True)]

            full_step = better & (search.length == 1) & xp.isfinite(search.cost) & ~search.straight
            return _Search(
                search.iteration + 1,
                finished,
                value,
                xp.where(better & ~loose, cost, search.cost),
                xp.where(full_step, decrement, np.inf),
                xp.where(better, xp.minimum(1.0, 3 * search.length), search.length / 4),
                best(new_path, search.path),
                best(new_first, search.first),
                new_laws,
                new_start,
                search.straight & ((decrement > 2) | ~xp.isfinite(cost) | loose),
            )

        far = lanes + np.inf
        straight = (lanes == 0) & self._curved
        start = _Search(
            0, lanes > 0, far, far, far, lanes + 1, path, first, laws, start_laws, straight
        )

        def goes_on(search: _Search) -> Array:
            # In a rough sum over many nodes, a few far ones are not worth the whole batch's time.
            waiting = xp.where(
                rough & (search.iteration > 4 + 3 * self._curved), 0.02 * context.width, 0
            )
            return (search.iteration < MAX_ITERATIONS) & ((~search.finished).sum() > waiting)

        end = context.backend.while_loop(goes_on, iterate, start)
        return Mode(end.value, known + end.path + end.laws, end.first + end.start_laws)

    @cached_property
    def _smoother(self) -> Kernel:
        """Carries the Gaussian at the mode forward, to first order."""
        density = self.density
        covariance = matrix.symmetric_of("covariance", len(self.states))
        values = [state.working for state in density.states]
        nexts = [carry.next for carry in density.latent]
        spread = _spread(nexts + values, self.states, density.controls, self.laws, covariance)
        starts = [carry.start for carry in density.latent]
        first = _spread(starts, [], density.start_controls, self.start_laws, [])
        entries = covariance, first, spread[: len(nexts)]
        carries = [Carry(*entry) for entry in zip(*map(matrix.triangle, entries), strict=True)]
        recursion = Recursion(
            carries, values + [spread[i][i] for i in range(len(nexts), len(spread))]
        )

        def body(context: Context, mode: Mode) -> list[Array]:
            failed = 0 * mode.value
            return [output + failed for output in self.around(context, mode).run(recursion)[0]]

        return Kernel(body, recursion.roots)


class _Search(NamedTuple):
    iteration: Array
    finished: Array
    value: Array
    cost: Array  # infinite until the path obeys the dynamics
    decrement: Array  # before the last full Newton step
    length: Array
    path: list[Array]
    first: list[Array]
    laws: list[Array]
    start_laws: list[Array]
    straight: Array  # still far from the mode, so taking Gauss-Newton steps


def _log_proposal(laws: Sequence[Feedback], draws: Sequence[Expr]) -> Expr:
    return total(log_normal(d) + 0.5 * log(law.pivot) for law, d in zip(laws, draws, strict=False))


def _spread(
    values: list[Expr],
    states: list[Expr],
    controls: Sequence[Expr],
    laws: Sequence[Feedback],
    covariance: matrix.Matrix,
) -> list[list[Expr]]:
    offsets = matrix.vector_of("offset", len(states))
    draws = matrix.vector_of("draw", len(controls))
    moves = offsets + control_moves(laws, offsets, ZERO, draws)
    changes = matrix.times(jacobian(values, [*states, *controls]), moves)
    return matrix.plus(
        matrix.sandwich(jacobian(changes, offsets), covariance),
        matrix.sandwich(jacobian(changes, draws), matrix.identity(len(draws))),
    )
