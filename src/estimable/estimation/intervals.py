"""95% intervals for parameters and derived quantities, which never cross a bound.

A subject is the number of a free parameter or, counting on from those, of a derived quantity.
"""

import numpy as np

from estimable.arrays import Flags, Floats, Indices
from estimable.estimation.climbing import Hill
from estimable.estimation.maxima import Z_95
from estimable.estimation.posterior import Posterior
from estimable.estimation.profiles import measure, profile, slopes_of
from estimable.estimation.space import Folded, Space, Stretched

SIDES = np.array([-1.0, 1.0])
CUTOFF = Z_95**2 / 2
ROUNDS = 14
GROWTH = 4  # the most by which a round goes further than the last
CLOSE = 0.02  # in standard deviations: after such a miss, interpolating is exact enough
LEVEL = 2e-3  # a profile that falls by less over two such rounds never will
FURTHEST = 25  # in logs or logits, beyond which a parameter is on its bound but for rounding


def quantities(space: Space, values: Floats) -> Floats:
    """The free parameters, and then the derived quantities."""
    derived = space.evaluate(space.structure.derived.values(), space.complete(values))
    return np.concatenate([values, derived], axis=-1)


def standard_deviations(space: Space, values: Floats, root: Floats) -> Floats:
    """Of those quantities, for each of any number of fits."""
    slopes = space.gradients(space.structure.derived.values(), space.complete(values))
    return np.linalg.norm(np.concatenate([root, slopes[..., space.free] @ root], axis=-2), axis=-1)


def curvature_intervals(space: Space, values: Floats, sd: Floats) -> Floats:
    """(quantities, 2). Symmetric in the log or logit of a bounded parameter."""
    ends = quantities(space, values) + Z_95 * SIDES[:, None] * sd
    chart, size = Stretched(space), len(values)
    u = chart.inward(values)
    with np.errstate(all="ignore"):
        ends[:, :size] = chart.outward(u + Z_95 * SIDES[:, None] * sd[:size] / chart.slopes(u))
    return ends.T


def lopsidedness(posterior: Posterior, subjects: Indices) -> Floats:
    """How badly a parabola would describe each profile, judged along a straight line."""
    chart = Folded(posterior.space)
    basis, centre = chart.basis(posterior.root), np.tile(chart.origin, (len(subjects), 1))
    slopes = slopes_of(chart, centre, subjects, basis)
    with np.errstate(all="ignore"):
        steps = Z_95 * (slopes / np.linalg.norm(slopes, axis=1, keepdims=True)) @ basis.T
        values = chart.outward(chart.origin + np.vstack([0 * basis[:, 0], steps, -steps]))
        heights = posterior(values, np.zeros(len(values), dtype=int))
        misses = np.abs(heights[0] - heights[1:] - CUTOFF).reshape(2, -1).max(axis=0)
    return np.nan_to_num(misses, nan=np.inf)


