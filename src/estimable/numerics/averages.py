"""Averages over data sets, of which a few may have failed."""

import numpy as np

from estimable.arrays import Floats


def finite_mean(values: Floats, axis: int) -> Floats:
    """NaN where no value is finite."""
    finite = np.isfinite(values)
    with np.errstate(all="ignore"):
        return np.where(finite, values, 0).sum(axis=axis) / finite.sum(axis=axis)
