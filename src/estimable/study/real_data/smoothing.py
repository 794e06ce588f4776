"""The hidden states given the data, and the observations that those states lead one to expect."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from estimable.arrays import Floats
from estimable.estimation.maxima import Z_95
from estimable.estimation.states import as_written
from estimable.likelihood.data import ONLY
from estimable.likelihood.method import Likelihood
from estimable.likelihood.methods import Methods
from estimable.model.simulate import bind, drawn_noise
from estimable.model.structure import STEP
from estimable.symbolic.evaluate import evaluate
from estimable.symbolic.expression import symbol

_NODES = 32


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


def fitted_values(
    likelihood: Likelihood, theta: Floats, states: dict[str, dict[str, Floats]]
) -> dict[str, Floats]:
    """The mean, over its own noise, of each observation that needs nothing but known values."""
    data = likelihood.data
    structure = data.structure
    paths = {name: state["estimate"].T for name, state in states.items()}
    complete = [name for name in structure.observed if name not in data.gaps]
    paths |= {name: data.paths[symbol(name, 0)] for name in [*complete, *structure.inputs]}
    known = bind(structure, theta) | {STEP: data.paths[STEP]}
    known |= {symbol(name, 0): path for name, path in paths.items()}
    for lag in structure.initial:
        name, back = lag.value
        if name in paths:
            padding = np.full((back, paths[name].shape[1]), np.nan)
            known[lag] = np.vstack([padding, paths[name]])[: data.steps]
    nodes = ndtri((np.arange(_NODES) + 0.5) / _NODES)[:, None, None]
    fitted = {}
    for equation in structure.equations:
        others = equation.value.symbols - known.keys()
        if equation.name in structure.observed and others <= set(drawn_noise(structure)):
            draws = evaluate([equation.value], known | dict.fromkeys(others, nodes))[0]
            shape = (_NODES, data.steps, structure.series)
            fitted[equation.name] = np.broadcast_to(draws, shape).mean(axis=0).T
    return fitted
