"""Solve many ODEs at once from time 0 to 1, each lane with steps of its own.

States have shape (blocks, states, lanes). The first block is the ODE itself; the others are its
sensitivities, which share its Jacobian. Lanes start on an explicit method, and those that prove
stiff finish on an implicit one. No error is ever compared with a number that has units.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from estimable.algebra.backend import Backend


class Gauge(NamedTuple):
    """What the control of steps needs to know about one point."""

    rates: Any
    gross: Any  # the rates with no term cancelling another: the scale of their rounding error
    speed: Any  # about the size of the Jacobian's largest eigenvalue
    regime: Any  # changes when the right side switches branch


class System(Protocol):
    def rates(self, time: Any, y: Any) -> Any: ...

    def gauge(self, time: Any, y: Any) -> Gauge: ...

    def jacobian(self, time: Any, y: Any) -> Any:
        """Of the first block alone, with shape (states, states, lanes)."""


class _Progress(NamedTuple):
    attempts: Any
    time: Any
    step: Any  # NaN in a lane that has failed
    y: Any
    gauge: Gauge
    floor: Any  # errors are relative to this where the state itself is smaller


_Method = Callable[[Backend, System, _Progress, Any], tuple[Any, Any, Gauge]]

_TIGHTEST = 1e-13
_ROUNDING = 1e-15
_UNDERFLOW = 1e-290
# Within one solve, a state keeps its relative accuracy while it decays by up to this factor.
_DEEPEST_DECAY = 1e-25


def integrate(backend: Backend, system: System, start: Any) -> Any:
    """The states at time 1, or NaN in a lane that does not get there in a bounded effort."""
    xp = backend.xp
    tolerance = xp.maximum(backend.tolerance, _TIGHTEST)
    time = xp.zeros(start.shape[-1])
    gauge = system.gauge(time, start)
    # A first step that is seldom rejected keeps the result smooth in the parameters.
    step = 1 / (0.5 + 0.4 * gauge.speed * tolerance**-0.2)
    step = xp.where(xp.isfinite(start + gauge.rates).all(axis=(0, 1)), step, np.nan)
    state = _Progress(0, time, step, start, gauge, xp.zeros_like(start))

    explicit_budget = 8 * tolerance**-0.2

    def is_mild(state: _Progress) -> Any:
        # Stability holds the explicit method to steps below about 3 / speed.
        stiff = state.gauge.speed * (1 - state.time) > 2 * explicit_budget
        return ~stiff & (state.attempts < explicit_budget)

    def has_budget(state: _Progress) -> Any:
        return state.attempts < 60 * tolerance ** (-1 / 6)

    state = _advance(backend, system, state, tolerance, _dormand_prince, 5, is_mild)
    state = _advance(backend, system, state, tolerance, _extrapolated_euler, _COLUMNS, has_budget)
    return xp.where(state.time >= 1, state.y, np.nan)


def _advance(
    backend: Backend,
    system: System,
    state: _Progress,
    tolerance: Any,
    method: _Method,
    order: int,
    suits: Callable[[_Progress], Any],
) -> _Progress:
    """Step each lane for as long as the method suits it."""
    xp = backend.xp
    decay = np.where(np.arange(len(state.y)) == 0, _DEEPEST_DECAY, 1.0)[:, None, None]

    def is_active(state: _Progress) -> Any:
        return (state.time < 1) & (state.time + state.step > state.time) & suits(state)

    def attempt(state: _Progress) -> _Progress:
        active, before = is_active(state), state.gauge
        last = state.step >= 1 - state.time
        h = xp.where(last, 1 - state.time, state.step)
        y, error, after = method(backend, system, state, h)
        # A method's own estimate can miss a jump in the right side.
        jump = xp.where(after.regime != before.regime, h * abs(after.rates - before.rates), 0.0)
        error = abs(error) + jump
        size = xp.maximum(abs(state.y), abs(y))
        rounding = _ROUNDING * h / (1 + h * before.speed) * before.gross
        allowed = tolerance * xp.maximum(size, state.floor) + rounding + _UNDERFLOW
        ratio = xp.sqrt(_sum_rows((error / allowed) ** 2 + 0 * after.rates))
        accepted = active & (ratio <= 1)
        factor = xp.clip(0.8 * xp.exp(-xp.log(ratio) / order), 0.2, 6.0)
        step = h * xp.where(xp.isnan(ratio), 0.2, factor)

        # A state that leaves zero like a high power of time has a large relative error on however
        # short a step. A rejected step that was stable shows the size to measure against instead.
        stable = active & (h * xp.maximum(before.speed, after.speed) < 2) & xp.isfinite(ratio)
        foreseen = xp.where(stable & (state.y == 0), xp.maximum(size, error), 0.0)
        floor = xp.maximum(state.floor, xp.where(accepted, decay * size, foreseen))

        def kept(new: Any, old: Any) -> Any:
            return xp.where(accepted, new, old)

        return _Progress(
            state.attempts + 1,
            kept(xp.where(last, 1.0, state.time + h), state.time),
            xp.where(active, step, state.step),
            kept(y, state.y),
            Gauge(*map(kept, after, before)),
            floor,
        )

    start = state._replace(attempts=0)
    return backend.while_loop(lambda state: xp.any(is_active(state)), attempt, start)


def _sum_rows(values: Any) -> Any:
    return values.sum(axis=(0, 1))


# Dormand and Prince's pair of orders 5 and 4.
_STAGES = (
    (1 / 5,),
    (3 / 40, 9 / 40),
    (44 / 45, -56 / 15, 32 / 9),
    (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
    (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
)
_SOLUTION = (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84)
_ERROR = (71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40)


def _dormand_prince(_: Backend, system: System, state: _Progress, h: Any) -> tuple[Any, Any, Gauge]:
    slopes = [state.gauge.rates]

    def change(weights: tuple[float, ...]) -> Any:
        return h * sum(w * slope for w, slope in zip(weights, slopes, strict=True) if w)

    for weights in _STAGES:
        slopes.append(system.rates(state.time + sum(weights) * h, state.y + change(weights)))
    y = state.y + change(_SOLUTION)
    gauge = system.gauge(state.time + h, y)
    slopes.append(gauge.rates)
    return y, change(_ERROR), gauge


def _weights_to_zero_step(counts: range) -> Any:
    """Indexed by the number of substeps: polynomial extrapolation in the substep's length."""
    weights = np.zeros(counts.stop)
    weights[counts] = [math.prod(n / (n - m) for m in counts if m != n) for n in counts]
    return weights


