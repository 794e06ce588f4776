"""The models with known answers, and short ways to build others."""

import json
from pathlib import Path

import numpy as np

import estimable
from estimable.likelihood.data import Data
from estimable.likelihood.method import Likelihood
from estimable.likelihood.methods import Methods
from estimable.model.simulate import noise_dimension, true_values

MODELS = Path(__file__).parent / "models"
ANSWERS = json.loads((MODELS / "answers.json").read_text())
POSITIVE = {"lower": 0}
STABLE = {"lower": -1, "upper": 1}


def known(name):
    return estimable.load(MODELS / f"{name}.toml")


def build(equations, observed="y", noise="eps", **keys):
    return estimable.Model(
        equations=equations.replace(";", "\n"),
        observed=observed.split(),
        noise=noise.split(),
        **keys,
    )


def positive(value):
    return {"value": value, **POSITIVE}


def stable(value):
    return {"value": value, **STABLE}


def random_data(model, steps, count=3, seed=0):
    shape = (count, noise_dimension(model.structure, steps))
    return Data.simulated(model.structure, np.random.default_rng(seed).normal(size=shape), steps)


def log_likelihoods(data, method=None, theta=None, compiled=False, **options):
    """Of every data set, at the truth unless `theta` is given."""
    theta = true_values(data.structure) if theta is None else theta
    likelihood = Likelihood(method or Methods.of(data).main, data, compiled, **options)
    return likelihood(np.tile(theta, (data.count, 1)), np.arange(data.count))


def grids(methods):
    return [method for method in methods.ladder if method.decisive]


def quick(model, T):
    return estimable.check(model, T=T, quick=True)[T]


def lost(horizon):
    return {name for name, each in horizon.parameters.items() if not each.observable}
