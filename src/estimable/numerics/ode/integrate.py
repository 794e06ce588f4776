"""Solve many ODEs at once, each lane with steps of its own.

Lanes start on an explicit method, and those that prove stiff finish on an implicit one. No error
is compared with a number that has units.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from estimable.numerics.ode.steppers import Outcome, Radau, Trial, dormand_prince, preview, radau
from estimable.numerics.ode.system import Gauge, System
from estimable.numerics.ode.tangents import AT_REST, Tangents
from estimable.symbolic.backend import Array

_GROUP = 64  # lanes; compiled code needs a fixed number
_COMPILED_STAGES = 7  # its tolerance is not known beforehand
_CREEPING = 1000  # tolerances by which a step moves the states, up to which it may be Euler's
_FILLING = 30.0  # times its own size that a state must be set to grow, for a preview to pay
_PREVIEWED = 0.25  # share of the time; the later growth outweighs what a preview overshoots
_TIGHTEST = 1e-13
_ROUNDING = 4e-16
_UNDERFLOW = 1e-290
# Within one solve, a state keeps its relative accuracy while it decays by up to this factor.
_DEEPEST_DECAY = 1e-25


class _Progress(NamedTuple):
    attempts: Array
    time: Array
    step: Array  # NaN in a lane that cannot start
    y: Array
    peak: Array  # the largest size so far
    foreseen: Array
    rates: Array  # from here on, the gauge
    gross: Array
    speed: Array
    regime: Array

    @property
    def gauge(self) -> Gauge:
        return Gauge(*self[-len(Gauge._fields) :])

    def only(self, lanes: Array) -> _Progress:
        return _Progress(*(part[..., lanes] for part in self))

    def updated(self, lanes: Array, new: _Progress) -> _Progress:
        result = _Progress(*(part.copy() for part in self))
        for part, values in zip(result, new, strict=True):
            part[..., lanes] = values
        return result


def integrate(system: System, start: Array, end: float, tangents: Tangents | None = None) -> Array:
    """The states at time `end`, or NaN in a lane that does not get there in a bounded effort."""
    xp = system.backend.xp
    tolerance = xp.maximum(system.backend.tolerance, _TIGHTEST)
    if xp is np:
        # With so many stages, a step is about as long as the fastest time constant.
        method = radau(max(3, round(2 - math.log10(tolerance) / 2)))
        explicit, order, reach, budget, stable = method.explicit, 2 * method.stages - 1, 1.2, 6, 3
    else:
        method, budget = radau(_COMPILED_STAGES), 8 * tolerance**-0.2
        explicit, order, reach, stable = dormand_prince, 5, 2.5 * tolerance**0.2, 2 * budget
    time = xp.zeros(start.shape[-1])
    gauge = system.gauge(time, start)
    # A first step that is seldom rejected keeps the result smooth in the parameters.
    first = 1 / xp.maximum(0.5, gauge.speed / reach)
    first = xp.where(xp.isfinite(_sum_rows(start + gauge.rates)), first, np.nan)
    state = _Progress(
        xp.zeros_like(time), time, first, start, abs(start), xp.zeros_like(start), *gauge
    )

    def is_mild(state: _Progress) -> Array:
        return (state.speed * (end - state.time) < stable) & (state.attempts < budget)

    solver = _Solver(end, tolerance, method, tangents)
    state = solver.advance(system, state, explicit, order, is_mild)
    if xp is np and end < math.inf:
        state = solver.past_onset(system, state)
    return solver.finish_implicitly(system, state)


@dataclass(frozen=True)
class _Solver:
    end: float
    tolerance: Array
    method: Radau
    tangents: Tangents | None

    def past_onset(self, system: System, state: _Progress) -> _Progress:
        """Solve the stiff lanes in which states fill up, with errors judged by their later sizes.

        Otherwise most steps go into the digits of values that are still negligible. Lanes whose
        preview proves too large are left as they were.
        """
        filling = (abs(state.rates) * self.end > _FILLING * abs(state.y)).any(axis=(0, 1))
        chosen = filling & (state.time == 0) & (state.speed > _FILLING) & ~np.isnan(state.step)
        if len(state.y) > 1 or not chosen.any():
            return state
        system, start = system.only(chosen), state.only(chosen)
        sizes = preview(system, start.y, start.speed, self.end * _PREVIEWED)
        start = start._replace(foreseen=np.where(sizes > abs(start.y), sizes, 0.0))
        end = self._implicitly(system, start._replace(step=_FILLING / start.speed))
        sound = (sizes <= _FILLING * end.peak).all(axis=(0, 1)) | (end.time < self.end)
        if self.tangents:
            self.tangents.restart(system.lanes[~sound])
        return state.updated(np.flatnonzero(chosen)[sound], end.only(sound))

    def _implicitly(self, system: System, state: _Progress) -> _Progress:
        def has_budget(state: _Progress) -> Array:
            return state.attempts < 100 * self.tolerance ** (-1 / 8)

        return self.advance(system, state, self.method.implicit, self.method.stages + 2, has_budget)

    def finish_implicitly(self, system: System, state: _Progress) -> Array:
        """Unfinished lanes are gathered into groups, so that a few hard ones slow no others."""
        xp = system.backend.xp
        unfinished = (state.time < self.end) & ~xp.isnan(state.step)
        count = unfinished.sum()
        size = count if xp is np else min(len(unfinished), _GROUP)

        def finish_group(progress: tuple[Array, Array]) -> tuple[Array, Array]:
            done, result = progress
            rank = xp.cumsum(unfinished) - 1
            # A group that is not full repeats its last lane.
            lanes = xp.searchsorted(rank, xp.minimum(done + xp.arange(size), count - 1))
            group = state.only(lanes)
            if self.end < math.inf:  # after its transients, a stiff system often needs one step
                group = group._replace(step=xp.where(group.time > 0, group.step, self.end))
            group = self._implicitly(system.only(lanes), group)
            ends = xp.where(group.time >= self.end, group.y, np.nan)
            ends = ends[..., xp.clip(rank - done, 0, size - 1)]
            return done + size, xp.where(unfinished & (rank >= done), ends, result)

        start = (0, xp.where(state.time >= self.end, state.y, np.nan))
        return system.backend.while_loop(lambda now: now[0] < count, finish_group, start)[1]

    def advance(
        self,
        system: System,
        state: _Progress,
        stepper: Callable[[System, Trial], tuple[Outcome, Gauge]],
        order: int,
        suits: Callable[[_Progress], Array],
    ) -> _Progress:
        """Step each lane for as long as the method suits it."""

        def is_active(state: _Progress) -> Array:
            ahead = state.time + state.step
            return (state.time < self.end) & (state.time < ahead) & (ahead < np.inf) & suits(state)

        if system.backend.xp is not np:
            return system.backend.while_loop(
                lambda state: is_active(state).any(),
                lambda state: self._attempt(system, state, is_active(state), stepper, order),
                state,
            )
        while (active := is_active(state)).any():
            if active.all():
                state = self._attempt(system, state, active, stepper, order)
                continue
            few = system.only(active), state.only(active), active[active]
            state = state.updated(active, self._attempt(*few, stepper, order))
        return state

    def _attempt(
        self,
        system: System,
        state: _Progress,
        active: Array,
        stepper: Callable[[System, Trial], tuple[Outcome, Gauge]],
        order: int,
    ) -> _Progress:
        xp, before, left = system.backend.xp, state.gauge, self.end - state.time
        last = state.step >= left
        h = xp.where(last, left, xp.minimum(state.step, left / 2))
        # Sensitivities are measured against their peak: most of them die out in a stiff system.
        decay = np.where(np.arange(len(state.y)) == 0, _DEEPEST_DECAY, 1.0)[:, None, None]
        least = xp.maximum(xp.maximum(abs(state.y), state.foreseen), decay * state.peak)
        rounding = _ROUNDING * h * before.gross + _UNDERFLOW

        def excess(error: Array, y: Array) -> Array:
            allowed = self.tolerance * xp.maximum(least, abs(y)) + rounding
            return xp.sqrt(_sum_rows((error / allowed) ** 2))

        trial = Trial(state.time, state.y, before, h, active, state.foreseen, excess)
        (y, error, stages), after = stepper(system, trial)
        if system.equations.jumps:
            # Stages on both sides of a jump can keep the states short of it for ever. Euler's
            # method crosses it, and is as good on a step that hardly moves them.
            euler = h * before.rates
            is_tiny = (excess(euler, state.y) < _CREEPING) & (
                h * before.speed < self.tolerance**0.5
            )
            y, error = xp.where(is_tiny, state.y + euler, y), xp.where(is_tiny, 0.0, error)
            stages = (
                stages if xp is not np else np.concatenate([stages[:, :, :-1], y[:, :, None]], 2)
            )
            after = system.gauge(state.time + h, y)
        error, size = abs(error), y
        if system.equations.tests:
            # A method's own estimate can miss a jump in the right side.
            switched = self._switched(system, trial, stages, after)
            jump = abs(after.rates - before.rates)
            jump = jump + abs(before.rates) if system.equations.triggers else jump
            error = error + xp.where(switched, h, 0.0) * jump
            size = xp.where(switched, xp.maximum(abs(y), state.peak), y)
        ratio = excess(error + 0 * after.rates, size)  # a rate that is NaN rejects the step
        # Newton's iteration only seems to converge on a Jacobian that has become far too large.
        ratio = xp.where(h * before.speed > 100 * (1 + h * after.speed), np.inf, ratio)
        peak = xp.maximum(state.peak, abs(y))
        if self.tangents:
            ratio = self.tangents.follow(
                system, self.method, trial, stages, after, xp.maximum(peak, state.foreseen), ratio
            )
        accepted = active & (ratio <= 1)
        factor = xp.clip(0.8 * xp.exp(-xp.log(ratio) / order), 0.2, 6.0)
        step = h * xp.where(xp.isnan(ratio), 0.2, factor)

        # A state that leaves zero like a high power of time has a large relative error on however
        # short a step. A rejected step that was stable shows the size to measure against instead.
        stable = active & (h * xp.maximum(before.speed, after.speed) < 2) & xp.isfinite(ratio)
        reached = xp.maximum(abs(y), error)
        onset = stable & (abs(state.y) < 0.01 * reached)
        foreseen = xp.maximum(state.foreseen, xp.where(onset, reached, 0.0))
        grown = xp.where(abs(y) < abs(state.y), 0.0, state.foreseen)

        time = xp.where(last, self.end, state.time + h)
        if system.equations.triggers:
            y = system.reset(time, y, before.regime)
            after = system.gauge(time, y)
        if self.end == math.inf:
            resting = (abs(after.rates) <= AT_REST * (after.gross + peak / time)).all(axis=(0, 1))
            resting &= self.tangents.resting[system.lanes] if self.tangents else True
            time = xp.where(resting, math.inf, time)
        tried = state._replace(
            attempts=state.attempts + 1, step=xp.where(active, step, state.step), foreseen=foreseen
        )
        moved = _Progress(tried.attempts, time, tried.step, y, peak, grown, *after)
        if xp is np and accepted.all():
            return moved
        return _Progress(*(xp.where(accepted, *pair) for pair in zip(moved, tried, strict=True)))

    def _switched(self, system: System, trial: Trial, stages: Array, after: Gauge) -> Array:
        switched = (after.regime != trial.gauge.regime).any(axis=0)
        if system.equations.triggers and stages is not None:
            # A trigger leaves no trace in the rates, and may come and go within the step.
            times = trial.time + trial.length * self.method.nodes
            inside = system.run(system.equations.regime, times, stages)
            switched |= (inside != trial.gauge.regime[:, None]).any(axis=(0, 1))
        return switched


def _sum_rows(values: Array) -> Array:
    return values.sum(axis=(0, 1))
