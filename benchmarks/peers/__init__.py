"""What a user would run today. Each function takes data sets, one a row, and the true values.

All start at the truth, as we do. Priors are flat on the parameters as written.
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

CHAINS, WARMUP, DRAWS = 4, 1000, 1000


class Timed(NamedTuple):
    seconds: float  # for one data set
    # Estimates are (data sets, parameters). Draws are (data sets, chains, draws, variables), with
    # the parameters in the model file's order and then the states at t = 1..T.
    values: np.ndarray


def one_by_one(
    solve: Callable[[np.ndarray], Any], data: np.ndarray, read: Callable[[Any], Any] = np.asarray
) -> Timed:
    """Neither a first call, which may compile, nor reading the results is charged."""
    solve(data[0])
    started = time.perf_counter()
    results = [solve(series) for series in data]
    seconds = (time.perf_counter() - started) / len(data)
    return Timed(seconds, np.array([read(result) for result in results]))
