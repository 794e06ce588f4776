"""One step of a Runge-Kutta method, on many lanes at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from estimable.arrays import Floats
from estimable.numerics.ode.effort import count_step
from estimable.numerics.ode.system import Gauge, System
from estimable.symbolic.backend import Array, Backend

_NEWTON_ITERATIONS = 14
_DOUBLINGS = 50  # at most, in a preview
_NEGLIGIBLE = 1e-100  # the size taken for a state that is zero


@dataclass(frozen=True)
class Trial:
    """A step to be tried."""

    time: Array
    y: Array
    gauge: Gauge
    length: Array
    active: Array  # the lanes whose result will be used
    foreseen: Array  # a size towards which a state is still growing
    # From an error and the states reached, the error's size as a multiple of what is allowed.
    excess: Callable[[Array, Array], Array]


class Outcome(NamedTuple):
    y: Array
    error: Array
    stages: Array = None  # of a collocation method: (blocks, states, stages, lanes)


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


def dormand_prince(system: System, trial: Trial) -> tuple[Outcome, Gauge]:
    """The least arithmetic, so the choice for compiled code."""
    slopes, h = [trial.gauge.rates], trial.length
    for weights in _STAGES:
        stage = trial.y + h * _combine(weights, slopes)
        slopes.append(system.rates(trial.time + sum(weights) * h, stage))
    y = trial.y + h * _combine(_SOLUTION, slopes)
    gauge = system.gauge(trial.time + h, y)
    return Outcome(y, h * _combine(_ERROR, [*slopes, gauge.rates])), gauge


def _combine(weights: Sequence[float], terms: Sequence[Array]) -> Array:
    return sum(weight * term for weight, term in zip(weights, terms, strict=True) if weight)


class Radau:
    """Radau IIA collocation with s stages, of order 2s - 1. One call evaluates all stages."""

    def __init__(self, stages: int) -> None:
        roots = legendre.legroots([0] * (stages - 1) + [-1, 1]).real
        basis = np.linalg.inv(legendre.legvander(roots, stages - 1))
        self.stages, self.nodes = stages, (roots[:, None] + 1) / 2
        self.matrix = legendre.legval(roots, legendre.legint(basis, lbnd=-1)).T / 2
        self.inverse = np.linalg.inv(self.matrix)
        # From the changes at the stages, the Legendre coefficients of degrees s - 2 and s.
        self.tail = np.linalg.inv(legendre.legvander([-1, *roots], stages))[[-3, -1], 1:]
        # Of each conjugate pair of the matrix's eigenvalues only one is kept.
        values, vectors = np.linalg.eig(self.matrix)
        kept = values.imag >= 0
        self._eigenvalues, self._to_modes = values[kept], np.linalg.inv(vectors)[kept]
        self._from_modes = (vectors * np.where(values.imag > 0, 2, 1))[:, kept]

    def explicit(self, system: System, trial: Trial) -> tuple[Outcome, Gauge]:
        """Each fixed-point iteration gains an order, so this takes the fewest calls of NumPy."""
        h, y = trial.length, trial.y[:, :, None]
        times = trial.time + h * self.nodes
        changes = (h * self.nodes) * trial.gauge.rates[:, :, None]
        for _ in range(2 * self.stages - 2):
            last, changes = changes, h * (self.matrix @ system.rates(times, y + changes))
        return self._outcome(system, trial, changes, abs(changes - last)[:, :, -1])

    def implicit(self, system: System, trial: Trial) -> tuple[Outcome, Gauge]:
        """Newton's iteration, on the first block's Jacobian at the start of the step."""
        xp, h, y = system.backend.xp, trial.length, trial.y[:, :, None]
        if xp is np:
            count_step(len(h), y.shape[1])
        times, identity = trial.time + h * self.nodes, np.eye(y.shape[1])
        slopes = h[:, None, None] * system.jacobian(trial.time, trial.y)
        moved = abs(trial.gauge.rates) * (h / (1 + h * trial.gauge.speed))
        sizes = (abs(trial.y) + moved + trial.foreseen)[0].T[:, None, :, None]
        weights = row_weights(sizes)
        matrices = identity - self._eigenvalues[:, None, None] * slopes[:, None]
        inverse = solved(system.backend, weights * matrices, weights * identity + 0j)

        def newton(state: tuple[Array, ...]) -> tuple[Array, ...]:
            count, going, changes, left = state
            residual = h * (self.matrix @ system.rates(times, y + changes)) - changes
            modes = inverse @ (self._to_modes @ residual).T
            correction = (self._from_modes @ modes.T).real
            changes = xp.where(going, changes + correction, changes)
            before, left = left, xp.where(going, abs(correction).max(axis=2), left)
            reached = trial.y + changes[:, :, -1]
            excess = trial.excess(left, reached)
            # The first corrections may grow, while a change works its way down a chain of states.
            going = going & (excess > 0.1)
            going = going & ((count < 3) | (excess < trial.excess(before, reached)))
            return count + 1, going, changes, left

        start = (0, trial.active, xp.zeros(y.shape[:2] + times.shape), xp.zeros_like(trial.y))
        _, _, changes, left = system.backend.while_loop(
            lambda state: state[1].any() & (state[0] < _NEWTON_ITERATIONS), newton, start
        )
        return self._outcome(system, trial, changes, left)

    def _outcome(
        self, system: System, trial: Trial, changes: Array, unconverged: Array
    ) -> tuple[Outcome, Gauge]:
        stages, tail = trial.y[:, :, None] + changes, abs(self.tail @ changes)
        y, error = stages[:, :, -1], next_term(tail[:, :, 0], tail[:, :, 1]) + unconverged
        return Outcome(y, error, stages), system.gauge(trial.time + trial.length, y)


radau = cache(Radau)


def preview(system: System, y: Floats, speed: Floats, until: float) -> Floats:
    """Roughly the sizes that the states reach, by linearly implicit Euler steps that double.

    Such steps damp exponential growth, so they show only what a state is fed.
    """
    time, peak = np.zeros(len(speed)), abs(y)
    step = np.maximum(1 / speed, until * 2.0**-_DOUBLINGS)
    while (h := np.minimum(step, until - time)).any():
        matrices = np.eye(y.shape[1]) - h[:, None, None] * system.jacobian(time, y)
        moves = h * system.rates(time, y)
        weights = row_weights(abs(y) + abs(moves) / (1 + h * speed))[0].T[:, :, None]
        y = y + solved(system.backend, weights * matrices, weights * moves.T).T
        step = time = np.minimum(time + step, until)
        peak = np.maximum(peak, abs(y))
    return system.finite(peak)


def next_term(lower: Array, top: Array) -> Array:
    """The error of a polynomial: the term that would follow two of its Legendre series' terms."""
    return top * (top / (lower + top + np.finfo(float).tiny))


def row_weights(sizes: Array) -> Array:
    """Equations divided by their states' sizes are pivoted alike in any units."""
    return 1 / (sizes + _NEGLIGIBLE)


def solved(backend: Backend, matrices: Array, sides: Array) -> Array:
    """A singular matrix gives NaN, so that the step is tried again with another length."""
    try:
        return backend.xp.linalg.solve(matrices, sides)
    except np.linalg.LinAlgError:
        if len(matrices) == 1:
            return np.full((*matrices.shape[:-1], sides.shape[-1]), np.nan)
        lanes = zip(matrices[:, None], sides[:, None], strict=True)
        return np.concatenate([solved(backend, *lane) for lane in lanes])
