"""The information of counts, as a sum over every history that a series can have."""

import math
from dataclasses import replace

import numpy as np

from estimable.arrays import Flags, Floats
from estimable.likelihood.data import Data, measured
from estimable.likelihood.method import Likelihood
from estimable.likelihood.methods import Methods
from estimable.model.masses import span
from estimable.model.simulate import true_values
from estimable.numerics.square_roots import triangular
from estimable.symbolic.expression import symbol

MOST_HISTORIES = 2**16  # over all series: as many as the design data that would take their place
MOST_VALUES = 2**21  # over all their steps
LEFT_OUT = 2e-6  # the chance of larger counts. They hold some fifty times that share of information


def over_histories(methods: Methods, data: Data) -> Floats | None:
    structure = data.structure
    draws = {eq.name: eq.draw for eq in structure.equations if eq.name in structure.observed}
    spans = {
        name: span(draw.distribution, draw.arguments)
        for name, draw in draws.items()
        if draw and draw.distribution.discrete
    }
    if len(spans) < len(draws) or not methods.is_exact or structure.censoring:
        return None
    fixed = {n: int(most.value) for n, (_, most) in spans.items() if most and most.op == "number"}
    tops = {name: int(data.paths[symbol(name, 0)].max()) + 2 for name in spans} | fixed
    while listed := _listed(data, {name: range(spans[name][0], tops[name] + 1) for name in spans}):
        histories, counted = listed
        likelihood = Likelihood(methods.main, histories, compiled=False)
        theta = np.tile(true_values(structure), (histories.count, 1))
        logs = _of_parts(histories, likelihood.terms(theta, np.arange(histories.count)))
        chances = np.where(counted & (logs > -np.inf), np.exp(logs), 0)
        if np.abs(chances.sum(axis=0) - 1).max() < LEFT_OUT:
            which = np.flatnonzero((chances > LEFT_OUT**3).any(axis=(1, 2)))
            scores = _of_parts(histories, likelihood.scores(theta[which], which)[1])
            weights = np.sqrt(chances[which, ..., None])
            rows = np.where(weights > 0, scores, 0) * weights
            return triangular(rows.swapaxes(0, 1).reshape(structure.series, -1, theta.shape[1]))
        if len(fixed) == len(tops):
            break
        tops = {name: math.ceil(1.4 * top) for name, top in tops.items()} | fixed
    return None


def _of_parts(data: Data, terms: Floats) -> Floats:
    """The independent parts of a series: the whole of it or, without lags, each step."""
    return terms.sum(axis=2, keepdims=True) if data.structure.initial else terms


def _listed(like: Data, values: dict[str, range]) -> tuple[Data, Flags] | None:
    """A data set for each history of a part, and (histories, series, parts) flags that count each
    once, although a series that skips a measurement has it several times."""
    series, steps, lagged = like.structure.series, like.steps, bool(like.structure.initial)
    one = like.subset(1)
    masks = {
        name: np.broadcast_to(one.paths.get(measured(name), 1.0) > 0, (steps, series))
        for name in values
    }
    slots = [
        (name, step)
        for name in values
        for step in (np.flatnonzero(masks[name].any(axis=1)) if lagged else [slice(None)])
    ]
    sizes = [len(values[name]) for name, _ in slots]
    count = math.prod(sizes)
    if count * series > min(MOST_HISTORIES, MOST_VALUES // steps):
        return None
    paths = {
        name: path if one.is_shared(name) else np.tile(path + np.zeros(series), count)
        for name, path in one.paths.items()
    }
    counted = np.ones((steps, count, series), bool)
    for (name, step), digits in zip(slots, np.unravel_index(np.arange(count), sizes), strict=True):
        paths[symbol(name, 0)][step] = np.repeat(values[name].start + digits, series)
        counted[step] &= masks[name][step][..., None, :] | (digits == 0)[:, None]
    counted = counted.all(axis=0, keepdims=True) if lagged else counted
    return replace(one, paths=paths, count=count), counted.transpose(1, 2, 0)
