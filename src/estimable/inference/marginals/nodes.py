"""Deterministic nodes for integrating nearly Gaussian densities, and what their weights reveal."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from estimable.inference.data import Floats
from estimable.points.design import design


class Rule(NamedTuple):
    """An integral is the sum, over the nodes, of the integrand divided by the density."""

    nodes: Floats  # (m, d)
    log_density: Floats

    def weights(self, log_integrand: Floats) -> Floats:
        """Normalised over the last axis; zero where the integrand vanishes at every node."""
        logs = log_integrand - self.log_density
        weights = np.exp(logs - logs.max(axis=-1, keepdims=True))
        return np.nan_to_num(weights / weights.sum(axis=-1, keepdims=True))

    def fit(self, weights: Floats) -> Floats:
        """The effective number of nodes, over that for N(0, I)."""
        return _effective(weights) / _effective(self._gaussian)

    def mean(self, weights: Floats) -> Floats:
        return self._trust(weights)[..., None] * (weights @ self.nodes)

    def root(self, weights: Floats) -> Floats:
        """Of the covariance. What the nodes would give for N(0, I) is no reason to leave it."""
        size = self.nodes.shape[1]
        products = (self.nodes[:, :, None] * self.nodes[:, None]).reshape(len(self.nodes), -1)
        change = self._trust(weights)[:, None] * ((weights - self._gaussian) @ products)
        mean = self.mean(weights)
        covariance = np.eye(size) + change.reshape(len(weights), size, size)
        spreads, axes = np.linalg.eigh(covariance - mean[:, None] * mean[..., None])
        return axes * np.maximum(spreads, 0.3)[:, None] ** 0.5

    @property
    def _gaussian(self) -> Floats:
        return self.weights(-0.5 * (self.nodes**2).sum(axis=1))

    def _trust(self, weights: Floats) -> Floats:
        effective = _effective(weights)
        return effective / (effective + self.nodes.shape[1])


def _effective(weights: Floats) -> Floats:
    squares = (weights**2).sum(axis=-1)
    return np.where(squares > 0, 1 / np.maximum(squares, 1e-300), 0)


@cache
def rule(dimension: int, count: int, variant: int) -> Rule:
    """Symmetric, with the mean and covariance of N(0, I), and with nodes well into the tails."""
    if dimension == 0:
        return Rule(np.zeros((1, 0)), np.zeros(1))
    if dimension == 1 and count <= 8:
        line, weights = hermegauss(count)
        width = 1 + 0.3 * variant
        return Rule(width * line[:, None], -0.5 * line**2 - np.log(width * weights / weights.sum()))
    half = design(dimension, count // 2, "sobol", seed=variant)
    normal, stretch = np.vstack([half, -half]), 0.5 / dimension**0.25
    nodes = np.sinh(stretch * normal) / stretch * 1.3 ** (dimension**-0.5)
    weights = (np.exp(0.5 * (normal**2 - nodes**2)) * np.cosh(stretch * normal)).prod(axis=1)
    weights /= weights.sum()
    covariance = (weights * nodes.T) @ nodes
    if count < 2 * dimension:
        covariance = np.diag(np.diag(covariance))
    nodes = nodes @ np.linalg.inv(np.linalg.cholesky(covariance)).T
    return Rule(nodes, -0.5 * (nodes**2).sum(axis=1) - np.log(weights))
