"""Refine an approximation until it is accurate."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from estimable.arrays import Floats


class Refined[Level](NamedTuple):
    level: Level
    finer: Level  # the one that it was compared with
    error: float


def root_mean_square(gaps: Floats) -> float:
    return float(np.sqrt(np.mean(gaps**2)))


def refine[Level](
    levels: Sequence[Level],
    measure: Callable[[Level], Floats],
    wanted: float,
    size: Callable[[Floats], float] = root_mean_square,
) -> Refined[Level]:
    """The first level whose figures lie within `wanted` of the next one's; else the closest.

    A level that stands alone is exact.
    """
    measured, tried = cache(measure), []
    for level, finer in pairwise(levels):
        with np.errstate(all="ignore"):
            error = float(np.nan_to_num(size(measured(level) - measured(finer)), nan=np.inf))
        if error < wanted:
            return Refined(level, finer, error)
        tried.append(Refined(level, finer, error))
    return min(
        reversed(tried), key=lambda each: each.error, default=Refined(levels[0], levels[0], 0.0)
    )
