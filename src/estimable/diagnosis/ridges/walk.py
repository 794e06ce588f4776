"""Confirm flat directions by walking a finite distance along them.

A direction without slope may be a ridge, or only a singular point such as a^3 at 0. Ridges curve,
so each walk moves one pivot parameter and lets the others follow.
"""

from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np
from scipy.linalg import qr

from estimable.arrays import Flags, Floats, Indices
from estimable.diagnosis.divergence import Divergence, Unsure
from estimable.diagnosis.least_squares import match
from estimable.diagnosis.spectrum import Spectrum
from estimable.diagnosis.switches import on_steps, switches, thresholds
from estimable.numerics.levenberg import Descent

STOPS = np.array([1.0, -1.0, 0.45, -0.55])
LENGTHS = (1, 1 / 4, 1 / 16, 1 / 64)  # a ridge may end at a bound, or turn back
SHORTER = tuple(4.0**-k for k in range(4, 16))  # or at a switch, as between two calendar dates
BLURRED = 1e-4  # a tolerance above this is an approximation's error, not rounding
ABRUPT = 1e3  # times the numerical error: the gap one length beyond such an end
FAINT, TIE = 0.1, 1e-3  # shares of the largest effect, and of the largest move


@dataclass(frozen=True)
class Walks:
    """In stretched coordinates."""

    tangents: Floats  # (flat directions, p), confirmed
    pivots: list[int]  # one parameter for each; fixing them removes the ridge
    points: Floats  # (n, p): all give the truth's likelihood
    moving: Flags  # (p,)
    accuracy: float  # of the points, relative to a finite distance
    singular: Floats  # (directions, p): no slope, yet the likelihood changes along them
    thresholds: Flags  # (p,): no slope, since the likelihood is a staircase in them

    @property
    def held(self) -> Flags:
        """The parameters that no slope can move: the pivots and the thresholds."""
        return self.thresholds | np.isin(np.arange(len(self.moving)), self.pivots)


def walk(divergence: Divergence, spectrum: Spectrum) -> Walks:
    scale, size = divergence.scale, len(divergence.scale)
    pivots, tangents = flat_tangents(spectrum, scale)
    flat: list[int] = []
    singular, reached = [], [np.empty((0, size))]
    crossed = thresholds(divergence)
    plain, tolerance = _follow_all(divergence, tangents, pivots)
    for pivot, tangent in zip(pivots, tangents, strict=True):
        if crossed[pivot]:
            continue
        # Parameters of singular directions may have to follow, as b follows a in (a - b)^3.
        held = [*np.flatnonzero(crossed).tolist(), *flat, pivot]
        points = plain[pivot] if pivot in plain else _follow(divergence, tangent, pivot, pivots)
        if not len(points) and len(held) < len(pivots):
            # With no slope at the truth, they need a nudge to start.
            nudge = 0.7 * tangents[~np.isin(pivots, held)].sum(axis=0)
            points = _follow(divergence, tangent + nudge, pivot, held)
        if len(points):
            flat.append(pivot)
            reached.append(points)
            if pivot not in plain:
                tolerance = max(tolerance, divergence.tolerances(points).max())
        elif any(
            each.jumps and each.moved_by[pivot] for each in switches(divergence.data.structure)
        ):
            name = list(divergence.data.structure.parameters)[pivot]
            raise Unsure(f"the likelihood jumps as {name} moves, and is flat over no range of it")
        else:
            singular.append(tangent)
    points = np.vstack(reached)
    blur = tolerance * _sensitivity(spectrum, flat) / scale
    moved = np.abs((points - divergence.origin) / scale).max(axis=0, initial=0)
    moving = (moved > np.maximum(blur, 1e-7)) | np.isin(np.arange(size), flat)
    return Walks(
        tangents[np.isin(pivots, flat)],
        flat,
        points,
        moving,
        float(max(blur[moving].max(initial=0), 1e-10)),
        np.reshape(singular, (-1, size)),
        crossed,
    )


def flat_tangents(spectrum: Spectrum, scale: Floats) -> tuple[list[int], Floats]:
    """A pivot for each direction without slope, and a tangent that moves no other pivot."""
    candidates = spectrum.directions[:, spectrum.solid :] / scale[:, None]
    # Where parameters move alike, hold one that the data feel well. One that they hardly feel may
    # be estimated as zero, and holding it would send the others to infinity.
    effects = np.linalg.norm(spectrum.scores @ np.linalg.inv(spectrum.directions), axis=0) * scale
    pivots = _pivots(candidates, np.where(effects < FAINT * effects.max(), 1 - TIE, 1)).tolist()
    tangents = np.linalg.solve(candidates[pivots].T, candidates.T)
    return pivots, tangents * scale / np.abs(tangents).max(axis=1, keepdims=True)


