"""The information from the scores of many design data sets."""

from typing import NamedTuple

import numpy as np

from estimable.arrays import Floats
from estimable.likelihood.method import MOST_TANGENTS, Likelihood
from estimable.model.simulate import true_values
from estimable.numerics.square_roots import triangular

GROUPS = 8  # of data sets, whose scatter gives the error


class ScoreSums(NamedTuple):
    roots: Floats  # (groups, series, rows, parameters): of the sums of the scores' outer products
    sums: Floats  # (series, parameters): of the scores
    counts: Floats  # (groups, series): the data sets on which the likelihood could be computed


def sum_scores(likelihood: Likelihood) -> ScoreSums:
    data, truth = likelihood.data, true_values(likelihood.data.structure)
    series, size = data.structure.series, len(truth)
    roots = np.zeros((GROUPS, series, size, size))
    sums, counts = np.zeros((series, size)), np.zeros((GROUPS, series))
    everyone = np.arange(data.count)
    batches = 1 + data.count * data.steps * series * size // MOST_TANGENTS
    for which in np.array_split(everyone, min(batches, data.count)):
        terms, scores = likelihood.scores(np.tile(truth, (len(which), 1)), which)
        usable = np.isfinite(terms).all(axis=2) & np.isfinite(scores).all(axis=(2, 3))
        scores = np.where(usable[..., None, None], scores, 0.0)
        sums += scores.sum(axis=(0, 2))
        groups = which * GROUPS // data.count
        for group in np.unique(groups):
            rows = scores[groups == group].swapaxes(0, 1).reshape(series, -1, size)
            roots[group] = triangular(roots[group], rows)
            counts[group] += usable[groups == group].sum(axis=0)
    return ScoreSums(roots, sums, counts)
