"""The hidden states given the data."""

from dataclasses import replace

import numpy as np

from estimable.arrays import Floats
from estimable.estimation.maxima import Z_95
from estimable.estimation.states import as_written
from estimable.likelihood.data import ONLY
from estimable.likelihood.method import Likelihood
from estimable.likelihood.methods import Methods


def smoothed_states(
    methods: Methods, likelihood: Likelihood, theta: Floats
) -> dict[str, dict[str, Floats]]:
    """Each state's estimate, sd and 95% band, shaped (series, steps), in the units as written."""
    if not methods.states:
        return {}
    method = methods.smoother(likelihood.method)
    moments = replace(likelihood, method=method, compiled=False).smooth(theta[None], ONLY)
    mean, variance = (each[:, :, 0].swapaxes(1, 2) for each in (moments.mean, moments.variance))

    def at(z: float) -> Floats:
        return as_written(methods.states, mean + z * np.sqrt(np.maximum(variance, 0)))

    fields = {"estimate": at(0), "sd": (at(1) - at(-1)) / 2, "lower": at(-Z_95), "upper": at(Z_95)}
    return {
        state.name: {field: values[i] for field, values in fields.items()}
        for i, state in enumerate(methods.states)
    }
