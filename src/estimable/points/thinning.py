"""The default design: the part of a larger pool of points that best stands for all of it.

Points are chosen, not moved. Moving them to match hundreds of moments biases all other moments.
Each choice sways all later ones, so they are made in double precision: in single precision,
processors that round differently end with different designs.
"""

import math

import numpy as np

from estimable.points.corrections import correct, squared_norms
from estimable.points.plain import plain_points
from estimable.points.sobol import SobolStream, sobol_points
from estimable.points.summaries import moments

FEWEST_ROWS = 64  # below this there is too little choice to balance anything
BLOCK_ROWS = 2048
SOBOL_DIMENSIONS = 256  # beyond this some pairs of Sobol coordinates are worse than random ones
POOL_VALUES, TOTAL_VALUES = 2**25, 2**27  # bounds on memory and on time
TIE = 1e-6  # a total that starts at zero is all rounding, which must not make the first choice


def thinned_points(dimension: int, count: int, random: np.random.Generator) -> np.ndarray:
    """At least two points, with mean 0 and, where there are enough of them, covariance I."""
    if dimension <= max(4, math.sqrt(count) / 7):  # Sobol points fill so few dimensions evenly.
        return correct(sobol_points(dimension, count, random))
    blocks = math.ceil(count / BLOCK_ROWS)
    rows = math.ceil(count / blocks)
    affordable = min(POOL_VALUES // (rows * dimension), TOTAL_VALUES // (count * dimension), 8)
    if affordable < 2 or count < FEWEST_ROWS:
        return correct(plain_points(dimension, count, random))
    halvings = int(math.log2(affordable))
    stream = SobolStream(dimension, random) if dimension <= SOBOL_DIMENSIONS else None
    points = np.empty((count, dimension))
    for block in np.array_split(points, blocks):
        size = rows << halvings
        pool = stream.take(size) if stream else plain_points(dimension, size, random)
        kept = pool[balanced_subset(moments(pool, odd=False), len(block), halvings)]
        # Negating a row leaves the even moments alone, so the signs are free to cancel the odd.
        terms = moments(kept, odd=True)
        kept *= _choose_signs(terms, np.zeros_like(terms[0]), passes=4)[:, None]
        block[:] = random.permutation(kept)
    return correct(points)


def balanced_subset(terms: np.ndarray, count: int, halvings: int) -> np.ndarray:
    """`count` of the first `count * 2**halvings` rows of `terms` that add up to nearly zero.

    Rows of like size are paired and one of each pair is kept. The other halves would do just as
    well, so no kind of row is favoured.
    """
    chosen = np.argsort(-squared_norms(terms[: count << halvings]), kind="stable")
    total = terms[: count << halvings].sum(axis=0)
    for left in reversed(range(halvings)):
        first, second = chosen[0::2], chosen[1::2]
        # Imbalance counts most in the last halving, which earns more passes.
        signs = _choose_signs(terms[first] - terms[second], total, passes=max(1, 3 - left))
        chosen = np.where(signs > 0, first, second)
        total /= 2
    return chosen


def _choose_signs(differences: np.ndarray, total: np.ndarray, passes: int) -> np.ndarray:
    """Add each difference to `total`, in place, with the sign that keeps it shortest."""
    signs = [0] * len(differences)
    squares = squared_norms(differences).tolist()
    for _ in range(passes):
        for i, difference in enumerate(differences):
            sign = -1 if difference.dot(total) > signs[i] * squares[i] + TIE else 1
            if sign != signs[i]:
                total += (sign - signs[i]) * difference
                signs[i] = sign
    return np.array(signs)
