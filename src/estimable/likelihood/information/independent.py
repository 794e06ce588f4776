"""The information of independent observations, from one solve with sensitivities.

Each observation's squared score is integrated over its own distribution. For a normal one that
takes three nodes, and is exact.
"""

from dataclasses import astuple, replace
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import ndtri_exp

from estimable.arrays import Floats
from estimable.errors import ModelError
from estimable.likelihood.data import Data, censored
from estimable.likelihood.density import Density
from estimable.likelihood.kernel import Lanes
from estimable.likelihood.method import MOST_TANGENTS
from estimable.likelihood.methods import Methods
from estimable.likelihood.step import reached
from estimable.likelihood.terms import Outputs
from estimable.model.simulate import noise_dimension, true_values
from estimable.model.system import Limits
from estimable.numerics.refine import refine
from estimable.numerics.square_roots import triangular
from estimable.symbolic.expression import symbol, total
from estimable.symbolic.tangents import Dual, as_dual

ACCURACY = 2e-4  # relative, so that a standard deviation is right to four digits
ROUGH = 5e-3  # design data do as well as this
IMBALANCE = 0.15  # the largest mean score, in its standard deviations
REACH = 8.0  # normal scores beyond this have no weight in double precision
TOLERANCE = 1e-10


class Nodes(NamedTuple):
    """Normal scores, placed by Gauss and Hermite's rule or evenly."""

    size: int
    even: bool

    def rule(self) -> tuple[Floats, Floats]:
        if self.even:
            scores = np.linspace(-REACH, REACH, self.size)
            weights = np.exp(-0.5 * scores**2)
        else:
            scores, weights = hermegauss(self.size)
        return scores, weights / weights.sum()


LEVELS = [Nodes(3, False), Nodes(4, False), *(Nodes(n, True) for n in (48, 96, 256, 1024, 4096))]


def of_independent_observations(methods: Methods, data: Data) -> Floats | None:
    structure = data.structure
    if not (methods.density and methods.is_static):
        return None
    if not (terms := _separate_terms(methods.density, structure.observed)):
        return None
    counted = {eq.name for eq in structure.equations if eq.draw and eq.draw.distribution.discrete}
    roots = cache(partial(_roots, terms, data, counted))
    levels = [level for level in LEVELS if level.even or not (counted or data.censored)]

    def diagonal(level: Nodes) -> Floats:
        return np.log((roots(level) ** 2).sum(axis=(0, 1)) + np.finfo(float).tiny)

    try:
        found = refine(levels, diagonal, ACCURACY, lambda gaps: np.abs(gaps).max())
    except ModelError:  # the model overflows far out in a tail
        return None
    return np.where(found.error < ROUGH, roots(found.finer), np.nan)


@lru_cache(maxsize=32)
def _separate_terms(density: Density, observed: tuple[str, ...]) -> Outputs | None:
    """Each observed variable's log density, if none depends on another or on the past."""
    data = [symbol(name, 0) for name in observed]
    terms = [total(term for term in density.terms if own in term.symbols) for own in data]
    carried = reached([c.symbol for c in density.known], density.known)
    for own, term in zip(data, terms, strict=True):
        past = reached(term.symbols & carried - {own}, density.known)
        if past.intersection(data) or term.symbols.intersection(data) - {own}:
            return None
    return Outputs(density.known, terms)


