"""SciPy's L-BFGS-B, with an exact gradient."""

import math

import numpy as np
from scipy.optimize import minimize

from benchmarks.peers import Timed, one_by_one


def _cost(point: np.ndarray, z: np.ndarray) -> tuple[float, list[float]]:
    mean, log_variance = point
    errors, precision = z - mean, math.exp(-log_variance)
    squares = precision * (errors @ errors)
    gradient = [-precision * errors.sum(), (len(z) - squares) / 2]
    return (len(z) * log_variance + squares) / 2, gradient


def static_maxima(data: np.ndarray, truth: dict[str, float]) -> Timed:
    start = [truth["a"], math.log(truth["b"])]
    return one_by_one(
        lambda z: minimize(_cost, start, args=(z,), jac=True, method="L-BFGS-B").x,
        data,
        lambda point: [point[0], math.exp(point[1])],
    )
