"""The bulk of each posterior, in coordinates where the bounds lie at infinity."""

import numpy as np

from estimable.inference.data import Floats, Indices
from estimable.inference.newton import Climb, Objective, maximise
from estimable.inference.posterior import Posterior
from estimable.inference.space import Stretched


def stretched_density(posterior: Posterior, which: Indices) -> Objective:
    """The log posterior density of the stretched coordinates; row i is data set `which[i]`."""
    space, chart = posterior.space, Stretched(posterior.space)

    def density(u: Floats, rows: Indices) -> Floats:
        values = chart.outward(u)
        with np.errstate(all="ignore"):
            result = posterior(values, which[rows])
            if space.bounded.any():
                result += np.log(np.abs(chart.slopes(u).prod(axis=1)))
            if space.structure.constraints:
                result[~space.allows(values)] = -np.inf
            return np.where(result < np.inf, result, -np.inf)

    return density


def find_centres(posterior: Posterior, which: Indices) -> Climb:
    """Roughly, the mode of that density. Its Jacobian keeps the mode away from the bounds."""
    chart = Stretched(posterior.space)
    start, basis = np.tile(chart.origin, (len(which), 1)), chart.basis(posterior.root, widest=1.0)
    return maximise(stretched_density(posterior, which), start, basis, 0.15, 0.05, iterations=20)
