"""The ordered list of exact routes to the information."""

from collections.abc import Callable

import numpy as np

from estimable.arrays import Floats
from estimable.likelihood.data import Data
from estimable.likelihood.information.histories import over_histories
from estimable.likelihood.information.independent import of_independent_observations
from estimable.likelihood.information.linear_gaussian import of_linear_gaussian
from estimable.likelihood.methods import Methods

# A route gets a few simulated data sets, and gives None if it does not apply. Otherwise it gives
# square roots, shaped (series, rows, parameters): `root.T @ root` is the information of one series
# at the true values. Roots keep the digits that a collinear model needs. NaN means that the route
# applies but has failed: then design data decide, which also test the density itself.
ROUTES: tuple[Callable[[Methods, Data], Floats | None], ...] = (
    of_independent_observations,
    of_linear_gaussian,
    over_histories,
)


def exact_information(methods: Methods, data: Data) -> Floats | None:
    roots = (route(methods, data) for route in ROUTES)
    root = next((root for root in roots if root is not None), None)
    return None if root is None or np.isnan(root).any() else root
