"""The static paper's four checks on a maximum of -2 log posterior, in the units as written."""

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.estimation.maxima import Maxima
from estimable.estimation.posterior import Posterior
from estimable.numerics.newton import differences
from estimable.results import outcomes

LIMIT = 1e-5


def paper_checks(posterior: Posterior, which: Indices, maxima: Maxima) -> None:
    """Replace each outcome by the first check that it fails."""
    space, values = posterior.space, maxima.values
    with np.errstate(all="ignore"):
        usual = 1 / np.linalg.norm(np.linalg.pinv(posterior.root), axis=0)
        room = np.minimum(values - space.lower, space.upper - values)
        widths = np.minimum(usual, room)
        for _ in range(2):  # a search along a ridge may end where the scales are quite different
            bends = np.diagonal(_derivatives(posterior, which, values, widths)[1], axis1=1, axis2=2)
            widths = np.minimum(widths / np.clip(bends, 1e-8, None) ** 0.5, room)
        # Their gradient limit is far stricter than any estimate needs, so take one more step.
        gradient, hessian = _derivatives(posterior, which, values, widths)
        step = np.einsum("nij,nj->ni", np.linalg.pinv(hessian, rcond=1e-7), gradient)
        values += np.where(np.abs(step).max(axis=1, keepdims=True) < 0.01, step * widths, 0)
        gradient, hessian = _derivatives(posterior, which, values, widths)
        hessian = np.nan_to_num(
            2 * hessian / widths[:, None] / widths[:, :, None], posinf=0, neginf=0
        )
        eigenvalues, axes = np.linalg.eigh(hessian)
        maxima.root = axes * np.sqrt(2 / eigenvalues)[:, None]
        checks = [
            (np.abs(2 * gradient / widths).max(axis=1) < LIMIT, outcomes.GRADIENT),
            (eigenvalues[:, 0] > 0, outcomes.NOT_DEFINITE),
            (eigenvalues[:, 0] > LIMIT * eigenvalues[:, -1], outcomes.RIDGE),
            (np.isfinite(maxima.root).all(axis=(1, 2)), outcomes.PLATEAU),
        ]
    maxima.outcome = np.full(len(values), outcomes.FOUND, dtype=object)
    maxima.on_bound[:] = False
    for passed, failure in reversed(checks):
        maxima.outcome[~passed] = failure


def _derivatives(
    posterior: Posterior, which: Indices, values: Floats, widths: Floats
) -> tuple[Floats, Floats]:
    """The gradient and minus the Hessian in units of `widths`, to fourth order."""
    here = values, which, posterior(values, which), widths[:, None] * np.eye(values.shape[1])
    slopes, bends = zip(
        *(differences(posterior, *here, 2e-3 * k) for k in (1, -1, 2, -2)), strict=True
    )
    hessian = (4 * (bends[0] + bends[1]) - bends[2] - bends[3]) / 6
    return (4 * slopes[0] - slopes[2]) / 3, np.nan_to_num(hessian, posinf=0, neginf=0)
