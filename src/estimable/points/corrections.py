"""Small moves that give a point set the moments and radii of N(0, I)."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import gammainc, gammaincinv, ndtri

ROWS_TO_WHITEN = 4  # for each dimension; with fewer, whitening flattens the radii for good


def normal_strata(count: int) -> np.ndarray:
    """The means of equally likely slices of N(0, 1), ascending, scaled to variance 1."""
    means = -np.diff(np.exp(-(ndtri(np.arange(count + 1) / count) ** 2) / 2))
    return standardise(means - means[::-1])


def chi_square_strata(degrees: int, count: int) -> np.ndarray:
    """The means of equally likely slices of a chi-square distribution, ascending."""
    edges = gammaincinv(degrees / 2, np.arange(count + 1) / count)
    return degrees * count * np.diff(gammainc(degrees / 2 + 1, edges))


def squared_norms(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def standardise(points: np.ndarray) -> np.ndarray:
    """Mean 0 and variance 1 in each coordinate. A single point goes to the origin."""
    points = points - points.mean(axis=0)
    if len(points) > 1:
        points /= points.std(axis=0)
    return points


def whiten(points: np.ndarray) -> np.ndarray:
    """Mean 0 and covariance I, by the linear map that moves the points least."""
    points = points - points.mean(axis=0)
    values, vectors = np.linalg.eigh(points.T @ points / len(points))
    return points @ ((vectors / np.sqrt(values)) @ vectors.T)


def mirror(half: np.ndarray, count: int) -> np.ndarray:
    """Each point followed by its negative, and the origin last if `count` is odd."""
    points = np.zeros((count, half.shape[1]))
    points[0 : count - 1 : 2], points[1::2] = half, -half
    return points


def correct_symmetric(points: np.ndarray) -> np.ndarray:
    """Give mirrored points chi-square radii and unit covariance."""
    count, dimension = points.shape
    strata = chi_square_strata(dimension, count // 2)
    return _alternate(points, lambda rows: mirror(_rescale(rows[0:-1:2], strata), count))


def correct(points: np.ndarray) -> np.ndarray:
    """Give the rows' means and spreads their exact distributions, and the set unit covariance."""
    count, dimension = points.shape
    means = normal_strata(count) / math.sqrt(dimension)
    if dimension == 1:
        return _by_rank(points[:, 0], means)[:, None]
    spreads = chi_square_strata(dimension - 1, count)

    def stratify(rows: np.ndarray) -> np.ndarray:
        centres = rows.mean(axis=1)
        rows = _rescale(rows - centres[:, None], spreads)
        rows += _by_rank(centres, means)[:, None]
        return rows

    return _alternate(points, stratify)


def _alternate(points: np.ndarray, stratify: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    count, dimension = points.shape
    if count < ROWS_TO_WHITEN * dimension:
        return standardise(stratify(points))
    # Whitening disturbs the radii, each round by about d / K times as much as the round before.
    for _ in range(math.ceil(math.log(0.003) / math.log(dimension / count))):
        points = whiten(stratify(points))
    return points


def _by_rank(values: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    replaced = np.empty_like(ascending)
    replaced[np.argsort(values, kind="stable")] = ascending
    return replaced


def _rescale(rows: np.ndarray, strata: np.ndarray) -> np.ndarray:
    squares = squared_norms(rows)
    return rows * np.sqrt(_by_rank(squares, strata) / squares)[:, None]
