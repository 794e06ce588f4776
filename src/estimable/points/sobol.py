"""Scrambled Sobol points, mapped to N(0, I)."""

import numpy as np
from scipy.special import ndtri

MOST_DIMENSIONS = 21_201  # SciPy has direction numbers for no more
BITS = 30


class SobolStream:
    """Successive stretches of one scrambled sequence."""

    def __init__(self, dimension: int, random: np.random.Generator) -> None:
        from scipy.stats import qmc

        self._engine = qmc.Sobol(dimension, bits=BITS, rng=random)

    def take(self, at_least: int) -> np.ndarray:
        """The next points, up to a power of two, since only such a stretch is balanced."""
        uniform = self._engine.random(1 << (at_least - 1).bit_length())
        uniform += 0.5 ** (BITS + 1)  # the middle of each cell, so never 0
        return ndtri(uniform, out=uniform)


def sobol_points(dimension: int, count: int, random: np.random.Generator) -> np.ndarray:
    """The first `count` points. Further dimensions come from new sequences in shuffled order."""
    points = np.empty((count, dimension))
    for start in range(0, dimension, MOST_DIMENSIONS):
        columns = points[:, start : start + MOST_DIMENSIONS]
        columns[:] = SobolStream(columns.shape[1], random).take(count)[:count]
        if start:
            random.shuffle(columns)
    return points
