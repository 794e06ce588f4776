"""LCD points from deterministic-gaussian-sampling."""

import time

import numpy as np
from deterministic_gaussian_sampling import GaussianToDiracApproximation

from benchmarks.peers import Timed


def lcd_points(dimension: int, count: int) -> Timed:
    solver, points = GaussianToDiracApproximation(), np.zeros((count, dimension))
    started = time.perf_counter()
    result = solver.approximate_snd_double(count, dimension, points)
    return Timed(time.perf_counter() - started, result.x)
