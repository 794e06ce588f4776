"""Marginal posterior modes by deterministic quadrature over the parameters.

A Gaussian is first fitted to each posterior. A parameter's marginal density is then integrated on
slices through it, and the slices climb to the mode. Two separate sets of nodes measure the error.
Where it is large, the slices are fitted again, now around the mode, and get more nodes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimable.inference.centre import charted_density, find_centres
from estimable.inference.data import Flags, Floats, Indices
from estimable.inference.maxima import is_found
from estimable.inference.newton import Climb, Objective, at_offsets
from estimable.inference.nodes import Rule, rule
from estimable.inference.posterior import Posterior
from estimable.inference.slices import Frames, climb
from estimable.inference.space import Chart, Softened
from estimable.results import outcomes

# A mode's error, in posterior standard deviations: more nodes are used above the first figure,
# and the mode is not found above the second.
GOOD, ACCEPTABLE = 0.05, 0.5
WELL_FITTED, ROUGHLY_FITTED = 0.7, 0.6  # the effective share of the nodes


class Summary(NamedTuple):
    """Some of the posteriors, each as weighted parameter values."""

    rows: Indices
    nodes: Floats  # (rows, nodes, free parameters)
    weights: Floats


@dataclass
class Marginals:
    values: Floats  # (n, free parameters)
    on_bound: Flags
    error: Floats  # (n,): the largest over the parameters
    outcome: NDArray[np.object_]
    summaries: Iterator[Summary]  # computed on demand


def marginal_modes(posterior: Posterior, which: Indices, most_nodes: int) -> Marginals:
    chart = Softened(posterior.space, posterior.root)
    density, bulk = charted_density(posterior, chart, which), find_centres(posterior, chart, which)
    # The centre need only be rough. Where a posterior is improper, the search runs far away.
    offsets = np.linalg.solve(chart.basis(posterior.root), (bulk.point - chart.origin).T)
    near = np.isfinite(bulk.value) & (np.abs(offsets).max(axis=0) < 10)
    alive = np.flatnonzero(bulk.converged | bulk.stalled | near)
    with np.errstate(all="ignore"):
        _adapt(density, bulk, alive, most_nodes)
        values, error, on_bound = _modes(density, chart, bulk, alive, most_nodes)
    outcome = np.full(len(which), outcomes.FOUND, dtype=object)
    outcome[on_bound.any(axis=1)] = outcomes.ON_BOUND
    outcome[~(error.max(axis=1) < ACCEPTABLE)] = outcomes.UNRESOLVED
    outcome[np.isnan(values).any(axis=1)] = outcomes.NO_MODE
    found = np.flatnonzero(is_found(outcome))
    summaries = _summaries(density, chart, bulk, found, _summary_size(posterior))
    return Marginals(values, on_bound, error.max(axis=1), outcome, summaries)


def _summaries(
    density: Objective, chart: Chart, bulk: Climb, rows: Indices, count: int
) -> Iterator[Summary]:
    """A posterior that is far from Gaussian gets more nodes."""
    for factor, least_fit in ((1, ROUGHLY_FITTED), (4, 0)):
        nodes = rule(bulk.point.shape[1], factor * count, 0)
        with np.errstate(all="ignore"):
            weights = _weights(density, bulk, rows, nodes)
            good = nodes.fit(weights) >= least_fit
            points = bulk.point[rows[good], None] + nodes.nodes @ bulk.basis[rows[good]].swapaxes(
                1, 2
            )
            _refit(bulk, rows[~good], nodes, weights[~good])
        if good.any():
            yield Summary(rows[good], chart.outward(points), weights[good])
        rows = rows[~good]


def _summary_size(posterior: Posterior) -> int:
    """The shorter the series, the more a state's estimate depends on the parameters."""
    data = posterior.likelihood.data
    steps = data.steps * data.structure.series
    few = len(posterior.root) <= 2 or len(data.structure.initial) > 6  # or each is costly
    return (32 if few else 64) * (4 if steps <= 6 else 2 if steps <= 16 else 1)


def _weights(density: Objective, bulk: Climb, rows: Indices, nodes: Rule) -> Floats:
    return nodes.weights(at_offsets(density, bulk.point[rows], rows, bulk.basis[rows], nodes.nodes))


def _refit(bulk: Climb, rows: Indices, nodes: Rule, weights: Floats) -> None:
    bulk.point[rows] += np.einsum("nij,nj->ni", bulk.basis[rows], nodes.mean(weights))
    bulk.basis[rows] = bulk.basis[rows] @ nodes.root(weights)


def _adapt(density: Objective, bulk: Climb, rows: Indices, most_nodes: int) -> None:
    """Move each Gaussian to its posterior's mean and covariance, for as long as it fits badly."""
    size = bulk.point.shape[1]
    count = 12 * size
    for attempt in range(3):
        nodes = rule(size, count, attempt)
        weights = _weights(density, bulk, rows, nodes)
        _refit(bulk, rows, nodes, weights)
        rows = rows[nodes.fit(weights) < WELL_FITTED]
        count = min(2 * count, max(count, size * most_nodes))


def _modes(
    density: Objective, chart: Chart, bulk: Climb, alive: Indices, most_nodes: int
) -> tuple[Floats, Floats, Flags]:
    """Each mode (NaN if there is none), its error, and whether it is on a bound."""
    space, (count, size) = chart.space, bulk.point.shape
    widths = np.linalg.norm(bulk.basis, axis=2)
    spread = np.abs(chart.outward(bulk.point + widths) - chart.outward(bulk.point - widths)) / 2
    values, error = np.full((count, size), np.nan), np.full((count, size), np.inf)
    at_end = np.zeros((count, size), dtype=bool)

    def refine(frames: Frames, nodes: int, rounds: int) -> None:
        batch = max(1, 2**16 // max(nodes, size * size // 8))
        for start in range(0, len(frames.rows), batch):
            some = frames.take(slice(start, start + batch))
            peaks, place = climb(density, chart, some, nodes), (some.rows, some.columns)
            values[place], at_end[place] = peaks.mode, peaks.at_end
            error[place] = np.abs(peaks.halves[0] - peaks.halves[1]) / (2 * spread[place])
            again = (error[place] > GOOD) | (peaks.fit < WELL_FITTED)
            if rounds and again.any():
                refine(peaks.better.take(again), min(3 * nodes, most), rounds - 1)

    fewest = 8 if size <= 2 else min(8 * (size - 1), 32)
    most = max(fewest, most_nodes // 4 * 4)
    rows, columns = np.repeat(alive, size), np.tile(np.arange(size), len(alive))
    rounds = 2 if most_nodes >= fewest else 1
    refine(Frames.through(bulk.point, bulk.basis, rows, columns), fewest, rounds)
    bound = space.nearest_bound(values)
    on_bound = np.abs(values - bound) < np.where(at_end, 0.3, 0.01) * spread
    return np.where(on_bound, bound, np.where(at_end, np.nan, values)), error, on_bound
