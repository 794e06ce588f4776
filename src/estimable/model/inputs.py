"""The known series that a structure runs on: the user's inputs, and those that lowering adds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from numpy.typing import NDArray

from estimable.arrays import Floats
from estimable.errors import ModelError
from estimable.model.experiment import Experiment
from estimable.model.source import Source
from estimable.model.system import System
from estimable.model.timeline import Timeline
from estimable.symbolic.expression import Expr, apply, number, symbol, where


class Inputs:
    """Collects inputs by name. An internal name is in brackets, so that no user can write it."""

    def __init__(self, experiments: Sequence[Experiment]) -> None:
        self.values: dict[str, Floats] = {}
        self._series = [experiment.series for experiment in experiments]

    def add(self, name: str, table: Floats) -> Expr:
        """An internal input, from one row for each experiment."""
        self.values[f"({name})"] = self.by_series(table)
        return symbol(f"({name})", 0)

    def known(self, name: str, table: Floats) -> Expr:
        """Likewise, but a plain number if it never changes."""
        return number(table.flat[0]) if (table == table.flat[0]).all() else self.add(name, table)

    def by_series[T: np.generic](self, table: NDArray[T]) -> NDArray[T]:
        return table[0] if (table == table[0]).all() else np.repeat(table, self._series, axis=0)


def trimmed(experiment: Experiment, source: Source) -> Experiment:
    """Without the rows of its inputs that lie beyond its series."""
    series = experiment.series
    for name, values in experiment.inputs.items():
        if values.ndim == 2 and len(values) < series:
            raise ModelError(
                f"The input '{name}' has values for {len(values)} series, not {series}.",
                "Give one list for each series, or a single list that they all share.",
                source.place("inputs", name),
            )
    inputs = {name: u[:series] if u.ndim == 2 else u for name, u in experiment.inputs.items()}
    return replace(experiment, inputs=inputs) if inputs else experiment


def side_by_side(
    system: System, experiments: Sequence[Experiment], inputs: Inputs
) -> dict[Expr, Expr]:
    """The inputs of experiments without times, and what stands for the constants that they set.

    Unless there is only one, which sets none, they must state their horizon.
    """
    first = experiments[0]
    if len(experiments) == 1 and not first.constants:
        inputs.values = dict(first.inputs)
        return {}
    if not first.horizons:
        raise ModelError("This experiment measures nothing.", "Give its times.", first.place)
    steps, meanings = max(first.horizons), {}
    for name in system.inputs:
        rows = [
            np.broadcast_to(e.inputs[name][..., :steps], (e.series, steps)) for e in experiments
        ]
        inputs.values[name] = np.concatenate(rows)
    for name in {name: None for each in experiments for name in each.constants}:
        values = np.array(
            [each.constants.get(name, system.constants[name]) for each in experiments]
        )
        meanings[symbol(name)] = inputs.known(f"value of {name}", np.tile(values[:, None], steps))
    return meanings


def inputs_on(
    line: Timeline, system: System, experiments: Sequence[Experiment]
) -> dict[str, Floats]:
    """The user's inputs at each step. They are numbered by t, which extra steps do not advance."""
    stacked = {}
    for name in system.inputs:
        blocks = []
        for experiment, row in zip(experiments, line.stretches, strict=True):
            last = max(step.number for step in row if step.measured)
            values = np.atleast_2d(experiment.inputs.get(name, np.empty(0)))
            if values.shape[1] < last:
                raise ModelError(
                    f"The input '{name}' is too short for the experiment's {last} steps: its "
                    f"length is {values.shape[1]}.",
                    "Extend it.",
                    system.source.place("inputs", name),
                )
            blocks.append(values[:, [min(step.number, last) - 1 for step in row]])
            for k, step in enumerate(row):
                if name in step.values:  # a number, since only a constant may become a formula
                    blocks[-1][:, k] = cast(float, step.values[name])
        shapes = [(experiment.series, line.steps) for experiment in experiments]
        table = np.concatenate(list(map(np.broadcast_to, blocks, shapes, strict=True)))
        stacked[name] = table[0] if (table == table[0]).all() else table
    return stacked


def constants_on(
    line: Timeline, constants: Mapping[str, float], inputs: Inputs
) -> dict[Expr, Expr]:
    """What stands for each constant that some experiment sets."""
    steps = [step for row in line.stretches for step in row]
    replacements = {}
    for name in {name: None for step in steps for name in (*step.constants, *step.values)}:
        if name not in constants:
            continue
        # Where an experiment is silent, the system's constant holds.
        values = [s.values.get(name, s.constants.get(name, constants[name])) for s in steps]
        formulas = list(dict.fromkeys(value for value in values if isinstance(value, Expr)))
        plain = next((value for value in values if not isinstance(value, Expr)), 0.0)
        numbers = [plain if isinstance(value, Expr) else value for value in values]
        result = inputs.known(f"value of {name}", np.reshape(numbers, (-1, line.steps)) * 1.0)
        if formulas:
            places: Mapping[object, float] = {f: k + 1.0 for k, f in enumerate(formulas)}
            table = np.reshape([places.get(value, 0.0) for value in values], (-1, line.steps))
            choice = inputs.known(f"formula of {name}", table)
            for formula in formulas:
                result = where(apply("equal", choice, places[formula]), formula, result)
        replacements[symbol(name)] = result
    return replacements
