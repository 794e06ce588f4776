"""Search for distant parameter values that give the same data as the truth."""

from dataclasses import dataclass

import numpy as np

from estimable.arrays import Flags, Floats
from estimable.diagnosis.divergence import Divergence
from estimable.diagnosis.least_squares import match
from estimable.diagnosis.twins import guesses
from estimable.estimation.maxima import Twin
from estimable.model.simulate import drawn_noise
from estimable.model.structure import Structure
from estimable.points.design import design
from estimable.symbolic.expression import ZERO, substitute, symbol

MOST_TWINS = 8  # a phase has infinitely many; the nearest are reported
SHARP = 2e-3  # noise is small where this share of a parameter's range already moves the rows
BUDGET = 4e9  # operations


@dataclass(frozen=True)
class Search:
    points: Floats  # (twins, p), in stretched coordinates, the nearest first
    tried: int


def find_twins(rough: Divergence, fine: Divergence) -> Search:
    """Search on the cheap divergence, and believe only what the fine one confirms."""
    data, size = rough.data, len(rough.origin)
    cost = (rough.likelihood.method.cost + 20) * data.steps * data.count * data.structure.series
    starts = int(np.clip(BUDGET / (cost * (size + 3) * 20), 16, 120))
    screened = int(np.clip(BUDGET / (4 * cost), 100, 4000))
    points, tried = _from(rough, rough.origin, starts, screened)
    twins = _confirmed(rough, fine, points, np.empty((0, size)))
    for twin in twins[:2]:  # the twin of a twin is one too
        points, more = _from(rough, twin, starts // 4, screened // 4)
        twins, tried = _confirmed(rough, fine, points, twins), tried + more
    return Search(twins, tried)


def _from(rough: Divergence, centre: Floats, starts: int, screened: int) -> tuple[Floats, int]:
    chart, space = rough.chart, rough.chart.space
    values = chart.outward(centre)
    families = [
        chart.inward(guesses.single_moves(space, values)),
        chart.inward(guesses.compound_moves(space, values, screened)),
        _scans(rough, centre, screened),
        centre + 6 * rough.scale * design(len(centre), starts, "sobol"),
    ]
    chosen = [_best_flips(rough, values)]
    for family, share in zip(families, (0.45, 0.2, 0.1, 0.25), strict=True):
        family = family[rough.allows(family)]
        gaps = _tamed_gaps(rough, family)
        chosen.append(
            family[np.argsort(gaps)[: min(int(share * starts) + 1, np.isfinite(gaps).sum())]]
        )
    # With little noise, any misfit is best explained by more noise, and the search stalls there.
    # So there the noise scales are held at first.
    quiet = np.any(rough.reach < SHARP * rough.scale)
    movers = _in_calm_path(space.structure) | ~quiet
    # A flip or swap is first held while the others follow; left free, it tends to undo itself.
    followers = np.abs(chosen[1] - centre) < 1e-9 * rough.scale
    chosen[1] = match(rough, chosen[1], followers & movers, 10, 0.05).points
    points, everything = np.vstack(chosen), np.ones(len(centre), dtype=bool)
    if 0 < movers.sum() < len(movers):
        points = match(rough, points, movers, 20, least_gain=0.05, avoid_truth=True).points
    found = match(rough, points, everything, 30, least_gain=0.03, avoid_truth=True)
    # Loose, since the cheap likelihood has an error of its own.
    close = found.points[found.gaps < 0.02 * np.sqrt(len(rough.base))]
    return close[np.argsort(rough.gaps(close))], sum(map(len, families))


def _in_calm_path(structure: Structure) -> Flags:
    """The parameters that still matter when every disturbance is zero."""
    noises = [*drawn_noise(structure), *structure.initial_noise]
    values = [*(equation.value for equation in structure.equations), *structure.initial.values()]
    calm = substitute(values, dict.fromkeys(noises, ZERO))
    return np.array([any(symbol(name) in v.symbols for v in calm) for name in structure.parameters])


def _tamed_gaps(rough: Divergence, points: Floats) -> Floats:
    parts = np.array_split(points, 1 + len(points) * len(rough.base) // 2**20)
    gaps = np.concatenate([np.linalg.norm(np.arcsinh(rough.changes(p)), axis=1) for p in parts])
    return np.nan_to_num(gaps, nan=np.inf, posinf=np.inf)


def _scans(rough: Divergence, centre: Floats, budget: int) -> Floats:
    """The dips, away from the centre, along each parameter alone."""
    size = len(centre)
    offsets = np.linspace(-16, 16, 2 * int(np.clip(budget // (4 * size), 6, 100)) + 1)
    lines = centre + np.diag(rough.scale)[:, None] * offsets[:, None]
    gaps = _tamed_gaps(rough, lines.reshape(-1, size)).reshape(size, -1)
    dips = (gaps[:, 1:-1] < gaps[:, :-2]) & (gaps[:, 1:-1] < gaps[:, 2:])
    return lines[:, 1:-1][dips & (np.abs(offsets[1:-1]) > 1e-9)]


def _best_flips(rough: Divergence, values: Floats) -> Floats:
    """Flip every sign, then undo flips one by one while that helps. This finds a large set of
    loadings that flip together, among too many subsets to try."""
    chart, space = rough.chart, rough.chart.space
    values = np.where((-values > space.lower) & (-values < space.upper), -values, values)
    for _ in values:
        options = np.vstack([values, guesses.sign_flips(space, values)])
        best = _tamed_gaps(rough, chart.inward(options)).argmin()
        if best == 0:
            break
        values = options[best]
    return chart.inward(values[None])


def _confirmed(rough: Divergence, fine: Divergence, points: Floats, known: Floats) -> Floats:
    def distance(a: Floats, b: Floats) -> Floats:
        return np.abs((a - b) / fine.scale).max(axis=-1)

    def distinct(points: Floats) -> Floats:
        kept = np.vstack([fine.origin, known])
        for point in points:
            if distance(kept, point).min() > 0.01:
                kept = np.vstack([kept, point])
        return kept[1 + len(known) :]

    points = distinct(points[rough.allows(points)])
    # Nearly all false candidates fail this cheap test.
    points = points[rough.gaps(points) < np.maximum(10 * rough.tolerances(points), 1e-3)]
    points = points[np.argsort(distance(points, fine.origin))[: 2 * MOST_TWINS]]
    found = match(fine, points, np.ones(len(fine.origin), dtype=bool), 12, least_gain=0.2)
    tolerance = fine.tolerances(found.points)
    # Beside a singular point the rows agree to rounding too, but there is no hill in between.
    between = fine.gaps(fine.origin + 0.43 * (found.points - fine.origin))
    real = (found.gaps <= tolerance) & (between > 10 * tolerance) & fine.allows(found.points)
    twins = np.vstack([known, distinct(found.points[real])])
    return twins[np.argsort(distance(twins, fine.origin), kind="stable")[:MOST_TWINS]]


def folding(divergence: Divergence, point: Floats) -> Twin:
    """The linear map from a step off the twin to the step off the truth with the same rows."""
    here, there = (
        np.nan_to_num(slopes) * divergence.reach
        for slopes in (divergence.slopes, divergence.jacobian(point[None])[1][0])
    )
    return Twin(
        point, divergence.reach[:, None] * np.linalg.lstsq(here, there)[0] / divergence.reach
    )
