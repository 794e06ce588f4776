"""The hidden states given the data."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from estimable.arrays import Floats
from estimable.estimation.maxima import Z_95
from estimable.estimation.states import as_written
from estimable.likelihood.data import ONLY
from estimable.likelihood.method import Chances, Likelihood
from estimable.likelihood.methods import Methods
from estimable.likelihood.prediction.predictor import TAIL

# Of more than a few values, those that are never likelier than this are not listed.
FEW, NEGLIGIBLE = 10, 1e-9


class SmoothedPath(NamedTuple):
    """Shaped (series, steps), in the units as written. The band holds 95%."""

    estimate: Floats
    sd: Floats
    lower: Floats
    upper: Floats
    probabilities: dict[str, Floats]


def smoothed_states(
    methods: Methods, likelihood: Likelihood, theta: Floats
) -> dict[str, SmoothedPath]:
    if not methods.states:
        return {}
    method = methods.smoother(likelihood.method)
    smoother = replace(likelihood, method=method, compiled=False)
    mean, variance, mode = (x[:, :, 0].swapaxes(1, 2) for x in smoother.smooth(theta[None], ONLY))

    def at(z: float) -> Floats:
        return as_written(methods.states, mean + z * np.sqrt(np.maximum(variance, 0)))

    fields = zip(at(0), (at(1) - at(-1)) / 2, at(-Z_95), at(Z_95), mode, strict=True)
    discrete = smoother.probabilities(theta[None], likelihood.data.lanes(ONLY))
    found = {}
    for state, (estimate, sd, lower, upper, path) in zip(methods.states, fields, strict=True):
        if state.name in discrete:
            found[state.name] = _discrete(path, sd, discrete[state.name])
        else:
            found[state.name] = SmoothedPath(estimate, sd, lower, upper, {})
    return found


def _discrete(path: Floats, sd: Floats, found: Chances) -> SmoothedPath:
    values, chances = found.values, found.chances.transpose(1, 2, 0)
    sums = np.cumsum(chances, axis=0)
    lower, upper = (values[(sums >= share).argmax(axis=0)] for share in (TAIL, 1 - TAIL))
    listed = {
        f"{value:.12g}": own
        for value, own in zip(values, chances, strict=True)
        if len(values) <= FEW or own.max() > NEGLIGIBLE
    }
    return SmoothedPath(path, sd, lower, upper, listed)
