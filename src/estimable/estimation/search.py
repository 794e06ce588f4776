"""The highest maximum of one real data set's posterior, from a first guess that may be far off.

Scattered starts climb by their scores. From the best end, a survey along every parameter looks for
higher ground, and this is repeated from wherever it finds some.
"""

from dataclasses import dataclass, replace

import numpy as np

from estimable.arrays import Flags, Floats, Indices
from estimable.estimation.climbing import BARRIERS, Hill, climb
from estimable.estimation.intervals import FURTHEST
from estimable.estimation.maxima import SAME_HEIGHT, Maxima, find_maxima
from estimable.estimation.posterior import Posterior
from estimable.estimation.space import Stretched
from estimable.estimation.survey import peaks, survey
from estimable.numerics.scoring import ascend
from estimable.results import outcomes

CANDIDATES = 128
STARTS = (4, 12)  # the fewest and the most, of the best candidates
BUDGET = 4e9  # the most operations for a survey, a few seconds; the starts get a quarter
ROUNDS = 80  # of scoring
LONGEST_STEP = 2.5  # in logs or logits
TETHER = 0.25  # leaves a maximum on a bound or at infinity about half a standard deviation inside
SURVEYS = 3
POLISHED = 6  # the most ends, or peaks of one survey, that are climbed to the top
WITHIN_REACH = 6.0  # a rough end so far below the best may still beat it, or widen an interval
TOLERANCE = 1e-8


@dataclass(frozen=True)
class Search:
    posterior: Posterior  # around the best maximum, but inside all bounds, and scaled to it
    guess: Floats
    ends: Maxima  # the best first
    visited: Floats  # other parameter values at which the density is high
    heights: Floats  # at which the starts ended
    unresolved: Flags  # for each parameter: too many peaks to visit them all

    @property
    def best(self) -> Maxima:
        return self.ends.take(np.zeros(1, dtype=int))

    def repeated(self, posterior: Posterior) -> Search:
        """The best end climbs again: on a more accurate likelihood, or with parameters held."""
        end = find_maxima(posterior, _zeros(1), tolerance=TOLERANCE)
        others = self.ends.take(np.arange(1, len(self.ends.values)))
        # Their heights stay comparable with the best one's.
        others.log_density += end.log_density - self.ends.log_density[0]
        return replace(self, posterior=posterior, ends=end + others)


def search(posterior: Posterior) -> Search | None:
    """The space's own values are the first guess. None if no candidate has a density."""
    guess, chart = posterior.space.truth, Stretched(posterior.space)
    if not len(starts := _starts(posterior.rough, chart)):
        return None
    hill = (
        Hill(posterior.rough, chart, _zeros(len(starts)))
        .tethered(guess, TETHER)
        .fenced(BARRIERS[0])
    )
    metric, longest = (
        np.diag(chart.units(guess)),
        np.where(chart.space.bounded, LONGEST_STEP, np.inf),
    )
    rough = ascend(hill, starts, metric, 1e-3, ROUNDS, hill.parts, longest, rivals=True)
    order = np.argsort(-rough.value)
    points, best = chart.outward(rough.point[order]), order[0]
    root = _no_wider(rough.basis[best], 3 * metric) * chart.slopes(rough.point[best])[:, None]
    posterior = posterior.around(points[0], root)
    distinct = np.diff(rough.value[order], prepend=np.inf) < -30 * SAME_HEIGHT
    ends = _polished(
        posterior, points[distinct], rough.value[order][distinct], rough.value[best], guess
    )
    ends, visited = _ranked(ends, chart, guess), [points]
    for _ in range(SURVEYS):
        top, posterior = ends.log_density[0], _centred(posterior, ends, guess)
        seen = survey(posterior.rough, BUDGET, guess=guess)
        visited.append(seen.values[seen.heights > top - WITHIN_REACH])
        new = peaks(seen.axes, seen.heights, SAME_HEIGHT) & (
            ~seen.is_central | (seen.heights > top)
        )
        more = _polished(posterior, seen.values[new], seen.heights[new], top, guess)
        leader, ends = ends.values[0], _ranked(ends + more, chart, guess)
        if ends.log_density[0] < top + 10 * SAME_HEIGHT:
            break
    if (ends.values[0] != leader).any():
        posterior = _centred(posterior, ends, guess)
    return Search(posterior, guess, ends, np.vstack(visited), rough.value, seen.unresolved)


def _zeros(count: int) -> Indices:
    return np.zeros(count, dtype=np.intp)


