"""One step of an explicit and of an implicit Runge-Kutta method, on many lanes at once.

States have shape (blocks, states, lanes). The first block is the ODE itself; the others are its
sensitivities, which share its Jacobian.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.polynomial import legendre

from estimable.symbolic.backend import Backend


class Gauge(NamedTuple):
    """What the control of steps needs to know about one point."""

    rates: Any
    gross: Any  # the rates with no term cancelling another: the scale of their rounding error
    speed: Any  # about the size of the Jacobian's largest eigenvalue
    regime: Any  # changes when the right side switches branch


class System(Protocol):
    def rates(self, time: Any, y: Any) -> Any:
        """There may be further axes before the lanes."""

    def gauge(self, time: Any, y: Any) -> Gauge: ...

    def jacobian(self, time: Any, y: Any) -> Any:
        """Of the first block alone, with shape (states, states, lanes)."""

    def only(self, lanes: Any) -> System: ...


@dataclass(frozen=True)
class Trial:
    """A step to be tried."""

    time: Any
    y: Any
    rates: Any
    length: Any
    active: Any  # the lanes whose result will be used
    # From an error and the states reached, the error's size as a multiple of what is allowed.
    excess: Callable[[Any, Any], Any]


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


def dormand_prince(_: Backend, system: System, trial: Trial) -> tuple[Any, Any, Gauge]:
    """The states after the step, their estimated error, and the gauge there."""
    slopes, h = [trial.rates], trial.length
    for weights in _STAGES:
        stage = trial.y + h * _combine(weights, slopes)
        slopes.append(system.rates(trial.time + sum(weights) * h, stage))
    y = trial.y + h * _combine(_SOLUTION, slopes)
    gauge = system.gauge(trial.time + h, y)
    return y, h * _combine(_ERROR, [*slopes, gauge.rates]), gauge


def _combine(weights: Any, terms: Any) -> Any:
    return sum(weight * term for weight, term in zip(weights, terms, strict=True) if weight)


RADAU_STAGES = 7
_NEWTON_ITERATIONS = 12


class _Radau(NamedTuple):
    nodes: Any
    matrix: Any
    # Of each conjugate pair of the matrix's eigenvalues only one is kept.
    eigenvalues: Any
    to_modes: Any
    from_modes: Any
    top_coefficient: Any


@cache
def _radau() -> _Radau:
    roots = legendre.legroots([0] * (RADAU_STAGES - 1) + [-1, 1]).real
    basis = np.linalg.inv(legendre.legvander(roots, RADAU_STAGES - 1))
    matrix = legendre.legval(roots, legendre.legint(basis, lbnd=-1)).T / 2
    values, vectors = np.linalg.eig(matrix)
    kept = values.imag >= 0
    back = (vectors * np.where(values.imag > 0, 2, 1))[:, kept]
    top = np.linalg.inv(legendre.legvander([-1, *roots], RADAU_STAGES))[-1:, 1:]
    return _Radau((roots + 1) / 2, matrix, values[kept], np.linalg.inv(vectors)[kept], back, top)


def radau(backend: Backend, system: System, trial: Trial) -> tuple[Any, Any, Gauge]:
    """Radau IIA collocation. Its high stage order keeps stiff solves short at tight tolerances.

    The error is taken to be the last Legendre term of the collocation polynomial, plus what
    Newton's iteration left. That iteration uses the first block's Jacobian for every block.
    """
    xp, method, h = backend.xp, _radau(), trial.length
    jacobian = system.jacobian(trial.time, trial.y)[:, :, None]
    states = range(len(jacobian))
    identity = np.eye(len(states))[:, :, None, None]
    inverse = _inverse(backend, identity - h * method.eigenvalues[:, None] * jacobian)
    times, back = trial.time + h * method.nodes[:, None], method.from_modes

    def mix(matrix: Any, stages: Any) -> Any:
        # Several times faster than a product of complex arrays.
        if np.iscomplexobj(matrix):
            return mix(matrix.real, stages) + 1j * mix(matrix.imag, stages)
        return xp.broadcast_to(matrix, (*stages.shape[:2], *matrix.shape)) @ stages

    def newton(state: Any) -> Any:
        count, going, changes, left = state
        rates = system.rates(times, trial.y[:, :, None] + changes)
        modes = mix(method.to_modes, h * mix(method.matrix, rates) - changes)
        solved = sum(inverse[:, k] * modes[:, None, k] for k in states)
        correction = mix(back.real, solved.real) - mix(back.imag, solved.imag)
        changes = xp.where(going, changes + correction, changes)
        left = xp.where(going, abs(correction).max(axis=2), left)
        going = going & (trial.excess(left, trial.y + changes[:, :, -1]) > 0.1)
        return count + 1, going, changes, left

    start = (0, trial.active, xp.zeros((*trial.y.shape[:2], *times.shape)), xp.zeros_like(trial.y))
    _, _, changes, left = backend.while_loop(
        lambda state: xp.any(state[1]) & (state[0] < _NEWTON_ITERATIONS), newton, start
    )
    y = trial.y + changes[:, :, -1]
    error = abs(mix(method.top_coefficient, changes)[:, :, 0]) + left
    return y, error, system.gauge(trial.time + h, y)


def _inverse(backend: Backend, matrix: Any) -> Any:
    """Gauss-Jordan without pivoting, which would depend on units. A bad pivot costs one step."""
    xp = backend.xp

    def eliminate(state: Any) -> Any:
        k, matrix = state
        at_k = (xp.arange(len(matrix)) == k)[:, None, None]
        pivot = matrix[k, k]
        row = xp.where(at_k, 1.0, matrix[k]) * (
            pivot.conj() * (1 / (pivot.real**2 + pivot.imag**2))
        )
        others = xp.where(at_k, 0.0, matrix) - matrix[:, k][:, None] * row
        return k + 1, xp.where(at_k[:, None], row, others)

    return backend.while_loop(lambda state: state[0] < len(matrix), eliminate, (0, matrix))[1]