def _roots(terms: Outputs, like: Data, counted: set[str], level: Nodes) -> Floats:
    """Data set k has every disturbance at node k."""
    structure, steps, (scores, weights) = like.structure, like.steps, level.rule()
    series, truth = structure.series, true_values(structure)
    # One more node at each end shows a count's neighbours.
    scores = np.pad(scores, 1, mode="edge")
    batch = max(1, MOST_TANGENTS // (steps * series * len(truth) * len(structure.observed)))
    root = np.zeros((series, 0, len(truth)))
    means = np.zeros((len(structure.observed), len(truth), steps, series))
    # Beyond a limit all values are one outcome. The nodes cover only what lies between.
    limits, ends = structure.censoring, {}
    structure = (
        replace(structure, censoring=dict.fromkeys(limits, Limits())) if limits else structure
    )
    for k, name in enumerate(structure.observed):
        if name in limits:
            ends[name], slopes = _censored(terms, like, name)
            mass = np.exp(ends[name])
            root = triangular(root, (slopes * np.sqrt(mass)).reshape(len(truth), -1, series).T)
            means[k] += (slopes * mass).sum(axis=1)
    for start in range(0, level.size, batch):
        nodes = scores[start : start + batch + 2]
        points = np.broadcast_to(nodes[:, None], (len(nodes), noise_dimension(structure, steps)))
        data = Data.simulated(structure, points, steps)
        index = np.arange(series, (len(nodes) - 1) * series)
        theta = Dual.seeded(np.tile(truth, (len(index), 1)))
        found = terms(Lanes(data, theta, index, False, TOLERANCE))
        for name, term, mean in zip(structure.observed, found, means, strict=True):
            term = as_dual(term, len(truth)).reshape(steps, -1, series)
            values = data.paths[symbol(name, 0)].reshape(steps, -1, series).copy()
            share: Floats | float = 1.0
            if name in limits and name in counted:
                share = (np.clip(values, *astuple(limits[name])) == values)[:, 1:-1] * 1.0
            elif name in limits:
                rising = np.where(values[:, 2:] < values[:, :-2], -1, 1)
                share = _between(nodes[1:-1, None] * rising, ends[name], level)
            mass = weight = weights[start : start + batch, None] * share
            if name in counted:
                values[:, 0] -= start == 0
                values[:, -1] += start + batch >= level.size
                # A count stands for all those that lie nearer to it than to the next node's.
                mass = share * np.exp(term.value) * (values[:, 2:] - values[:, :-2]) / 2
            # Far out, a value may round to the end of its range, where it has no density.
            lost = ~np.isfinite(term.value) & ~(mass > ACCURACY**2)
            rows = np.where(lost, 0.0, term.tangent * np.sqrt(mass))
            root = triangular(root, rows.reshape(len(truth), -1, series).T)
            mean += np.where(lost, 0.0, term.tangent * weight).sum(2)
    # Scores that do not average to zero mean too few nodes, or a density that is wrong.
    balanced = (means**2).sum(axis=(0, 2, 3)) <= IMBALANCE**2 * (root**2).sum(axis=(0, 1))
    return np.where(balanced.all(), root, np.nan)


def _censored(terms: Outputs, like: Data, name: str) -> tuple[Floats, Floats]:
    """The log probabilities below and above a variable's limits, shaped (2, steps, series), and
    their scores, with one more first axis."""
    structure, truth = like.structure, true_values(like.structure)
    series, limits = structure.series, np.array(astuple(structure.censoring[name]))
    data = Data.simulated(
        structure, np.zeros((2, noise_dimension(structure, like.steps))), like.steps
    )
    shape = like.steps, 2 * series
    data.paths[symbol(name, 0)] = np.broadcast_to(np.repeat(limits, series), shape)
    data.paths[censored(name)] = np.broadcast_to(np.repeat([-1.0, 1.0], series), shape)
    lanes = Lanes(
        data, Dual.seeded(np.tile(truth, (2 * series, 1))), np.arange(2 * series), False, TOLERANCE
    )
    term = as_dual(terms(lanes)[structure.observed.index(name)], len(truth))
    term = term.reshape(like.steps, 2, series)
    # A limit outside the variable's range is never passed.
    possible = np.isfinite(term.value) & np.isfinite(limits)[:, None]
    logs, slopes = np.where(possible, term.value, -np.inf), np.where(possible, term.tangent, 0.0)
    return logs.swapaxes(0, 1), slopes.swapaxes(1, 2)


def _between(scores: Floats, log_ends: Floats, level: Nodes) -> Floats:
    """The share of each node's cell that lies between the limits."""
    width = 2 * REACH / (level.size - 1)
    low, high = ndtri_exp(log_ends[0])[:, None], -ndtri_exp(log_ends[1])[:, None]
    above = [np.clip((scores - end) / width + 0.5, 0, 1) for end in (low, high)]
    return np.maximum(above[0] - above[1], 0)
