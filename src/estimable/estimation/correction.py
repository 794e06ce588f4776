"""Give a cheap likelihood most of the accuracy of a costly one.

Where Laplace is nearly right, its error is small and smooth in the parameters. A quadratic through
a few points across each posterior describes it, and is added to every later evaluation.
"""

from dataclasses import replace

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.estimation.centre import find_centres
from estimable.estimation.posterior import Posterior
from estimable.estimation.space import Stretched
from estimable.likelihood.method import Likelihood
from estimable.numerics.newton import differences

SPAN = 1.2  # standard deviations from the centre to the other points
TRUSTED = 4.0  # beyond so many, the quadratic levels off


def corrected(posterior: Posterior, exact: Likelihood) -> Posterior:
    space, chart = posterior.space, Stretched(posterior.space)
    everyone = np.arange(exact.data.count)
    climb = find_centres(posterior, chart, everyone)
    centre = np.where(climb.converged[:, None], climb.point, chart.origin)
    basis = np.where(climb.converged[:, None, None], climb.basis, chart.basis(posterior.root))

    def error(u: Floats, which: Indices) -> Floats:
        theta = space.complete(chart.outward(u))
        return exact(theta, which) - posterior.likelihood(theta, which)

    with np.errstate(invalid="ignore"):
        fitted = differences(error, centre, everyone, error(centre, everyone), basis, SPAN)
    slope, bend = (np.nan_to_num(part, posinf=0, neginf=0) for part in fitted)
    whiten = np.linalg.inv(basis)

    def correction(values: Floats, which: Indices) -> Floats:
        u = chart.inward(values)
        u = np.where(np.isfinite(u), u, centre[which])
        z = np.einsum("nij,nj->ni", whiten[which], u - centre[which])
        z /= (1 + (z / TRUSTED) ** 4) ** 0.25
        return np.einsum(
            "ni,ni->n", z, slope[which] - 0.5 * np.einsum("nij,nj->ni", bend[which], z)
        )

    return replace(posterior, correction=correction)