_COLUMNS = 6
_BEST = _weights_to_zero_step(range(1, _COLUMNS + 1))
_SECOND_BEST = _weights_to_zero_step(range(2, _COLUMNS + 1))


def _extrapolated_euler(
    backend: Backend, system: System, state: _Progress, h: Any
) -> tuple[Any, Any, Gauge]:
    """Linearly implicit Euler with 1, 2, ... substeps, extrapolated to infinitely many.

    Its order holds for any matrix in place of the Jacobian, so sensitivities need no larger one.
    Its loops keep the compiled code small, for the many models that never run it.
    """
    xp = backend.xp
    jacobian = system.jacobian(state.time, state.y)
    identity = np.eye(len(jacobian))[:, :, None]
    zero = xp.zeros_like(state.y)

    def column(sums: Any) -> Any:
        count, best, error = sums
        length = h / count
        inverse = length * _inverse(backend, identity - length * jacobian)

        def substep(inner: Any) -> Any:
            done, change = inner
            rates = system.rates(state.time + (done + 1) * length, state.y + change)
            solved = sum(inverse[:, k] * rates[:, None, k] for k in range(len(inverse)))
            return done + 1, change + solved

        _, change = backend.while_loop(lambda inner: inner[0] < count, substep, (0, zero))
        weight, gap = xp.asarray(_BEST)[count], xp.asarray(_BEST - _SECOND_BEST)[count]
        return count + 1, best + weight * change, error + gap * change

    _, change, error = backend.while_loop(lambda sums: sums[0] <= _COLUMNS, column, (1, zero, zero))
    y = state.y + change
    return y, error, system.gauge(state.time + h, y)


def _inverse(backend: Backend, matrix: Any) -> Any:
    """Gauss-Jordan without pivoting, which would depend on units. A bad pivot costs one step."""
    xp = backend.xp

    def eliminate(state: Any) -> Any:
        k, matrix = state
        at_k = (xp.arange(len(matrix)) == k)[:, None]
        row = xp.where(at_k, 1.0, matrix[k]) / matrix[k, k]
        others = xp.where(at_k, 0.0, matrix) - matrix[:, k][:, None] * row
        return k + 1, xp.where(at_k[:, None], row, others)

    return backend.while_loop(lambda state: state[0] < len(matrix), eliminate, (0, matrix))[1]
