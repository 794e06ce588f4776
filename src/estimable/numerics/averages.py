"""Averages and sums in which a few terms may have failed."""

import numpy as np

from estimable.arrays import Floats
from estimable.symbolic.backend import Array
from estimable.symbolic.tangents import value_of


def finite_mean(values: Floats, axis: int) -> Floats:
    """NaN where no value is finite."""
    finite = np.isfinite(values)
    with np.errstate(all="ignore"):
        return np.where(finite, values, 0).sum(axis=axis) / finite.sum(axis=axis)


def log_sum_exp(logs: Array, axis: int) -> Array:
    """For duals too. A term that is no number has no weight."""
    logs = np.where(logs > -np.inf, logs, -np.inf)
    top = np.nan_to_num(value_of(logs).max(axis=axis, keepdims=True), neginf=0)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(logs - top).sum(axis=axis)) + top.squeeze(axis)
