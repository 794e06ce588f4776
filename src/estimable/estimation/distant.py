"""The highest regular maximum of each of many data sets, however far from the truth it lies.

The region that a data set could prefer is mapped once for the model, by a survey of the divergence
from the truth. Each data set is then scanned at its points, and the best of its peaks are climbed.
A model whose divergence is one bowl has no such region, and its fits cost nothing more.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from estimable.arrays import Flags, Floats, Indices
from estimable.estimation.maxima import SAME_HEIGHT, Maxima, Twin, find_maxima, fold, folded
from estimable.estimation.posterior import Posterior
from estimable.estimation.space import Stretched
from estimable.estimation.survey import DEEP, peaks, survey
from estimable.numerics.scoring import scores_along
from estimable.numerics.square_roots import triangular
from estimable.symbolic.tangents import Dual, as_dual

PILOTS, POOLED = 24, 6  # data sets that show where peaks occur, and those that give the divergence
DISTINCT = 0.02  # in log density, above its neighbour, for a pilot's peak to count
PLAUSIBLE = 12.0  # a pilot's peak so far below its best would win in one data set of many
FLATTEST = 1e-3  # the least curvature taken at a point, as a share of that at the truth
# Of each data set's peaks so many are measured, and then climbed, if within so much of its best.
MEASURED, CLIMBED = (8, 7.0), (3, 3.0)
DISTANT = 2.0  # standard deviations from the truth, beyond which another maximum is called distant


@dataclass(frozen=True)
class Region:
    """Points of a survey, each with the root of the covariance of the other parameters there."""

    axes: Indices  # a rival minimum has a negative number of its own
    values: Floats
    roots: Floats
    unresolved: Flags

    def take(self, chosen: Flags) -> Region:
        return Region(self.axes[chosen], self.values[chosen], self.roots[chosen], self.unresolved)


class Highest(NamedTuple):
    maxima: Maxima
    distant: Flags  # it is not the maximum next to the truth
    spike: Flags  # (n, p): the density also grows without limit as this parameter nears its bound


def map_region(pilots: Posterior, budget: float, twins: Sequence[Twin], rivals: Floats) -> Region:
    """The first POOLED of the pilots' data sets should be pairs of mirror images."""
    pilots = pilots.for_few_calls()
    divergence = replace(pilots, pooled=POOLED)
    seen, zeros = survey(divergence, budget, twins), np.zeros(len(rivals) + 1, dtype=int)
    top, *others = divergence(np.vstack([pilots.space.truth, rivals]), zeros)
    axes = np.append(seen.axes, -1 - np.arange(len(rivals)))
    values = np.vstack([seen.values, rivals])
    kept = np.append(seen.heights, others) > top - DEEP
    lines, counts = np.unique(axes[kept], return_counts=True)
    ours = (folded(pilots, values, twins) == values).all(axis=1)
    kept &= np.where(axes < 0, ours, np.isin(axes, lines[counts > 1]))
    axes, values = axes[kept], values[kept]
    region = Region(axes, values, _roots(pilots, axes, values), seen.unresolved)
    heights = scan(pilots, region, np.arange(PILOTS))[0]
    lesser = peaks(axes, heights, DISTINCT)
    lesser &= heights > heights.max(axis=1, initial=-np.inf, keepdims=True) - PLAUSIBLE
    held = np.flatnonzero(~pilots.root.any(axis=1))
    bumpy = [j for j in set(axes) if lesser[:, axes == j].sum(axis=1).max() > (j >= 0)]
    return region.take(np.isin(axes, [*bumpy, *held]))


def _roots(pilots: Posterior, axes: Indices, values: Floats) -> Floats:
    """From the outer products of the pilots' scores."""
    size, roots = pilots.root.shape[1], np.empty((len(values), *pilots.root.shape))
    pooled = replace(pilots, pooled=POOLED if pilots.likelihood.method.stepwise else PILOTS)
    batch = max(1, int(2e7 / (pooled.cost * (size + 1))))  # bounds the memory
    for start in range(0, len(values) * bool(size), batch):
        part = slice(start, start + batch)
        with np.errstate(all="ignore"):
            scores = scores_along(pooled.parts, values[part], 0 * axes[part], pilots.root)
        own = pilots.root[axes[part].clip(0)] * (axes[part] >= 0)[:, None]
        own *= 1e4 / np.maximum(np.linalg.norm(own, axis=1, keepdims=True), 1e-300)  # stays put
        floor = np.broadcast_to(np.sqrt(FLATTEST) * np.eye(size), (len(own), size, size))
        factor = triangular(np.sqrt(pooled.pooled) * scores, own[:, None], floor)
        roots[part] = pilots.root @ np.linalg.inv(factor)
    return roots


