"""Solve many ODEs at once from time 0 to 1, each lane with steps of its own.

Lanes start on an explicit method, and those that prove stiff finish on an implicit one. No error
is compared with a number that has units.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from estimable.numerics.ode.steppers import (
    RADAU_STAGES,
    Gauge,
    System,
    Trial,
    dormand_prince,
    radau,
)
from estimable.symbolic.backend import Backend

_GROUP = 64  # lanes; compiled code needs a fixed number
_TIGHTEST = 1e-13
_ROUNDING = 4e-16
_UNDERFLOW = 1e-290
# Within one solve, a state keeps its relative accuracy while it decays by up to this factor.
_DEEPEST_DECAY = 1e-25


class _Progress(NamedTuple):
    attempts: Any
    time: Any
    step: Any  # NaN in a lane that cannot start
    y: Any
    gauge: Gauge
    peak: Any  # the largest size so far
    foreseen: Any  # a size towards which a state is still growing


def integrate(backend: Backend, system: System, start: Any) -> Any:
    """The states at time 1, or NaN in a lane that does not get there in a bounded effort."""
    xp = backend.xp
    tolerance = xp.maximum(backend.tolerance, _TIGHTEST)
    time = xp.zeros(start.shape[-1])
    gauge = system.gauge(time, start)
    # A first step that is seldom rejected keeps the result smooth in the parameters.
    first = 1 / (0.5 + 0.4 * gauge.speed * tolerance**-0.2)
    first = xp.where(xp.isfinite(_sum_rows(start + gauge.rates)), first, np.nan)
    state = _Progress(0, time, first, start, gauge, abs(start), xp.zeros_like(start))

    def is_mild(state: _Progress) -> Any:
        # Stability holds the explicit method to steps below about 3 / speed.
        budget = 8 * tolerance**-0.2
        stiff = state.gauge.speed * (1 - state.time) > 2 * budget
        return ~stiff & (state.attempts < budget) & (state.step > _ROUNDING * first)

    state = _advance(backend, system, state, tolerance, dormand_prince, 5, is_mild)
    return _finish_implicitly(backend, system, state, tolerance)


def _finish_implicitly(backend: Backend, system: System, state: _Progress, tolerance: Any) -> Any:
    """Unfinished lanes are gathered into groups, so that a few hard ones slow no others."""
    xp = backend.xp
    unfinished = (state.time < 1) & ~xp.isnan(state.step)
    count = unfinished.sum()
    size = count if xp is np else min(len(unfinished), _GROUP)

    def has_budget(state: _Progress) -> Any:
        return state.attempts < 50 * tolerance ** (-1 / RADAU_STAGES)

    def finish_group(progress: Any) -> Any:
        done, result = progress
        rank = xp.cumsum(unfinished) - 1
        # A group that is not full repeats its last lane.
        lanes = xp.searchsorted(rank, xp.minimum(done + xp.arange(size), count - 1))
        time, y, peak, foreseen, *gauge = (
            part[..., lanes]
            for part in (state.time, state.y, state.peak, state.foreseen, *state.gauge)
        )
        # Once its transients have died out, a stiff system often needs a single step.
        group = _Progress(0, time, xp.ones(size), y, Gauge(*gauge), peak, foreseen)
        group = _advance(
            backend, system.only(lanes), group, tolerance, radau, RADAU_STAGES, has_budget
        )
        ends = _ends(xp, group)[..., xp.clip(rank - done, 0, size - 1)]
        return done + size, xp.where(unfinished & (rank >= done), ends, result)

    start = (0, _ends(xp, state))
    return backend.while_loop(lambda progress: progress[0] < count, finish_group, start)[1]


def _ends(xp: Any, state: _Progress) -> Any:
    return xp.where(state.time >= 1, state.y, np.nan)


def _advance(
    backend: Backend,
    system: System,
    start: _Progress,
    tolerance: Any,
    method: Callable[[Backend, System, Trial], tuple[Any, Any, Gauge]],
    order: int,
    suits: Callable[[_Progress], Any],
) -> _Progress:
    """Step each lane for as long as the method suits it."""
    xp = backend.xp
    # Sensitivities are measured against their peak: most of them die out in a stiff system.
    decay = np.where(np.arange(len(start.y)) == 0, _DEEPEST_DECAY, 1.0)[:, None, None]

    def is_active(state: _Progress) -> Any:
        return (state.time < 1) & (state.time + state.step > state.time) & suits(state)

    def attempt(state: _Progress) -> _Progress:
        active, before = is_active(state), state.gauge
        last = state.step >= 1 - state.time
        h = xp.where(last, 1 - state.time, state.step)

        def excess(error: Any, y: Any, switched: Any = False) -> Any:
            floor = xp.maximum(state.foreseen, xp.where(switched, 1.0, decay) * state.peak)
            size = xp.maximum(xp.maximum(abs(state.y), abs(y)), floor)
            allowed = tolerance * size + _ROUNDING * h * before.gross + _UNDERFLOW
            return xp.sqrt(_sum_rows((error / allowed) ** 2))

        trial = Trial(state.time, state.y, before.rates, h, active, excess)
        y, error, after = method(backend, system, trial)
        # A method's own estimate can miss a jump in the right side. A NaN rate rejects the step.
        switched = after.regime != before.regime
        error = abs(error) + xp.where(switched, h, 0.0) * abs(after.rates - before.rates)
        ratio = excess(error, y, switched)
        # Newton's iteration only seems to converge on a Jacobian that has become far too large.
        ratio = xp.where(h * before.speed > 100 * (1 + h * after.speed), np.inf, ratio)
        accepted = active & (ratio <= 1)
        factor = xp.clip(0.8 * xp.exp(-xp.log(ratio) / order), 0.2, 6.0)
        step = h * xp.where(xp.isnan(ratio), 0.2, factor)

        # A state that leaves zero like a high power of time has a large relative error on however
        # short a step. A rejected step that was stable shows the size to measure against instead.
        stable = active & (h * xp.maximum(before.speed, after.speed) < 2) & xp.isfinite(ratio)
        reached = xp.maximum(abs(y), error)
        onset = stable & (abs(state.y) < 0.01 * reached)
        foreseen = xp.maximum(state.foreseen, xp.where(onset, reached, 0.0))

        def kept(new: Any, old: Any) -> Any:
            return xp.where(accepted, new, old)

        return _Progress(
            state.attempts + 1,
            kept(xp.where(last, 1.0, state.time + h), state.time),
            xp.where(active, step, state.step),
            kept(y, state.y),
            Gauge(*map(kept, after, before, strict=False)),
            kept(xp.maximum(state.peak, abs(y)), state.peak),
            kept(xp.where(abs(y) < abs(state.y), 0.0, state.foreseen), foreseen),
        )

    return backend.while_loop(lambda state: xp.any(is_active(state)), attempt, start)


def _sum_rows(values: Any) -> Any:
    return values.sum(axis=(0, 1))
