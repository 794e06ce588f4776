"""Deterministic nodes for integrating nearly Gaussian densities, and what their weights reveal."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from estimable.arrays import Floats
from estimable.numerics.eigen import eigen
from estimable.points.design import design

MANY = 5  # dimensions, from which a Gaussian is too costly to fit closely


class Quadrature(NamedTuple):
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
        return effective(weights) / effective(self.gaussian)

    def reach(self, weights: Floats) -> Floats:
        """1 over the largest mean square along an axis. Nodes that are too narrow for a density
        weigh about evenly, so that `fit` finds nothing wrong."""
        return 1 / (weights @ self.nodes**2).max(axis=-1, initial=1)

    def mean(self, weights: Floats) -> Floats:
        return self._trust(weights)[..., None] * (weights @ self.nodes)

    def root(self, weights: Floats) -> Floats:
        """Of the covariance. What the nodes would give for N(0, I) is no reason to leave it."""
        size, excess = self.nodes.shape[1], weights - self.gaussian
        products = (excess[:, None] * self.nodes.T).reshape(-1, len(self.nodes)) @ self.nodes
        change = self._trust(weights)[:, None, None] * products.reshape(len(weights), size, size)
        mean = self.mean(weights)
        changes, axes = eigen(change - mean[:, None] * mean[..., None])
        if size >= MANY:
            changes = _beyond_noise(changes, (excess**2).sum(axis=1, keepdims=True))
        return axes * np.maximum(1 + changes, 0.3)[:, None] ** 0.5

    @property
    def gaussian(self) -> Floats:
        return self.weights(-0.5 * (self.nodes**2).sum(axis=1))

    def _trust(self, weights: Floats) -> Floats:
        count = effective(weights)
        return count / (count + self.nodes.shape[1])


def _beyond_noise(eigenvalues: Floats, variance: Floats) -> Floats:
    """Errors of this variance in a matrix's entries scatter its eigenvalues over Wigner's
    semicircle. Keep their mean, and what stands out from that scatter."""
    mean = eigenvalues.mean(axis=1, keepdims=True)
    squares = (eigenvalues - np.median(eigenvalues, axis=1, keepdims=True)) ** 2
    apart = np.sqrt(np.maximum(squares - 4 * eigenvalues.shape[1] * variance, 0))
    apart = np.copysign(apart, eigenvalues - mean)
    return mean + apart - apart.mean(axis=1, keepdims=True)


def effective(weights: Floats) -> Floats:
    squares = (weights**2).sum(axis=-1)
    return np.where(squares > 0, 1 / np.maximum(squares, 1e-300), 0)


@cache
def rule(dimension: int, count: int, variant: int) -> Quadrature:
    """Symmetric, with the mean and covariance of N(0, I), and with nodes well into the tails."""
    if dimension == 0:
        return Quadrature(np.zeros((1, 0)), np.zeros(1))
    if dimension == 1 and count <= 8:
        line, weights = hermegauss(count)
        width = 1 + 0.3 * variant
        return Quadrature(
            width * line[:, None], -0.5 * line**2 - np.log(width * weights / weights.sum())
        )
    loose = scattered(dimension, count, variant)
    covariance = (loose.gaussian * loose.nodes.T) @ loose.nodes
    nodes = loose.nodes @ np.linalg.inv(np.linalg.cholesky(covariance)).T
    return Quadrature(nodes, -0.5 * (nodes**2).sum(axis=1) - np.log(loose.gaussian))


@lru_cache(maxsize=64)
def scattered(dimension: int, count: int, variant: int) -> Quadrature:
    """Before the covariance is made exact, which in many dimensions moves nodes too far."""
    half = design(dimension, count // 2, "sobol", seed=variant)
    normal, stretch = np.vstack([half, -half]), 0.5 / dimension**0.25
    nodes = np.sinh(stretch * normal) / stretch * 1.3 ** (dimension**-0.5)
    log_density = -(0.5 * normal**2 + np.log(np.cosh(stretch * normal))).sum(axis=1)
    return Quadrature(nodes, log_density)


def paired(
    make: Callable[..., Quadrature], dimension: int, count: int, variant: int = 0
) -> Quadrature:
    """Two separate rules, one after the other. Their disagreement measures the error."""
    halves = [make(dimension, count // 2, variant + half) for half in (0, 1)]
    return Quadrature(*map(np.concatenate, zip(*halves, strict=True)))
