"""Exact derivatives of the accepted steps along given directions, on NumPy.

The collocation equations, differentiated, are linear in the stages' tangents. So one linear solve
for each step serves all directions, however stiff the system, and no rate is written out twice.
"""

import math
from collections.abc import Sequence

import numpy as np

from estimable.arrays import Flags, Floats
from estimable.numerics.ode.steppers import Radau, Trial, next_term, row_weights, solved
from estimable.numerics.ode.system import Gauge, System, argument
from estimable.symbolic.backend import Array
from estimable.symbolic.tangents import Dual, as_dual, directions_of, tangent_in, value_of

AT_REST = 1e-12  # a rate this small beside its own terms is rounding error
_RESOLVED = 2.0  # time constants in a step that is accurate for every mode
_FAINT = 1e-3  # a state's relative change below this share of the arguments' is not controlled
_ENTRIES = 2**17  # of the matrices that are solved at once, so that they stay in the cache


class Tangents:
    """Arrays here are indexed by lane, then state or argument, then direction."""

    def __init__(
        self, args: Sequence[Array], shape: tuple[int, ...], states: int, blocks: int
    ) -> None:
        self._shape, self._directions, lanes = shape, directions_of(args), math.prod(shape)
        moving = [i for i, arg in enumerate(args) if i >= states and isinstance(arg, Dual)]
        given = np.zeros((states + len(moving), self._directions, *shape))
        values = np.empty((len(moving), *shape))
        for row, position in enumerate([*range(states), *moving]):
            given[row] = tangent_in(args[position], len(shape))
        for row, position in enumerate(moving):
            values[row] = args[position].value
        given = given.reshape(len(given), self._directions, lanes)
        # Many directions move only what is measured, and cost nothing here.
        self._used = np.flatnonzero(given.any(axis=(0, 2)))
        given = given[:, self._used].transpose(2, 0, 1)
        self._positions, self._args = tuple(moving), given[:, states:]
        self._states = np.zeros((lanes, blocks * states, len(self._used)))
        self._states[:, :states] = given[:, :states]
        self._start, self._peak = self._states.copy(), abs(self._states)
        self._elasticity = _relative(self._args, abs(values).reshape(len(moving), lanes).T)
        self.resting = np.ones(lanes, dtype=bool)

    def moves(self, position: int) -> Flags | bool:
        """The lanes in which that argument changes."""
        if position not in self._positions:
            return False
        return self._args[:, self._positions.index(position)].any(axis=1)

    def restart(self, lanes: Array) -> None:
        self._states[lanes], self._peak[lanes] = self._start[lanes], abs(self._start[lanes])

    def result(self, failed: Flags) -> Floats:
        """Shaped (states, directions, *shape)."""
        self._states[failed] = np.nan
        lanes, states, _ = self._states.shape
        result = np.zeros((states, self._directions, lanes))
        result[:, self._used] = self._states.transpose(1, 2, 0)
        return result.reshape(states, self._directions, *self._shape)

    def follow(
        self,
        system: System,
        method: Radau,
        trial: Trial,
        stages: Floats,
        after: Gauge,
        peak: Floats,
        ratio: Floats,
    ) -> Floats:
        """Take the steps whose errors are allowed. Returns their `ratio`, the tangents included."""
        if not len(self._used) or not len(chosen := np.flatnonzero(ratio <= 1)):
            return ratio
        table, rows, columns = system.equations.slopes(self._positions)
        times, states = trial.time + trial.length * method.nodes, self._states.shape[1]
        slopes = (system.finite(system.run(table, times, stages)) * trial.length).T
        sizes = abs(stages).max(axis=2).reshape(states, -1).T
        peak, gross = peak.reshape(states, -1).T, after.gross.reshape(states, -1).T
        # A mode that the states do not stir may still be alive in their tangents.
        unresolved = trial.length * np.maximum(trial.gauge.speed, after.speed) > _RESOLVED
        ratio, width = ratio.copy(), max(1, _ENTRIES // (method.stages * states) ** 2)
        for start in range(0, len(chosen), width):
            part = chosen[start : start + width]
            lanes = system.lanes[part]
            inputs = np.concatenate([self._states[lanes], self._args[lanes]], axis=1)
            dense = np.zeros((len(part), method.stages, states, inputs.shape[1]))
            dense[:, :, rows, columns] = slopes[part]
            changes = _changes(system, method, dense, inputs, row_weights(sizes[part]))
            ends = inputs[:, :states] + changes[:, -1]
            largest = np.maximum(self._peak[lanes], abs(ends))
            if unresolved[part].any():
                error = self._error(method, changes, largest, peak[part], lanes)
                error = np.where(unresolved[part], error / system.backend.tolerance, 0.0)
                ratio[part] = np.fmax(ratio[part], error)
                inputs[:, :states], h = ends, trial.length[part, None, None]
                floor = gross[part, :, None] * self._elasticity[lanes] * h
                floor += abs(dense[:, -1]) @ abs(inputs) + largest
                moving = abs(dense[:, -1] @ inputs) > AT_REST * floor
                self.resting[lanes] = unresolved[part] & ~moving.any(axis=(1, 2))
            else:
                self.resting[lanes] = False
            taken = ratio[part] <= 1
            self._states[lanes[taken]], self._peak[lanes[taken]] = ends[taken], largest[taken]
        if system.equations.jumps:
            crossed = (ratio <= 1) & (after.regime != trial.gauge.regime).any(axis=0)
            if crossed.any():
                ends = times[-1, crossed], stages[:, :, -1, crossed]
                self._jump(system.only(crossed), *ends, *(x[..., crossed] for x in trial.gauge))
        return ratio

    def _error(
        self, method: Radau, changes: Floats, largest: Floats, peak: Floats, lanes: Array
    ) -> Floats:
        """Relative to the largest relative change that each direction makes in any state."""
        tail = abs(method.tail @ changes.reshape(*changes.shape[:2], -1))
        error = next_term(tail[:, 0], tail[:, 1]).reshape(largest.shape)
        share = np.maximum(_relative(largest, peak), _FAINT * self._elasticity[lanes])
        size = np.maximum(largest, peak[:, :, None] * share)
        return np.where(size > 0, error / size, 0.0).max(axis=(1, 2))

    def _jump(self, system: System, time: Floats, y: Floats, *gauge: Floats) -> None:
        """A switch at the end of a very short step comes sooner or later along each direction."""
        equations, before, lanes = system.equations, Gauge(*gauge), system.lanes
        directions = len(self._used)
        moved = {
            argument(position): Dual(system.args[position], self._args[lanes, row].T)
            for row, position in enumerate(self._positions)
        }

        def run(program: Array, time: Array, y: Array, args: Array) -> Dual:
            values = system.values(time, y, before.regime) | args
            rows = [row + 0 * value_of(time) for row in program(values, system.backend)]
            return np.stack([as_dual(row, len(y.tangent)) for row in rows])  # type: ignore[return-value]

        tangent = self._states[lanes].T.reshape(directions, *y.shape)
        gaps = run(equations.gaps, time, Dual(y, tangent), moved).tangent
        onward = Dual(time, np.ones((1, len(time)))), Dual(y, before.rates[None])
        closing = run(equations.gaps, *onward, {}).tangent
        tests = slice(len(equations.triggers), len(equations.triggers) + len(equations.jumps))
        flipped = (system.run(equations.regime, time, y) != before.regime)[tests]
        delays = system.finite(-gaps / closing)[:, flipped.argmax(axis=0), np.arange(len(lanes))]
        delay = np.where(flipped.any(axis=0), delays, 0.0)
        met = Dual(y, tangent + before.rates * delay[:, None, None])
        if equations.triggers:
            reset = run(equations.reset, Dual(time, delay), met, moved)
            met = np.concatenate([reset[None], met[1:]])  # type: ignore[assignment]
        tangent = met.tangent - system.rates(time, met.value) * delay[:, None, None]
        self._states[lanes] = tangent.reshape(directions, -1, len(lanes)).T


def _changes(
    system: System, method: Radau, slopes: Floats, inputs: Floats, weights: Floats
) -> Floats:
    """Solve (A⁻¹ ⊗ I - h J) Z = h (J S + F) for the changes Z of the tangents S at the stages."""
    lanes, stages, states, _ = slopes.shape
    slopes = slopes * weights[:, None, :, None]
    matrix = np.zeros((lanes, stages, states, stages, states))  # transposed, as LAPACK wants it
    np.einsum("ljaia->lija", matrix)[...] = method.inverse[:, :, None] * weights[:, None, None]
    np.einsum("libia->liab", matrix)[...] -= slopes[..., :states]
    size = stages * states
    sides = slopes.reshape(lanes, size, -1) @ inputs
    changes = solved(system.backend, matrix.reshape(lanes, size, size).mT, sides)
    return changes.reshape(lanes, stages, states, -1)


def _relative(changes: Floats, sizes: Floats) -> Floats:
    """The largest relative change along each direction, among values that are not zero."""
    inverse = np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > 0)
    return (abs(changes) * inverse[:, :, None]).max(axis=1, keepdims=True, initial=0.0)
