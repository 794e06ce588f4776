"""An oracle for linear models: every variable as one dense Gaussian vector."""

import numpy as np

from estimable.likelihood.data import Data
from estimable.model.simulate import noise_dimension


def loadings(model, steps, names):
    """Mean and noise loadings of the named variables, from simulating unit disturbances."""
    dimension = noise_dimension(model.structure, steps)
    points = np.vstack([np.zeros(dimension), np.eye(dimension)])
    table = Data.simulated(model.structure, points, steps).table(names).reshape(dimension + 1, -1)
    kept = ~np.isnan(table[0])
    return table[0, kept], (table[1:, kept] - table[0, kept]).T


def moments(model, steps):
    mean, root = loadings(model, steps, model.structure.observed)
    return mean, root @ root.T


def observations(data):
    table = data.table(data.structure.observed).reshape(data.count, -1)
    return table[:, ~np.isnan(table[0])]


def information_root(model, steps):
    """R with R.T @ R the exact Fisher information, each parameter scaled by its value."""
    values = {name: p.value for name, p in model.structure.parameters.items()}
    whiten = np.linalg.inv(np.linalg.cholesky(moments(model, steps)[1]))
    columns = []
    for name, value in values.items():
        ahead, behind = (
            moments(model.with_values({name: value * f}), steps) for f in (1 + 1e-5, 1 - 1e-5)
        )
        mean, covariance = ((a - b) / 2e-5 for a, b in zip(ahead, behind, strict=True))
        columns.append(np.append(whiten @ mean, whiten @ covariance @ whiten.T / np.sqrt(2)))
    return np.array(columns).T