def profile_intervals(
    posterior: Posterior, peak: float, subjects: Indices, known: Floats
) -> Floats:
    """(subjects, 2): the least and the greatest value whose profile lies within CUTOFF of the peak.

    An end is NaN or infinite where the data set no limit. Each search goes outwards from the most
    extreme of the `known` parameter values, so that it sees other maxima too.
    """
    space, chart, size = posterior.space, Folded(posterior.space), len(posterior.root)
    subject, side = np.repeat(subjects, 2), np.tile(SIDES, len(subjects))
    everyone, basis = np.arange(len(subject)), chart.basis(posterior.root)

    def place(u: Floats, rows: Indices) -> Floats:
        return side[rows] * measure(chart, u, subject[rows])

    def depth(heights: Floats) -> Floats:
        return np.sqrt(2 * np.maximum(peak - np.fmax(heights, -np.inf), 0))

    with np.errstate(all="ignore"):
        seeds = chart.inward(np.vstack([space.truth, known]))
        depths = depth(posterior(chart.outward(seeds), np.zeros(len(seeds), dtype=int)))
        places = np.array([place(np.tile(u, (len(subject), 1)), everyone) for u in seeds])
        usable = (depths[:, None] < Z_95) & np.isfinite(places)
        usable &= ~_at_bound(space, subject, -places)  # from which no log can return
        first = np.where(usable, places, -np.inf).argmax(axis=0)
        points, middle = seeds[first], places[0]
        sd = np.linalg.norm(slopes_of(chart, seeds[0 * first], subject, basis), axis=1)
        # A parameter that no climb moves has no sd, and a threshold's steps may be of any size.
        sd = np.where(sd > 0, sd, 0.01 * np.maximum(np.abs(middle), 1) * (subject < size))
        # From inside and from outside the interval, the closest pull, its depth and its place.
        start = places[first, everyone]
        inner = np.column_stack([start, depths[first], start])
        outer, pull = np.full(inner.shape, np.nan), start + sd * (Z_95 - depths[first] + 0.05)
        gains, moves = np.full((2, len(subject)), np.inf)
        active = everyone[(sd > 0) & ~_at_bound(space, subject, start)]
        for _ in range(ROUNDS):
            if not len(active):
                break
            hill, stride = Hill(posterior, chart, 0 * active), np.abs(pull - inner[:, 2])[active]
            give = np.where(subject[active] < size, 0.01, 0.1) * np.maximum(stride, sd[active] / 2)
            aims = subject[active], side[active] * pull[active], give
            found = profile(hill, points[active], basis, *aims, 1e-3, 30)
            reached = np.column_stack(
                [pull[active], depth(found.value), place(found.point, active)]
            )
            within = reached[:, 1] < Z_95
            ins, last = active[within], gains[active[within]]
            gains[ins], moves[ins] = np.abs(reached[within, 1:] - inner[ins, 1:]).T
            inner[ins], outer[active[~within]] = reached[within], reached[~within]
            points[ins] = found.point[within]
            done = np.abs(reached[:, 1] - Z_95) < CLOSE
            done |= np.abs(outer - inner)[active, 2] < CLOSE / 10 * sd[active]
            done[within] |= np.isnan(outer[ins, 0]) & (np.maximum(gains[ins], last) < LEVEL)
            done[within] |= _at_bound(space, subject[ins], inner[ins, 2])
            active = active[~done]
            share = np.clip(_share(inner, outer), 0.1, 0.9)
            factor = np.clip(
                (1.003 * Z_95 - depths[first]) / (inner[:, 1] - depths[first]), 1, GROWTH
            )
            factor[inner[:, 1] <= depths[first]] = GROWTH
            further = start + factor * (inner[:, 0] - start)
            pull = np.where(np.isnan(share), further, inner[:, 0] + share * (outer - inner)[:, 0])
        ends = inner[:, 2] + _share(inner, outer) * (outer - inner)[:, 2]
        short = np.isnan(ends) & (inner[:, 1] > Z_95 - CLOSE)
        ends[short] = (inner[:, 2] + (Z_95 - inner[:, 1]) * moves / gains)[short]
        # A profile that never falls so far ends at a wall, or else runs on to the subject's limit.
        stuck = inner[:, 0] - inner[:, 2] > (inner[:, 0] - start) / 2
        stuck &= ~_at_bound(space, subject, inner[:, 2])
        zero = (subject >= size) & (np.abs(inner[:, 2]) < CLOSE * sd)
        limits = np.where(stuck | (sd == 0), np.where(zero, 0, inner[:, 2]), np.inf)
        ends = (side * np.where(np.isnan(ends), limits, ends)).reshape(-1, 2)
        own = np.flatnonzero(subjects < size)
        table = np.zeros((2, size))
        table[:, subjects[own]] = ends[own].T
        ends[own] = np.sort(Stretched(space).outward(table)[:, subjects[own]].T)
    return ends + 0.0  # not -0


def _share(inner: Floats, outer: Floats) -> Floats:
    """How far from the inner to the outer point the profile meets the cutoff."""
    return (Z_95 - inner[:, 1]) / (outer[:, 1] - inner[:, 1])


def _at_bound(space: Space, subjects: Indices, places: Floats) -> Flags:
    return np.isin(subjects, np.flatnonzero(space.bounded)) & (places > FURTHEST)