def _pivots(basis: Floats, favour: Floats) -> Indices:
    orthonormal = np.linalg.qr(basis)[0] * favour[:, None]
    return (
        qr(orthonormal.T, pivoting=True, mode="r")[1][: basis.shape[1]]
        if basis.size
        else np.zeros(0, int)
    )


def _sensitivity(spectrum: Spectrum, pivots: list[int]) -> Floats:
    """How far each parameter can move, the pivots held, for a unit change in the rows."""
    root, flats = spectrum.whitened, spectrum.directions[:, spectrum.solid :]
    if pivots:
        root = root - flats @ np.linalg.lstsq(flats[pivots], root[pivots])[0]
    return np.linalg.norm(root, axis=1)


def _follow_all(
    divergence: Divergence, tangents: Floats, pivots: list[int]
) -> tuple[dict[int, Floats], float]:
    """The points of each pivot whose longest walk plainly succeeds, and their largest tolerance.

    Most do, and a solver takes little longer for all of them than for one.
    """
    if not pivots:
        return {}, 0.0
    points = divergence.origin + np.vstack([STOPS[:, None] * tangent for tangent in tangents])
    gaps, free = divergence.gaps(points), ~np.isin(np.arange(points.shape[1]), pivots)
    off = gaps > 2 * divergence.noise  # a straight ridge needs no slopes to correct it
    points[off], gaps[off], _ = match(divergence, points[off], free)
    tolerances = divergence.tolerances(points)
    same = divergence.allows(points) & (gaps <= tolerances)
    same, tolerances = same.reshape(len(pivots), -1), tolerances.reshape(len(pivots), -1)
    is_plain = same[:, :2].any(axis=1) & ~(same & (tolerances > BLURRED)).any(axis=1)
    points = points.reshape(*same.shape, -1)
    plain = {pivots[i]: points[i, same[i]] for i in np.flatnonzero(is_plain)}
    return plain, float(tolerances[same & is_plain[:, None]].max(initial=0))


def _follow(divergence: Divergence, tangent: Floats, pivot: int, held: list[int]) -> Floats:
    """Points on the ridge; none if the likelihood provably changes."""
    free = ~np.isin(np.arange(len(tangent)), held)
    moved = np.abs(tangent) > 1e-6 * divergence.scale
    is_stepped = (moved & on_steps(divergence.data.structure)).any()
    before = np.zeros(len(STOPS))
    for length in LENGTHS + SHORTER * bool(is_stepped):
        starts = divergence.origin + length * STOPS[:, None] * tangent
        found = match(divergence, starts, free)
        tolerance = divergence.tolerances(found.points)
        alone = divergence.origin + (starts - divergence.origin) * (np.arange(len(free)) == pivot)
        effect = divergence.gaps(alone)
        inside = divergence.allows(found.points)
        same = inside & (found.gaps <= tolerance)
        # Near enough to a singular point the data agree to rounding too, but not abruptly.
        if (same & ((length in LENGTHS) | (before > ABRUPT * tolerance)))[:2].any():
            _require_resolved(divergence, found, free, same, tolerance, effect)
            return found.points[same]
        before = found.gaps
        # The corrector removed nearly all of the change, so it was in the right valley.
        if not is_stepped and np.all(inside & found.converged & (found.gaps < 1e-4 * effect)):
            break
    if not np.any(found.converged & inside):
        raise Unsure("the walk along a direction without slope did not converge")
    return found.points[:0]


def _require_resolved(
    divergence: Divergence,
    found: Descent,
    free: Flags,
    same: Flags,
    tolerance: Floats,
    effect: Floats,
) -> None:
    """An approximate likelihood shows a ridge only if its error is far below the effect sought,
    and what gap remains shrinks under refinement."""
    blurred = same & (tolerance > BLURRED)
    if not blurred.any():
        return
    finer = Divergence(divergence.finer, divergence.finer)
    refined = match(finer, found.points[blurred], free, iterations=3).gaps
    shrinks = refined.sum() < 0.8 * found.gaps[blurred].sum() + 1e-4
    if not shrinks or np.median(refined / effect[blurred]) > 0.02:
        raise Unsure("the likelihood's numerical error could not be pushed below a weak effect")


def smallest_fixes(walks: Walks, scale: Floats, most: int = 12) -> list[list[int]]:
    """Sets of parameters, one for each flat direction, that leave no flat direction once fixed."""
    basis = np.linalg.qr((walks.tangents / scale).T)[0]
    threshold = max(1e-8, 10 * walks.accuracy)
    usable = np.flatnonzero(walks.moving & (np.linalg.norm(basis, axis=1) > threshold)).tolist()
    rows = basis / np.maximum(np.linalg.norm(basis, axis=1, keepdims=True), 1e-300)
    sets = islice(combinations(usable, len(walks.pivots)), 5000)
    good = (list(s) for s in sets if np.linalg.svd(rows[list(s)], compute_uv=False)[-1] > 1e-5)
    return list(islice(good, most)) or [sorted(walks.pivots)]