def _starts(posterior: Posterior, chart: Stretched) -> Floats:
    """The guess, and the best of points scattered around it, from near to far."""
    space, size = chart.space, len(chart.origin)
    spreads = np.append(0, np.geomspace(0.3, 5, CANDIDATES - 1))[:, None] * chart.units(space.truth)
    if space.structure.continuous:  # an ODE is slow to solve at absurd rates
        spreads /= 2
    candidates = chart.origin + spreads * np.random.default_rng(0).standard_normal(spreads.shape)
    heights = np.full(CANDIDATES, -np.inf)
    allowed = space.allows(values := chart.outward(candidates))
    heights[allowed] = posterior(values[allowed], _zeros(int(allowed.sum())))
    order = np.append(0, 1 + np.argsort(-heights[1:]))
    count = np.clip(BUDGET / 4 / (posterior.cost * (3 * size + 10) * ROUNDS), *STARTS)
    return candidates[order[np.isfinite(heights[order])][: int(count)]]


def _no_wider(root: Floats, limit: Floats) -> Floats:
    """The root of a covariance whose precision is the sum of those of two roots."""
    axes, widths, _ = np.linalg.svd(np.linalg.solve(limit, root))
    return limit @ (axes * (widths / np.hypot(1, widths)))


def _polished(
    posterior: Posterior, points: Floats, heights: Floats, top: float, guess: Floats
) -> Maxima:
    """The highest points, and of those about as high the nearest to the guess, as of twins."""
    order = np.argsort(-heights)
    order = order[heights[order] > top - WITHIN_REACH]
    best = order[heights[order] > heights.max(initial=-np.inf) - WITHIN_REACH]
    nearest = best[np.argsort(_away(Stretched(posterior.space), points[best], guess))]
    start = points[np.union1d(order[:POLISHED], nearest[: POLISHED // 2])]
    return find_maxima(posterior, _zeros(len(start)), tolerance=TOLERANCE, start=start)


def _ranked(ends: Maxima, chart: Stretched, guess: Floats) -> Maxima:
    """The highest first, spikes apart. Of equals, a regular one, and the nearest to the guess."""
    regular = ~np.isin(ends.outcome, [outcomes.UNBOUNDED, outcomes.UNDEFINED])
    heights = np.where(regular | ~regular.any(), np.fmax(ends.log_density, -np.inf), -np.inf)
    below = np.where(heights > heights.max() - SAME_HEIGHT, 0, heights.max() - heights)
    return ends.take(np.lexsort((_away(chart, ends.values, guess), ~ends.found, below)))


def _away(chart: Stretched, values: Floats, guess: Floats) -> Floats:
    offsets = (chart.inward(values) - chart.inward(guess)) / chart.units(guess)
    return np.linalg.norm(np.arcsinh(offsets), axis=1)


def _centred(posterior: Posterior, ends: Maxima, guess: Floats) -> Posterior:
    """Around the best end. Where that is no regular maximum well inside the bounds, around the one
    that a tether to the first guess makes of it."""
    space, values, root = posterior.space, ends.values[0], ends.root[0]
    room = space.room(values)
    if ends.outcome[0] == outcomes.FOUND and (room > 0.1 * np.linalg.norm(root, axis=1)).all():
        return posterior.around(values, root)
    chart = Stretched(space)
    with np.errstate(all="ignore"):
        # Far out on a plateau the tether is too weak to pull back, so start nearer in as well.
        end = np.nan_to_num(chart.inward(values) - chart.origin)
    reaches = np.array([0, 3, FURTHEST])[:, None] * chart.units(space.truth)
    reaches[-1, ~space.bounded] = np.inf
    starts = chart.origin + np.clip(end, -reaches, reaches)
    hill = Hill(posterior, chart, _zeros(len(starts))).tethered(guess, TETHER)
    inside = climb(hill, starts, chart.basis(posterior.root), BARRIERS[1] * 1.1, 30, curvature=True)
    with np.errstate(invalid="ignore"):
        best = np.fmax(inside.value, -np.inf).argmax()
    if not space.allows(centre := chart.outward(inside.point[best])) or inside.growth[best] < -20:
        return posterior
    root = _no_wider(
        inside.basis[best],
        np.diag(3 * chart.units(centre) + 3 * np.linalg.norm(chart.basis(posterior.root), axis=1)),
    )
    return posterior.around(centre, root * chart.slopes(inside.point[best])[:, None])
