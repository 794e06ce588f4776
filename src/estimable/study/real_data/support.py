"""Find the cell of a table that the model cannot have produced."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from estimable.arrays import Flags, Floats
from estimable.errors import DataError
from estimable.likelihood.data import Data
from estimable.likelihood.method import Likelihood
from estimable.model.simulate import true_values
from estimable.model.structure import Draw
from estimable.readers.tables.observations import Observations
from estimable.symbolic.expression import symbol

_CORRECT = "Correct it, leave the cell empty if it is missing, or change the model."


def require_support(observations: Observations, guess: Data) -> None:
    """Refuse a value that its distribution never gives, whatever the parameters."""
    structure = observations.model.structure
    for equation in structure.equations:
        if equation.draw and equation.name in structure.observed:
            column = structure.observed.index(equation.name)
            values = observations.values[..., column]
            for allowed, rule in _rules(equation.draw, values, guess):
                if len(faults := np.argwhere(~allowed & ~np.isnan(values))):
                    cause = f"but {equation.draw.distribution.name} data must be {rule}"
                    series, step = faults[0].tolist()
                    raise observations.fault(series, step, column, cause, _CORRECT)


def _rules(draw: Draw, values: Floats, guess: Data) -> Iterator[tuple[Flags, str]]:
    name, link = draw.distribution.name, draw.distribution.link
    if name == "Bernoulli":
        yield np.isin(values, (0, 1)), "0 or 1"
    elif name == "Categorical":
        count = len(draw.arguments)
        yield np.isin(values, range(1, count + 1)), f"whole numbers from 1 to {count}"
    elif draw.distribution.discrete:
        yield (values >= 0) & (values == np.floor(values)), "whole numbers from 0 up"
    elif name in ("Exponential", "HalfNormal"):
        yield values >= 0, "at least 0"
    elif link == "exp":
        yield values > 0, "above 0"
    elif link:
        yield (values > 0) & (values < 1), "strictly between 0 and 1"
    known = {*guess.structure.constants, *guess.structure.inputs}
    if name == "Binomial" and all(leaf.value[0] in known for leaf in draw.arguments[0].symbols):
        yield values <= np.transpose(guess.column(draw.arguments[0])), "at most n"


def first_impossible(observations: Observations, likelihood: Likelihood, guess: Data) -> DataError:
    """For data that have no finite likelihood at the model's own values."""
    data, theta = likelihood.data, true_values(guess.structure)[None]

    def fails(candidate: Data, steps: int) -> Flags:
        """For each series."""
        shorter = replace(likelihood, data=candidate.subset(1, steps), compiled=False)
        return ~np.isfinite(shorter.terms(theta, np.zeros(1, dtype=int))[0]).all(axis=1)

    step = bisect_left(range(1, data.steps), True, key=lambda steps: any(fails(data, steps)))
    series = int(fails(data, step + 1).argmax())

    def is_culprit(column: int) -> bool:
        name = symbol(guess.structure.observed[column], 0)
        path = data.paths[name].copy()
        path[step] = guess.paths[name][step]
        return not fails(replace(data, paths=data.paths | {name: path}), step + 1)[series]

    present = np.flatnonzero(~np.isnan(observations.values[series, step])).tolist()
    return observations.fault(
        series,
        step,
        next(filter(is_culprit, present), present[0] if present else 0),
        "which the model cannot produce at any of the parameter values that were tried",
        "Check that the value is in the range of its equation. If it is, start from other values "
        "with --set.",
    )
