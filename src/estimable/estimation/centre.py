"""The bulk of each posterior, in coordinates where the bounds lie at infinity."""

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.estimation.climbing import Hill, climb
from estimable.estimation.posterior import Posterior
from estimable.estimation.space import Chart
from estimable.numerics.newton import Climb, Objective


def charted_density(posterior: Posterior, chart: Chart, which: Indices) -> Objective:
    """The log posterior density of the chart's coordinates; row i is data set `which[i]`."""
    space = posterior.space

    def density(u: Floats, rows: Indices) -> Floats:
        values = chart.outward(u)
        with np.errstate(all="ignore"):
            result = posterior(values, which[rows]) + chart.log_volume(u)
            if space.structure.constraints:
                result[~space.allows(values)] = -np.inf
            return np.where(result < np.inf, result, -np.inf)

    return density


def find_centres(
    posterior: Posterior, chart: Chart, which: Indices, start: Floats | None = None
) -> Climb:
    """Roughly, the mode of that density. Its Jacobian keeps the mode away from the bounds."""
    start = np.tile(chart.origin, (len(which), 1)) if start is None else start
    basis = chart.basis(posterior.root)
    hill = Hill(posterior, chart, which).plus(lambda u, _: chart.log_volume(u))
    return climb(hill, start, basis, tolerance=0.05, iterations=20, step=0.3)
