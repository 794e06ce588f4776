"""Cramér-Rao bounds, from the information of a scenario."""

from dataclasses import dataclass

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.diagnosis.divergence import Unsure
from estimable.diagnosis.scenario import TOLERANCE, Scenario
from estimable.likelihood.information.routes import exact_information
from estimable.likelihood.information.sampled import GROUPS, sum_scores
from estimable.likelihood.method import Likelihood, Method
from estimable.numerics.square_roots import triangular

MOST_FAILED = 0.1  # the share of data sets that may have no likelihood
UNSEEN = 1e3  # a standard deviation of so many times a direction's length
IMBALANCE = 6.0  # the z value of a mean score beyond which the density is not the data's


@dataclass(frozen=True)
class Information:
    """Each `root @ root.T` is the inverse information along the directions that were asked for."""

    root: Floats  # (p, directions)
    # (groups, p, directions): each with one group of data sets left out. One, if it is exact.
    group_roots: Floats

    def sd(self, gradients: Floats) -> tuple[Floats, Floats]:
        """Cramér-Rao standard deviations of functions with these gradients, and their errors."""
        left_out = np.linalg.norm(gradients @ self.group_roots, axis=-1)
        jackknife = np.sqrt(len(left_out) - 1) * left_out.std(axis=0)
        return np.linalg.norm(gradients @ self.root, axis=-1), jackknife

    def scaled(self, units: Floats) -> Information:
        """For coordinates that count in these units."""
        return Information(self.root / units[:, None], self.group_roots / units[:, None])


def information(
    scenario: Scenario, method: Method, directions: Floats, check: Likelihood | None = None
) -> Information:
    """Along the columns of `directions`, in the parameters as written, by the cheapest route.
    Each is so long that the scores along it stand out from their error.

    `check` takes the test of the mean score in place of a `method` that is biased by design.
    """
    distinct, repeats = scenario.distinct, scenario.repeats
    if not directions.size:
        return Information(directions, directions[None])
    if (roots := exact_information(scenario.methods, distinct.data(2))) is not None:
        root = _inverse(_pooled(roots, repeats), directions)
        # The scores showed a slope along each direction. A route that misses one does not fit.
        if np.linalg.norm(np.linalg.lstsq(directions, root)[0], axis=0).max() < UNSEEN:
            return Information(root, root[None])
    many = distinct.many_data_sets(method)
    sums = tested = sum_scores(Likelihood.quickest(method, many, TOLERANCE))
    counts = sums.counts.sum(axis=0)
    if counts.min() < (1 - MOST_FAILED) * many.count:
        raise Unsure("the likelihood could not be computed for many of the design data sets")
    if check:
        short = many.subset(128, check.data.steps)
        tested = sum_scores(Likelihood(check.method, short, check.compiled))
    whitened = _inverse(_pooled(tested.roots, np.ones(len(repeats))), directions)
    if (imbalance := np.abs(tested.sums.sum(axis=0) @ whitened).max()) > IMBALANCE:
        raise Unsure(
            f"the scores do not average to zero (z = {imbalance:.0f}), so the computed "
            "likelihood is not that of the simulated data"
        )
    others = [
        _pooled(np.delete(sums.roots, group, axis=0), repeats / (counts - sums.counts[group]))
        for group in range(GROUPS)
    ]
    return Information(
        _inverse(_pooled(sums.roots, repeats / counts), directions),
        np.array([_inverse(other, directions) for other in others]),
    )


def _pooled(roots: Floats, weights: Floats | Indices) -> Floats:
    """One root for all series, each counted with its weight."""
    return triangular((roots * np.sqrt(weights)[:, None, None]).reshape(-1, roots.shape[-1]))


def _inverse(root: Floats, directions: Floats) -> Floats:
    rows = np.vstack([root @ directions, np.zeros((directions.shape[1],) * 2)])
    sizes = np.maximum(np.linalg.norm(rows, axis=0), np.finfo(float).tiny)
    _, strengths, axes = np.linalg.svd(rows / sizes, full_matrices=False)
    return (directions / sizes) @ axes.T / np.maximum(strengths, np.finfo(float).eps)
