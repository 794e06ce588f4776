"""The twins of one truth: which points are new, what two twins compose to, and which are real."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from estimable.arrays import Flags, Floats
from estimable.diagnosis.divergence import Divergence
from estimable.numerics.levenberg import IsKnown

MOST_TWINS = 24  # a phase has infinitely many, and four like terms have 23
SAME = 1e-4  # in lengths: points this close are one
CLOSE = 0.2  # twins this close count as two only if a hill lies between them
RETURNED = 0.01  # of a length, or of the way from a start that is nearer
HILL = 10.0  # times the numerical error


@dataclass(frozen=True)
class Orbit:
    """Points are in stretched coordinates. Their `places` are what counts of them, in lengths:
    beside a ridge, only the quantities that stay constant along it."""

    origin: Floats
    lengths: Floats
    free: Flags  # all but the pivots of a ridge
    places: Callable[[Floats], Floats]

    @property
    def whole(self) -> Orbit:
        """With every parameter counting, as it does in a start."""
        return replace(self, places=lambda points: points / self.lengths)

    def distances(self, points: Floats, others: Floats) -> Floats:
        """Shaped (points, others)."""
        differences = np.abs(self.places(points)[:, None] - self.places(others))
        return np.nan_to_num(differences, nan=0).max(axis=2, initial=0)

    def nearness(self, points: Floats, twins: Floats) -> Floats:
        """The distance to the truth, or to the nearest of these twins."""
        return self.distances(points, np.vstack([self.origin, twins])).min(axis=1)

    def returning(self, starts: Floats, twins: Floats) -> IsKnown:
        """Tells the descents that have come most of the way to the truth or to a known twin."""
        within = RETURNED * np.minimum(self.nearness(starts, twins), 1)
        return lambda points, lanes: self.nearness(points, twins) < within[lanes]

    def distinct(self, points: Floats, known: Floats, within: float = SAME) -> Flags:
        """The first of each cluster, unless it is the truth or known."""
        fresh = self.nearness(points, known) > within
        fresh &= np.isfinite(points).all(axis=1)
        places = self.places(points)
        for i in np.flatnonzero(fresh):
            if fresh[i]:
                fresh[i + 1 :] &= (np.abs(places[i + 1 :] - places[i]) > within).any(axis=1)
        return fresh

    def nearest(self, twins: Floats) -> Floats:
        """The nearest first. Of too many, one is kept for each quantity that any of them moves."""
        offsets = np.abs(self.places(twins) - self.places(self.origin[None]))
        order = np.argsort(np.round(np.linalg.norm(offsets, axis=1), 6), kind="stable")
        needed = np.isin(
            np.arange(len(order)), np.argmax(offsets[order] > SAME, axis=0) if len(order) else []
        )
        return twins[order][np.sort(np.argsort(~needed, kind="stable")[:MOST_TWINS])]

    def composed(self, divergence: Divergence, twins: Floats, generators: Floats) -> Floats:
        """The twins of twins, shaped (2, n, p): each generator's map is taken as linear, in
        stretched coordinates and as written. One of the two is exact for most symmetries."""
        chart, size = divergence.chart, len(self.origin)
        maps = _regressed(divergence.jacobian(generators)[1], divergence.slopes, self.lengths)
        stretched = generators[:, None] + (twins - self.origin) @ maps.mT
        maps = chart.slopes(generators)[..., None] * maps / chart.slopes(self.origin)
        moves = chart.outward(twins) - chart.space.truth
        written = chart.inward(chart.outward(generators)[:, None] + moves @ maps.mT)
        return np.array([stretched, written]).reshape(2, -1, size)

    def folds(self, divergence: Divergence, twins: Floats) -> Floats:
        """Linear maps from a step off each twin to the step off the truth with the same data."""
        slopes = divergence.jacobian(twins)[1] * self.free
        return _regressed(divergence.slopes * self.free, slopes, self.lengths)

    def separated(self, divergence: Divergence, twins: Floats, tolerances: Floats) -> Floats:
        """Beside a singular point the data agree to rounding too, but no hill lies in between."""
        points = np.vstack([self.origin, twins])
        suspects = np.tril(self.distances(points, points) < CLOSE, -1)
        suspects[1:, 0] = True
        later, earlier = np.nonzero(suspects)
        between = divergence.gaps(points[earlier] + 0.43 * (points[later] - points[earlier]))
        return np.delete(twins, later[between <= HILL * tolerances[later - 1]] - 1, axis=0)


def _regressed(slopes: Floats, others: Floats, lengths: Floats) -> Floats:
    """The matrices X with `slopes @ X = others`, by least squares."""
    slopes, others = (np.nan_to_num(s, posinf=0, neginf=0) * lengths for s in (slopes, others))
    return lengths[:, None] * (np.linalg.pinv(slopes, rtol=1e-11) @ others) / lengths
