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
FEW_STOPS = 40  # a survey needs more along a parameter only if it has many peaks
FADED = 2.5  # the growth of a parameter's sd, from which it counts as gone with the signal
APART = 2.1  # how far its copies lie apart: for a phase, in radians, so three fill the circle
MANY_SETS = 100  # so many share a point well enough that a call for each point pays
DISTANT = 2.0  # standard deviations from the truth, beyond which another maximum is called distant


@dataclass(frozen=True)
class Region:
    """Points of a survey, in lines along one parameter each."""

    lines: Indices
    axes: Indices  # -1 for a rival minimum, which is a line of its own
    values: Floats
    roots: Floats  # of the covariance of the other parameters at each point
    trust: Floats  # the share of a step of scoring that each parameter takes
    unresolved: Flags  # for each parameter

    def take(self, chosen: Flags | Indices) -> Region:
        fields = {name: array[chosen] for name, array in vars(self).items() if name != "unresolved"}
        return replace(self, **fields)

    @property
    def crowded(self) -> Region:
        """The longest line, if it has many peaks; else no point."""
        lines, counts = np.unique(self.lines, return_counts=True)
        return self.take(
            np.isin(self.lines, lines[np.argsort(-counts, kind="stable")[:1]])
            & (counts.max(initial=0) > FEW_STOPS)
        )


class Highest(NamedTuple):
    maxima: Maxima
    distant: Flags  # it is not the maximum next to the truth
    spike: Flags  # (n, p): the density also grows without limit as this parameter nears its bound


def map_region(pilots: Posterior, budget: float, twins: Sequence[Twin], rivals: Floats) -> Region:
    """The first POOLED of the pilots' data sets should be pairs of mirror images."""
    pilots = pilots.rough
    divergence, size = replace(pilots, pooled=POOLED), len(pilots.root)
    rivals = rivals[(folded(pilots, rivals, twins) == rivals).all(axis=1)]
    seen, zeros = survey(divergence, budget, twins), np.zeros(len(rivals) + 1, dtype=int)
    top, *others = divergence(np.vstack([pilots.space.truth, rivals]), zeros)
    lines = np.append(seen.axes, size + np.arange(len(rivals)))
    depths = top - np.append(seen.heights, others)
    kept = depths < DEEP
    kept &= (lines >= size) | (
        np.bincount(lines[kept], minlength=lines.max(initial=0) + 1)[lines] > 1
    )
    lines, values = lines[kept], np.vstack([seen.values, rivals])[kept]
    # Values alone rule out most lines, and spare the scores, which may need compiling.
    rows, sets = np.divmod(np.arange(len(lines) * PILOTS), PILOTS)
    bumpy = _is_bumpy(
        pilots, lines, pilots(values[rows], sets).reshape(-1, PILOTS).T, 2 * PLAUSIBLE
    )
    lines, values, depths = lines[bumpy], values[bumpy], depths[kept][bumpy]
    axes = np.where(lines < size, lines, -1)
    roots = _roots(pilots, axes, values)
    region = Region(lines, axes, values, roots, np.ones(values.shape), seen.unresolved)
    region = region.take(
        _is_bumpy(pilots, lines, scan(pilots, region, np.arange(PILOTS))[0], PLAUSIBLE)
    )
    if not len((line := region.crowded).lines):
        return region
    return _widened(pilots, region, line, float(np.median(depths[lines == line.lines[0]])))


def _is_bumpy(pilots: Posterior, lines: Indices, heights: Floats, reach: float) -> Flags:
    """The points of each line on which some pilot has a second peak. A rival minimum is one, and
    along a parameter that no climb moves, only a scan can find the first."""
    heights = np.fmax(heights, -np.inf)
    lesser = peaks(lines, heights, DISTINCT)
    lesser &= heights > heights.max(axis=1, initial=-np.inf, keepdims=True) - reach
    climbed = np.flatnonzero(pilots.root.any(axis=1))
    bumpy = [k for k in set(lines) if lesser[:, lines == k].sum(axis=1).max() > (k in climbed)]
    return np.isin(lines, bumpy)


def _widened(pilots: Posterior, region: Region, line: Region, depth: float) -> Region:
    """With copies of a line along which the signal is gone, at other values of a parameter that
    goes with it, such as a phase or a width. No slope leads to those where the amplitude is 0."""
    space, sd = pilots.space, np.linalg.norm(line.roots, axis=2)
    usual = sd[np.abs(line.values - space.truth)[:, line.axes[0]].argmin()]
    with np.errstate(all="ignore"):
        fading = np.nan_to_num(np.median(sd, axis=0) / usual, posinf=0)
    fading[line.axes[0]] = 0
    if fading[j := fading.argmax()] < FADED:
        return region
    region.trust[region.lines == line.lines[0], j] = np.minimum(usual[j] / sd[:, j], 1)
    places = space.truth[j] + APART * usual[j] * np.sqrt(2 * max(depth, 2)) * np.array(
        [1, -1, 2, -2]
    )
    places = places[(places > space.lower[j]) & (places < space.upper[j])][:2]
    own = np.flatnonzero(region.lines == line.lines[0])
    copies = np.append(
        np.zeros(len(region.lines), int), np.arange(1, len(places) + 1).repeat(len(own))
    )
    wide = region.take(np.append(np.arange(len(region.lines)), np.tile(own, len(places))))
    new = copies > 0
    wide.lines[new], wide.values[new, j] = region.lines.max() + copies[new], places[copies[new] - 1]
    wide.roots[new] = _roots(pilots, wide.axes[new], wide.values[new])
    return wide.take(space.allows(wide.values))


def _roots(pilots: Posterior, axes: Indices, values: Floats) -> Floats:
    """From the outer products of the pilots' scores."""
    size, roots = pilots.root.shape[1], np.empty((len(values), *pilots.root.shape))
    pooled = replace(pilots, pooled=PILOTS)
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
    batch = 1 if count >= MANY_SETS else 2048 // count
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
            result = as_dual(posterior(points, np.tile(which, len(values))), len(points.tangent))
            slopes = np.nan_to_num(result.tangent.T).reshape(len(values), count, -1)
            pulls = slopes @ roots[:, moving]
            wanted = values[:, None] + pulls @ roots.mT * region.trust[start : start + batch, None]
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
    joined = region.lines[1:] == region.lines[:-1]
    before = np.append(stops[0], np.where(joined, stops[:-1], stops[1:]))
    after = np.append(np.where(joined, stops[1:], stops[:-1]), stops[-1])
    known = ((own - before) * (own - after) < 0) & posterior.root.any(axis=1)[axes.clip(0)]
    heights = np.where(
        peaks(region.lines, heights) & ~(known & maxima.found[:, None]), heights, -np.inf
    )
    rows, columns = _best(heights, level, *MEASURED)
    heights[:] = -np.inf
    # The pilots give the curvature only roughly, so a step may overshoot.
    for share in (1, 0.4):
        tried = region.values[columns] + share * (ends[rows, columns] - region.values[columns])
        better = (found := posterior(tried, which[rows])) > heights[rows, columns]
        place = rows[better], columns[better]
        heights[place], ends[place] = found[better], tried[better]
    rows, columns = _best(heights, np.maximum(level, heights.max(axis=1, keepdims=True)), *CLIMBED)
    return rows, ends[rows, columns]


def _best(heights: Floats, level: Floats, count: int, margin: float) -> tuple[Indices, Indices]:
    order = np.argsort(-heights, axis=1)[:, :count]
    top = np.take_along_axis(heights, order, axis=1)
    rows, ranks = np.nonzero(top > level - margin)
    return rows, order[rows, ranks]
