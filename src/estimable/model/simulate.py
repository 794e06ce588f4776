"""Push disturbances through a model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimable.algebra.evaluate import Program, evaluate
from estimable.algebra.expression import Expr, symbol
from estimable.errors import ModelError
from estimable.model.structure import STEP, Structure

# Every symbol of a model over time, each of shape (steps, lanes) or (steps, 1).
# Lane k * series + i is series i of data set k.
Paths = dict[Expr, NDArray[np.float64]]


def true_values(structure: Structure) -> NDArray[np.float64]:
    return np.array([parameter.value for parameter in structure.parameters.values()], dtype=float)


def bind(structure: Structure, values: NDArray[np.float64]) -> dict[Expr, Any]:
    """Parameters and constants by symbol, from an array whose last axis is the parameters."""
    bound = {symbol(name): values[..., i] for i, name in enumerate(structure.parameters)}
    return bound | {symbol(name): np.float64(v) for name, v in structure.constants.items()}


def drawn_noise(structure: Structure) -> list[Expr]:
    """The disturbances that the equations use at each step."""
    used = frozenset().union(*(equation.value.symbols for equation in structure.equations))
    return [noise for name in structure.noise if (noise := symbol(name, 0)) in used]


def noise_dimension(structure: Structure, steps: int) -> int:
    """How many disturbances one data set takes."""
    return structure.series * (len(structure.initial_noise) + steps * len(drawn_noise(structure)))


def simulate(structure: Structure, points: NDArray[np.float64], steps: int) -> Paths:
    """One data set at the true values for each row of `points`: start noise, then step by step."""
    paths = _given(structure, points, steps)
    lanes = len(points) * structure.series
    values = bind(structure, true_values(structure))
    values |= {noise: paths[noise][0] for noise in structure.initial_noise}
    lags = list(structure.initial)
    values |= zip(lags, evaluate(structure.initial.values(), values), strict=True)
    programs = {symbol(eq.name, 0): Program([eq.value]) for eq in structure.equations}
    given = list(paths)
    paths |= {name: np.empty((steps, lanes)) for name in [*programs, *lags]}
    sources = [symbol(lag.value[0], lag.value[1] - 1) for lag in lags]
    for step in range(steps):
        values |= {name: paths[name][step] for name in given}
        for name, program in programs.items():
            values[name] = program(values)[0]
        for name in [*programs, *lags]:
            paths[name][step] = values[name]
        values |= {lag: values[source] for lag, source in zip(lags, sources, strict=True)}
    _require_finite(structure, paths)
    return paths


def _given(structure: Structure, points: NDArray[np.float64], steps: int) -> Paths:
    count, series, noises = len(points), structure.series, drawn_noise(structure)
    starts = series * len(structure.initial_noise)
    first = points[:, :starts].reshape(count * series, len(structure.initial_noise))
    later = points[:, starts:].reshape(count, steps, series, len(noises)).transpose(3, 1, 0, 2)
    paths = {STEP: np.arange(1.0, steps + 1)[:, None]}
    for noise, draws in zip(structure.initial_noise, first.T, strict=True):
        paths[noise] = np.broadcast_to(draws, (steps, count * series))
    for noise, draws in zip(noises, later, strict=True):
        paths[noise] = np.ascontiguousarray(draws.reshape(steps, count * series))
    for name, column in structure.inputs.items():
        known = np.atleast_2d(column)[:, :steps].T
        paths[symbol(name, 0)] = known if column.ndim == 1 else np.tile(known, count)
    return paths


def _require_finite(structure: Structure, paths: Mapping[Expr, NDArray[np.float64]]) -> None:
    faults = []
    for order, equation in enumerate(structure.equations):
        broken = ~np.isfinite(paths[symbol(equation.name, 0)])
        if equation.name in structure.times:
            broken &= structure.times[equation.name].mask(len(broken))[:, None]
        if broken.any():
            step, lane = np.argwhere(broken)[0]
            faults.append((step, order, lane))
    if not faults:
        return
    step, order, lane = min(faults)
    equation = structure.equations[order]
    for lag in structure.initial:
        if lag in equation.value.symbols and not np.isfinite(paths[lag][0, lane]):
            raise ModelError(
                f"{equation.name}[t] is not a number at step 1, because the initial value of "
                f"{lag.value[0]} is not finite at the true values.",
                "Check its entry in [initial]; a stationary start needs a stable equation.",
                equation.place,
            )
    overflow = np.isinf(paths[symbol(equation.name, 0)][step, lane])
    raise ModelError(
        f"{equation.name}[t] {'overflows' if overflow else 'is not a number (NaN)'} "
        f"at step {step + 1} with the true values.",
        "Look for a division by zero, the log of zero, or growth without limit."
        if overflow
        else "Look for the log or root of a negative number, 0 / 0, or an argument out of range.",
        equation.place,
    )
