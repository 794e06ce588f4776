"""The Fisher information, from the scores of many design data sets."""

from dataclasses import dataclass

import numpy as np

from estimable.arrays import Floats
from estimable.diagnosis.divergence import Unsure
from estimable.estimation.space import Stretched
from estimable.likelihood.method import Likelihood

GROUPS = 8


@dataclass(frozen=True)
class Information:
    """Each `root @ root.T` is the inverse information, in stretched coordinates."""

    root: Floats  # (p, directions)
    group_roots: Floats  # (groups, p, directions): each with one group of data sets left out
    imbalance: float  # the mean score's largest z value; a true density has none

    def sd(self, gradients: Floats) -> tuple[Floats, Floats]:
        """Cramér-Rao standard deviations of functions with these gradients, and their errors."""
        left_out = np.linalg.norm(gradients @ self.group_roots, axis=-1)
        jackknife = np.sqrt(len(left_out) - 1) * left_out.std(axis=0)
        return np.linalg.norm(gradients @ self.root, axis=-1), jackknife


def information(likelihood: Likelihood, chart: Stretched, steps: Floats) -> Information:
    """Central differences along the columns of `steps`, which must be nearly whitened."""
    data, size = likelihood.data, steps.shape[1]
    if size == 0:
        return Information(steps, steps[None], 0.0)
    products, sums = np.zeros((GROUPS, size, size)), np.zeros(size)
    values = chart.outward(chart.origin + np.vstack([steps.T, -steps.T]))
    counts = np.zeros(GROUPS)
    batch = max(1, 2**22 // (2 * size * data.steps * data.structure.series))
    for group, members in enumerate(np.array_split(np.arange(data.count), GROUPS)):
        for which in np.array_split(members, 1 + len(members) // batch):
            terms = likelihood.terms(
                np.repeat(values, len(which), axis=0), np.tile(which, 2 * size)
            )
            ahead, behind = terms.reshape(2, size, len(which), np.prod(terms.shape[1:]))
            with np.errstate(invalid="ignore"):
                slopes = (ahead - behind) / 2
            usable = np.isfinite(slopes).all(axis=(0, 2))
            scores = slopes[:, usable].reshape(size, -1)
            products[group] += scores @ scores.T
            sums += scores.sum(axis=1)
            counts[group] += usable.sum()
    if counts.sum() < 0.9 * data.count:
        raise Unsure("the likelihood could not be computed for many of the design data sets")
    whole = products.sum(axis=0)
    means = np.vstack(
        [whole[None] / counts.sum(), (whole - products) / (counts.sum() - counts)[:, None, None]]
    )
    strengths, axes = np.linalg.eigh(means)
    roots = axes / np.sqrt(np.maximum(strengths, 1e-14 * strengths[0, -1]))[:, None]
    imbalance = np.abs(sums @ roots[0]).max() / np.sqrt(counts.sum())
    return Information(steps @ roots[0], steps @ roots[1:], float(imbalance))
