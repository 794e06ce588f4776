"""What every way of predicting gives. Arrays are shaped (observed, series, steps)."""

import math
from typing import NamedTuple, Protocol

from numpy.polynomial.hermite_e import hermegauss

from estimable.arrays import Floats, Indices

TAIL = 0.025  # beyond each limit of a forecast
TOLERANCE = 1e-6  # asked of inner solvers
# Gauss and Hermite's scores and weights for a mean: exact to rounding for a log-normal one.
NODES = [(z, w / math.sqrt(2 * math.pi)) for z, w in zip(*hermegauss(16), strict=True)]


class Predictions(NamedTuple):
    mean: Floats
    residual: Floats  # the normal score of the observation's place in its distribution


class Forecasts(NamedTuple):
    mean: Floats
    lower: Floats
    upper: Floats


class Predictor(Protocol):
    name: str

    def predictions(self) -> Predictions: ...

    def forecasts(self, after: Indices, count: int) -> Forecasts:
        """For `count` steps after so many of each series. Nothing later may be measured."""
