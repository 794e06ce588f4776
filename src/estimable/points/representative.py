"""The disturbances of one typical data set."""

from functools import lru_cache

import numpy as np

from estimable.limits import require_size
from estimable.points.corrections import standardise
from estimable.points.lcd import optimal_line

ROUNDS = 30
NEIGHBOURS = 32  # earlier columns that a new one is kept uncorrelated with


@lru_cache(maxsize=16)
def representative(count: int, columns: int = 1) -> np.ndarray:
    """The whitened one-dimensional LCD points, in each column in an order that has no pattern."""
    require_size(horizon=count, dimension=count * max(columns, 1))
    values = standardise(optimal_line(count))
    random = np.random.default_rng(0)
    time = np.linspace(-1, 1, count)
    trends = [3 * standardise(time), standardise(time**2)] if count > 2 else []
    tries = int(np.clip(2**16 // (count * max(columns, 1)), 2, 256))
    ordered = np.empty((columns, count))
    for column in range(columns):
        patterns = np.vstack([*trends, 2 * ordered[max(0, column - NEIGHBOURS) : column]])
        ordered[column] = _order(values, patterns, tries, random)
    ordered.flags.writeable = False  # since it is remembered
    return ordered.T


def _order(
    values: np.ndarray, patterns: np.ndarray, tries: int, random: np.random.Generator
) -> np.ndarray:
    """Keep the best of some tries, each round shuffling fewer values, down to a single swap."""
    best, count = random.permutation(values), len(values)
    others = np.arange(1, tries)[:, None]
    for moved in np.geomspace(count, min(count, 2), ROUNDS).astype(int):
        candidates = np.tile(best, (tries, 1))
        # Evenly spaced places from a random start are distinct, so no value is lost.
        stride = random.integers(1, count // moved + 1, others.shape)
        places = (random.integers(count, size=others.shape) + stride * np.arange(moved)) % count
        candidates[others, places] = random.permuted(best[places], axis=1)
        # A series ties with its mirror image, and a processor's rounding must not break the tie.
        best = candidates[np.argmin(_pattern_strength(candidates, patterns).round(8))]
    return best


def _pattern_strength(series: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    """Squared correlations with the patterns and with the near past, and of the squares too."""
    strength = np.sum((series @ patterns.T) ** 2, axis=1)
    for lag, weight in [(1, 9), (2, 2), (3, 1)]:
        strength += weight * np.vecdot(series[:, lag:], series[:, :-lag]) ** 2
    swings = series**2 - 1
    strength += np.sum((swings @ patterns[:1].T) ** 2, axis=1) / 30
    return strength + np.vecdot(swings[:, 1:], swings[:, :-1]) ** 2 / 10
