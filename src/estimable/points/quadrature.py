"""Nodes and weights for integrals against N(0, I)."""

from functools import lru_cache
from itertools import product

import numpy as np
from scipy.special import roots_hermitenorm

from estimable.arrays import Floats
from estimable.points.design import design

MOST_PRODUCT = 3  # dimensions, beyond which a product rule needs too many nodes


@lru_cache(maxsize=32)
def gaussian_rule(dimension: int, count: int) -> tuple[Floats, Floats]:
    """About `count` nodes, and their log weights.

    In few dimensions it is Gauss and Hermite's rule, and in more it is mirrored Sobol points. If
    there are enough of those, they are whitened, which makes them exact for cubics.
    """
    if dimension > MOST_PRODUCT:
        half = design(dimension, count // 2, "sobol", seed=count)
        if len(half) >= 2 * dimension:
            half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / len(half))).T
        return np.concatenate([half, -half]), np.full(count, -np.log(count))
    # A line gains little from more than a few dozen nodes.
    size = round((8 * count) ** 0.5) if dimension == 1 else int(count ** (1 / dimension) + 1e-9)
    line, weights = roots_hermitenorm(size)
    index = np.array(list(product(range(size), repeat=dimension)))
    return line[index], np.log(weights / weights.sum())[index].sum(axis=1)
