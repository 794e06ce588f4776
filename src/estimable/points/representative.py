"""The disturbances of one typical data set."""

import numpy as np
from scipy.special import ndtri


def representative(count: int, columns: int = 1) -> np.ndarray:
    """`count` values that stand for N(0, 1), in a different order in each column."""
    values = ndtri((np.arange(count) + 0.5) / count)
    if count > 1:
        values /= values.std()
    return np.random.default_rng(0).permuted(np.tile(values[:, None], columns), axis=0)
