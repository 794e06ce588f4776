"""Search for twins on a cheap likelihood, and believe only what an accurate one confirms."""

from dataclasses import dataclass

import numpy as np

from estimable.arrays import Flags, Floats
from estimable.diagnosis.divergence import Divergence
from estimable.diagnosis.evidence import ERRORS, Evidence, equal_under
from estimable.diagnosis.least_squares import match
from estimable.diagnosis.names import Named
from estimable.diagnosis.scenario import Scenario
from estimable.diagnosis.twins.one_step import OneStep
from estimable.diagnosis.twins.orbit import SAME, Orbit
from estimable.diagnosis.twins.search import search
from estimable.estimation.maxima import Twin

SEARCH_ERROR = 0.03  # of a term of the likelihood that is searched
POLISH = 8  # iterations; a twin needs two or three
BLUR = 1e-9  # in lengths; times and constants are rounded, so even an alias is not quite exact
FAINT = 1e-3  # of the weakest slope; a larger gap may be just a point along a sloppy valley
DIGITS = 9  # of a twin, counted in its parameter's length


@dataclass(frozen=True)
class Twins:
    points: Floats  # (n, p), in stretched coordinates, the nearest first
    values: Floats  # the same as written, and rounded
    folds: tuple[Twin, ...]  # in the coordinates that are not pivots
    ambiguous: Flags  # of the parameters and derived quantities
    rivals: Floats  # other minima of the divergence, as written, the lowest first
    tried: int


def find_twins(scenario: Scenario, evidence: Evidence) -> Twins:
    """Beside a ridge, a twin is a point that changes something which the ridge does not."""
    fine, named = evidence.divergence, Named(evidence)
    chart, free = fine.chart, ~evidence.walks.held
    points = rivals = np.empty((0, scenario.size))
    if scenario.is_dear:
        return Twins(points, points, (), np.zeros_like(named.lost), rivals, 0)
    model = OneStep(fine.data, chart, fine.reach)
    orbit = _orbit(named, fine.origin, model.lengths, free)
    tried = 0
    if orbit.places(fine.origin[None]).size:
        cheap = scenario.refined(SEARCH_ERROR)
        method, finer = (cheap.level, cheap.finer) if cheap else (scenario.methods.main, None)
        rough = scenario.divergence(method, finer, rough=True, steps=scenario.short_steps)
        points, rivals, tried = search(rough, model, orbit)
    if len(points):
        points = _confirmed(fine, orbit, orbit.nearest(points))
    if len(points):
        points = orbit.nearest(_checked(scenario, evidence, orbit, points))
    folds = orbit.folds(fine, points) if len(points) else points
    digits = DIGITS - np.floor(np.log10(model.lengths * np.abs(chart.slopes(points))))
    return Twins(
        points,
        np.vectorize(round, [float])(chart.outward(points).astype(object), digits.astype(int)),
        tuple(Twin(u[free], f[np.ix_(free, free)]) for u, f in zip(points, folds, strict=True)),
        named.changes(points, model.lengths, SAME / 10),
        chart.outward(rivals),
        tried,
    )


def _orbit(named: Named, origin: Floats, lengths: Floats, free: Flags) -> Orbit:
    size, units = len(origin), np.abs(named.gradients) @ lengths
    kept = ~named.lost & (units > 0)
    kept[:size] &= free
    kept[size:] &= named.lost[:size].any()

    def places(points: Floats) -> Floats:
        derived = (named.values(points) / units)[:, size:] if kept[size:].any() else points[:, :0]
        return np.hstack([points / lengths, derived])[:, kept[: size + derived.shape[1]]]

    return Orbit(origin, lengths, free, places)


def _confirmed(fine: Divergence, orbit: Orbit, points: Floats) -> Floats:
    """With the pivots of a ridge at the truth, where that is possible."""
    if not orbit.free.all():
        slid = match(fine, np.where(orbit.free, points, orbit.origin), orbit.free, 4 * POLISH)
        same = np.diagonal(orbit.distances(slid.points, points)) < 100 * SAME
        same &= fine.allows(slid.points) & equal_under(fine, slid.points)
        points = np.where(same[:, None], slid.points, points)
    found = match(fine, points, orbit.free, POLISH, orbit.lengths)
    tolerances = fine.tolerances(found.points)
    slopes = (np.nan_to_num(fine.slopes, posinf=0, neginf=0) * orbit.lengths)[:, orbit.free]
    sizes = np.linalg.svd(slopes, compute_uv=False)
    slack = min(BLUR * np.linalg.norm(sizes), FAINT * sizes.min(initial=np.inf))
    real = np.flatnonzero((found.gaps <= tolerances + slack) & fine.allows(found.points))
    real = real[orbit.distinct(found.points[real], points[:0])]
    return orbit.separated(fine, found.points[real], (tolerances + found.gaps)[real])


def _checked(scenario: Scenario, evidence: Evidence, orbit: Orbit, points: Floats) -> Floats:
    """Those that the most accurate likelihood at hand cannot tell from the truth either."""
    check, finest = evidence.check, scenario.refined(ERRORS[-1])
    if finest and finest.level is not evidence.divergence.likelihood.method:
        check = scenario.divergence(*finest[:2], steps=scenario.short_steps)
        points = match(check, points, orbit.free, POLISH // 2, orbit.lengths).points
    return points[equal_under(check, points)] if check else points
