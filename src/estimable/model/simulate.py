"""Push disturbances through a model."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from estimable.arrays import Floats
from estimable.errors import ModelError
from estimable.model.structure import STEP, Equation, Structure
from estimable.model.system import symbols_of
from estimable.symbolic.backend import Array
from estimable.symbolic.evaluate import Program, evaluate
from estimable.symbolic.expression import Expr, symbol

# Every symbol of a model over time, each of shape (steps, lanes) or (steps, 1).
# Lane k * series + i is series i of data set k.
Paths = dict[Expr, Floats]


def true_values(structure: Structure) -> Floats:
    return np.array([parameter.value for parameter in structure.parameters.values()], dtype=float)


def bind(structure: Structure, values: Floats) -> dict[Expr, Array]:
    """Parameters and constants by symbol, from an array whose last axis is the parameters."""
    bound = {symbol(name): values[..., i] for i, name in enumerate(structure.parameters)}
    return bound | {symbol(name): np.float64(v) for name, v in structure.constants.items()}


def drawn_noise(structure: Structure) -> list[Expr]:
    """The disturbances that the equations use at each step."""
    used = symbols_of(equation.value for equation in structure.equations)
    return [noise for name in structure.noise if (noise := symbol(name, 0)) in used]


def noise_dimension(structure: Structure, steps: int) -> int:
    """How many disturbances one data set takes."""
    return structure.series * (len(structure.initial_noise) + steps * len(drawn_noise(structure)))


def simulate(structure: Structure, points: Floats, steps: int, checked: bool = True) -> Paths:
    """One data set at the true values for each row of `points`: start noise, then step by step.

    Unless it is `checked`, a value that is not finite is no error.
    """
    paths, lanes = _given(structure, points, steps), len(points) * structure.series
    shared = {
        name: np.tile(path, len(points)) if path.shape[1] > 1 else path
        for name, path in _shared_paths(structure, steps).items()
    }
    rest = [eq for eq in structure.equations if symbol(eq.name, 0) not in shared]
    paths |= _run(structure, rest, paths | shared, lanes)
    paths |= {name: np.broadcast_to(path, (steps, lanes)) for name, path in shared.items()}
    if checked:
        _require_finite(structure, paths)
    return paths


@lru_cache(maxsize=32)
def _shared_paths(structure: Structure, steps: int) -> Paths:
    """The variables that are the same in every data set. Solving an ODE for them is slow."""
    drawn = {*structure.initial_noise}
    random = {lag.value[0] for lag, start in structure.initial.items() if start.symbols & drawn}
    random |= {*structure.noise}
    uses = {eq.name: {leaf.value[0] for leaf in eq.value.symbols} for eq in structure.equations}
    while reached := {name for name in uses.keys() - random if uses[name] & random}:
        random |= reached
    equations = [eq for eq in structure.equations if eq.name not in random]
    given = _given(structure, np.zeros((1, noise_dimension(structure, steps))), steps)
    differ = any(values.ndim > 1 for values in structure.inputs.values())
    given = {name: path if differ else path[:, :1] for name, path in given.items()}
    return _run(structure, equations, given, structure.series if differ else 1)


def _run(structure: Structure, equations: Sequence[Equation], given: Paths, lanes: int) -> Paths:
    """The paths of these equations' variables, and of their lags."""
    names = {symbol(eq.name, 0): eq.value for eq in equations}
    programs = [(group, Program(names[name] for name in group)) for group in _in_groups(names)]
    lags = [lag for lag in structure.initial if symbol(lag.value[0], 0) in names]
    sources = [symbol(lag.value[0], lag.value[1] - 1) for lag in lags]
    values = bind(structure, true_values(structure)) | {name: p[0] for name, p in given.items()}
    values |= zip(lags, evaluate([structure.initial[lag] for lag in lags], values), strict=True)
    paths = {name: np.empty((len(given[STEP]), lanes)) for name in [*names, *lags]}
    # Without lags no step waits for another, so they all go at once.
    steps = range(len(given[STEP])) if lags else [slice(None)]
    for step in steps if programs else []:
        values |= {name: path[step] for name, path in given.items()}
        for group, program in programs:
            values |= zip(group, program(values), strict=True)
        for name, path in paths.items():
            path[step] = values[name]
        values |= {lag: values[source] for lag, source in zip(lags, sources, strict=True)}
    return paths


def _in_groups(equations: Mapping[Expr, Expr]) -> list[list[Expr]]:
    """Variables that need only earlier groups. The states of an ODE then share one solve."""
    depths: dict[Expr, int] = {}
    for name, value in equations.items():
        depths[name] = max((depths.get(leaf, -1) for leaf in value.symbols), default=-1) + 1
    return [[n for n in depths if depths[n] == depth] for depth in sorted(set(depths.values()))]


def _given(structure: Structure, points: Floats, steps: int) -> Paths:
    count, series, noises = len(points), structure.series, drawn_noise(structure)
    starts = series * len(structure.initial_noise)
    first = points[:, :starts].reshape(count * series, len(structure.initial_noise))
    later = points[:, starts:].reshape(count, steps, series, len(noises)).transpose(3, 1, 0, 2)
    paths = {STEP: np.arange(1.0, steps + 1)[:, None]}
    for noise, draws in zip(structure.initial_noise, first.T, strict=True):
        paths[noise] = np.broadcast_to(draws, (steps, count * series))
    for noise, table in zip(noises, later, strict=True):
        paths[noise] = np.ascontiguousarray(table.reshape(steps, count * series))
    for name, column in structure.inputs.items():
        known = np.atleast_2d(column)[:, :steps].T
        paths[symbol(name, 0)] = known if column.ndim == 1 else np.tile(known, count)
    return paths


def _require_finite(structure: Structure, paths: Mapping[Expr, Floats]) -> None:
    faults = []
    for order, equation in enumerate(structure.equations):
        broken = ~np.isfinite(paths[symbol(equation.name, 0)])
        if (mask := structure.mask(equation.name, len(broken))) is not None:
            broken &= np.tile(mask, broken.shape[1] // mask.shape[1])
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