def scan(posterior: Posterior, region: Region, which: Indices) -> tuple[Floats, Floats]:
    """For each data set and point, the height that one step of scoring promises, and its end."""
    space, count = posterior.space, len(which)
    posterior = posterior.for_few_calls()
    heights = np.empty((len(region.axes), count))
    ends = np.empty((*heights.shape, len(space.truth)))
    batch = max(1, 128 // count)
    with np.errstate(all="ignore"):
        for start in range(0, len(heights), batch):
            values, roots = (
                region.values[start : start + batch],
                region.roots[start : start + batch],
            )
            # The point's own parameter stays, so its slope, often the dearest, is not needed.
            moving = np.linalg.norm(roots, axis=2) > 1e-3 * np.linalg.norm(posterior.root, axis=1)
            moving = moving.any(axis=0)
            directions = np.eye(len(moving))[:, moving]
            points = Dual.seeded(np.repeat(values, count, axis=0), directions)
            result = as_dual(posterior(points, np.tile(which, len(values))), moving.sum())
            slopes = np.nan_to_num(result.tangent.T).reshape(len(values), count, -1)
            pulls = slopes @ roots[:, moving]
            wanted = values[:, None] + pulls @ roots.mT
            # A step stops short of the bounds, and gains what is left of its parabola.
            low, high = (values + 0.95 * (bound - values) for bound in (space.lower, space.upper))
            end = np.clip(wanted, low[:, None], high[:, None])
            lost = (end - wanted) / np.maximum(np.linalg.norm(roots, axis=2), 1e-300)[:, None]
            gain = np.maximum((pulls**2).sum(axis=2) - (lost**2).sum(axis=2), 0) / 2
            heights[start : start + batch] = result.value.reshape(-1, count) + gain
            ends[start : start + batch] = np.where(
                space.allows(end)[..., None], end, values[:, None]
            )
    return np.fmax(heights, -np.inf).T, ends.swapaxes(0, 1)


def highest_maxima(
    posterior: Posterior, which: Indices, twins: Sequence[Twin], region: Region | None
) -> Highest:
    maxima = find_maxima(posterior, which, twins)
    distant, spike = np.zeros(len(which), dtype=bool), maxima.spike.copy()
    if region is None or not len(region.axes):
        return Highest(maxima, distant, spike)
    rows, starts = _promising(posterior, which, maxima, region)
    others = find_maxima(posterior, which[rows], start=starts)
    np.logical_or.at(spike, rows, others.spike)
    heights = np.where(others.found, others.log_density, -np.inf)
    order = np.lexsort((-heights, rows))
    best = order[np.unique(rows[order], return_index=True)[1]]
    nearest = np.where(maxima.found, maxima.log_density + SAME_HEIGHT, -np.inf)
    best = best[heights[best] > nearest[rows[best]]]
    winners, rows = others.take(best), rows[best]
    fold(posterior, which[rows], winners, twins)
    maxima.update(rows, winners)
    chart = Stretched(posterior.space)
    with np.errstate(all="ignore"):
        offsets = np.abs(chart.inward(winners.values) - chart.origin)
        sd = np.linalg.norm(chart.basis(posterior.root), axis=1)
    distant[rows] = ((offsets > DISTANT * sd) & (sd > 0)).any(axis=1)
    return Highest(maxima, distant, spike)


def _promising(
    posterior: Posterior, which: Indices, maxima: Maxima, region: Region
) -> tuple[Indices, Floats]:
    """Rows, and starts near peaks of theirs that may be higher than the maximum they have."""
    heights, ends = scan(posterior, region, which)
    axes, level = region.axes, np.where(maxima.found, maxima.log_density, -np.inf)[:, None]
    # The peak whose neighbours enclose a maximum is that maximum.
    stops, own = region.values[np.arange(len(axes)), axes.clip(0)], maxima.values[:, axes.clip(0)]
    joined = axes[1:] == axes[:-1]
    before = np.append(stops[0], np.where(joined, stops[:-1], stops[1:]))
    after = np.append(np.where(joined, stops[1:], stops[:-1]), stops[-1])
    known = ((own - before) * (own - after) < 0) & posterior.root.any(axis=1)[axes.clip(0)]
    heights = np.where(peaks(axes, heights) & ~(known & maxima.found[:, None]), heights, -np.inf)
    rows, columns = _best(heights, level, *MEASURED)
    heights[:] = -np.inf
    heights[rows, columns] = np.fmax(posterior(ends[rows, columns], which[rows]), -np.inf)
    rows, columns = _best(heights, np.maximum(level, heights.max(axis=1, keepdims=True)), *CLIMBED)
    return rows, ends[rows, columns]


def _best(heights: Floats, level: Floats, count: int, margin: float) -> tuple[Indices, Indices]:
    order = np.argsort(-heights, axis=1)[:, :count]
    top = np.take_along_axis(heights, order, axis=1)
    rows, ranks = np.nonzero(top > level - margin)
    return rows, order[rows, ranks]
