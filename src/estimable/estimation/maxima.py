"""The local maximum of each data set's posterior, and what to call it if there is none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from estimable.arrays import Flags, Floats, Indices
from estimable.estimation.climbing import PROBE, Hill, climb
from estimable.estimation.posterior import Posterior
from estimable.estimation.space import Folded, Stretched
from estimable.numerics.newton import Climb, falls_around
from estimable.results import outcomes

Z_95 = 1.959964  # standard deviations to either side of an estimate, for a 95% interval
SAME_HEIGHT = 1e-3  # maxima this close in log density are equally good
ASTRAY = 100  # standard deviations; a climb that ends further away, on no peak, is running off
MOST_FOLDS = 20  # a phase may be many turns away
TOUCHING = 0.02  # standard deviations from a constraint, within which a barrier holds a maximum


def is_found(outcome: NDArray[np.object_]) -> Flags:
    return (outcome == outcomes.FOUND) | (outcome == outcomes.ON_BOUND)


@dataclass
class Maxima:
    values: Floats  # (n, free parameters); where the search ended, even if it failed
    log_density: Floats
    root: Floats  # (n, p, p): root @ root.T is the local covariance
    on_bound: Flags  # (n, p)
    outcome: NDArray[np.object_]
    spike: Flags  # (n, p): the density grows without limit as this parameter goes to its bound
    at_cliff: Flags  # (n,): next to values with no density, so that `root` is only a scale

    @property
    def found(self) -> Flags:
        return is_found(self.outcome)

    def take(self, rows: Indices | Flags) -> Maxima:
        return Maxima(**{name: array[rows] for name, array in vars(self).items()})

    def update(self, rows: Indices, other: Maxima) -> None:
        for name, array in vars(self).items():
            array[rows] = getattr(other, name)

    def __add__(self, other: Maxima) -> Maxima:
        return Maxima(**{n: np.concatenate([a, getattr(other, n)]) for n, a in vars(self).items()})


@dataclass(frozen=True)
class Twin:
    """Other values that give the same data. Near them, `u` is the twin of the truth plus
    `fold @ (u - point)`, in stretched coordinates."""

    point: Floats
    fold: Floats
    as_written: bool = False  # the same map, but linear in the values as written, as for an alias

    def image(self, chart: Stretched, values: Floats) -> Floats:
        if not self.as_written:
            return chart.outward(chart.origin + (chart.inward(values) - self.point) @ self.fold.T)
        steps = (values - chart.outward(self.point)) / chart.slopes(self.point)
        return chart.space.truth + steps @ self.fold.T * chart.slopes(chart.origin)


def find_maxima(
    posterior: Posterior,
    which: Indices,
    twins: Sequence[Twin] = (),
    tolerance: float = 1e-6,
    start: Floats | None = None,
) -> Maxima:
    """Climb from each start, by default the truth. A maximum that is nearer to a twin is folded
    back onto the truth's side."""
    space, chart = posterior.space, Folded(posterior.space)
    start = np.tile(space.truth, (len(which), 1)) if start is None else start
    hill, first = Hill(posterior, chart, which), chart.inward(start)
    basis = chart.basis(posterior.root)
    # The wide differences that a noisy likelihood needs cannot place a maximum more finely.
    ends = climb(hill, first, basis, max(tolerance, posterior.step**3), curvature=True)
    values = chart.outward(ends.point)
    with np.errstate(all="ignore"):
        on_bound, spike = _probe_bounds(posterior, which, values, ends.value)
        distance = np.linalg.norm((ends.point - first) @ whitening(basis).T, axis=1)
        usual = np.minimum(space.room(space.truth), np.linalg.norm(posterior.root, axis=1))
        near_bound = (space.room(values) < 0.1 * usual).any(axis=1)
        fenced = (space.slack(values) < TOUCHING * _slack_sd(posterior)).any(axis=1)
        peaked, at_cliff = _is_peaked(hill, ends, fenced)
    settled, near = ends.converged | ends.stalled, distance < 10 * ASTRAY
    by_ranking = ends.converged & ends.stalled
    cases = [
        (~np.isfinite(ends.value), outcomes.UNDEFINED),
        (spike.any(axis=1), outcomes.UNBOUNDED),
        (settled & (on_bound.any(axis=1) | fenced) & (peaked | near), outcomes.ON_BOUND),
        # Just inside a bound, the mirror image of a peak hides its fall on that side.
        (peaked | (settled & near_bound & near), outcomes.FOUND),
        (ends.growth < -np.log(1e4), outcomes.UNBOUNDED),
        (settled | (ends.growth > np.log(100)) | (distance > ASTRAY), outcomes.NO_FINITE_MAXIMUM),
    ]
    outcome = np.full(len(which), outcomes.NOT_CONVERGED, dtype=object)
    for applies, name in reversed(cases):
        outcome[applies] = name
    # A spike so narrow that the probe fell off it is named by what has collapsed.
    collapsed = space.room(values) < 1e-3 * space.room(space.truth)
    spike |= collapsed & (outcome == outcomes.UNBOUNDED)[:, None]
    root = np.zeros((*values.shape, values.shape[1]))
    root[..., : basis.shape[1]] = chart.slopes(ends.point)[:, :, None] * ends.basis
    maxima = Maxima(values, ends.value, root, on_bound, outcome, spike, at_cliff & by_ranking)
    fold(posterior, which, maxima, twins)
    return maxima


def whitening(root: Floats) -> Floats:
    """The matrix that turns a change of the parameters into standard deviations."""
    sizes = np.linalg.norm(root, axis=1)
    sizes[sizes == 0] = 1  # so that no choice of units makes a parameter look like rounding error
    return np.asarray(np.linalg.pinv(root / sizes[:, None], 1e-14) / sizes)


def _slack_sd(posterior: Posterior) -> Floats:
    space = posterior.space
    slopes = space.gradients(c.slack for c in space.structure.constraints)[:, space.free]
    return np.linalg.norm(slopes @ posterior.root, axis=1)


def _is_peaked(hill: Hill, ends: Climb, fenced: Flags) -> tuple[Flags, Flags]:
    """Where the density falls on all sides, and where it ends on one. A slope that flattens towards
    infinity passes Newton's test too, but falls on one side only."""
    peaked, at_cliff = np.zeros((2, len(fenced)), dtype=bool)
    rows = np.flatnonzero((ends.converged | ends.stalled) & ~fenced)
    falls = falls_around(hill, ends, rows, PROBE)
    at_cliff[rows] = ~np.isfinite(falls).all(axis=1)
    lower = (falls > 0.06 * PROBE**2 / 2) | (np.isnan(falls) & ends.converged[rows, None])
    # Beyond its last kink a density can be exactly level: a maximum, if not the only one.
    lower |= (falls == 0) & (ends.converged & ends.stalled)[rows, None]
    peaked[rows] = lower.all(axis=1)
    # A second peak may stand just where the probe went, as a close twin does.
    if len(rows := rows[~peaked[rows] & ends.converged[rows]]):
        falls = falls_around(hill, ends, rows, PROBE / 10) / ((PROBE / 10) ** 2 / 2)
        peaked[rows] = (np.abs(falls - 1) < 0.7).all(axis=1)
    return peaked, at_cliff


def _probe_bounds(
    posterior: Posterior, which: Indices, values: Floats, heights: Floats
) -> tuple[Flags, Flags]:
    """Which parameters lose nothing by moving onto their bound, and which gain without end."""
    space, (on_bound, spike) = posterior.space, np.zeros((2, *values.shape), dtype=bool)
    bound = space.nearest_bound(values)
    nearness = np.abs((values - bound) / (space.truth - bound))
    rows, columns = np.nonzero(space.bounded & posterior.root.any(axis=1) & (nearness < 0.05))
    probes = values[rows]
    probes[np.arange(len(rows)), columns] += (1 - 1e-3) * (bound - values)[rows, columns]
    gain = posterior(probes, which[rows]) - heights[rows]
    # At the limit of precision the probe is the bound itself, where the model may be undefined.
    on_bound[rows, columns] = (gain > -1e-5) | (np.isnan(gain) & (nearness[rows, columns] < 1e-6))
    spike[rows, columns] = gain > 0.5
    return on_bound, spike


def straightened(posterior: Posterior, twins: Sequence[Twin]) -> tuple[Twin, ...]:
    """Each with the coordinates in which its fold holds further out, judged on data set 0."""
    if not twins:
        return ()
    chart = Stretched(posterior.space)
    step = chart.basis(posterior.root).sum(axis=1)
    options = [replace(twin, as_written=flag) for twin in twins for flag in (False, True)]
    with np.errstate(all="ignore"):
        points = chart.outward(np.array([twin.point + step for twin in options]))
        images = np.array([twin.image(chart, p) for twin, p in zip(options, points, strict=True)])
        theta = posterior.space.complete(np.vstack([points, images]))
        heights = posterior.likelihood(theta, np.zeros(len(theta), dtype=int))
    misses = np.nan_to_num(np.abs(np.subtract(*heights.reshape(2, -1, 2))), nan=np.inf)
    return tuple(options[2 * i + best] for i, best in enumerate(misses.argmin(axis=1)))


def folded(posterior: Posterior, values: Floats, twins: Sequence[Twin]) -> Floats:
    """Each row, or the nearest to the truth of its images from beside the twins.

    Each parameter counts in its own standard deviations. With their correlations, a distant
    frequency would be paired with a phase many turns away.
    """
    chart, nearest = Stretched(posterior.space), values.copy()
    sd = np.linalg.norm(posterior.root, axis=1)

    def squares(values: Floats) -> Floats:
        return (((values - chart.space.truth) / np.where(sd > 0, sd, np.inf)) ** 2).sum(axis=1)

    with np.errstate(all="ignore"):
        rows, least = np.arange(len(values) * bool(twins)), squares(values)
        for _ in range(MOST_FOLDS):
            moved = np.zeros(len(rows), dtype=bool)
            for twin in twins if len(rows) else ():
                images = twin.image(chart, nearest[rows])
                nearer = (own := squares(images)) < least[rows] - SAME_HEIGHT
                nearer[nearer] = chart.space.allows(images[nearer])
                nearest[rows[nearer]], least[rows[nearer]] = images[nearer], own[nearer]
                moved |= nearer
            rows = rows[moved]
    return nearest


def distances(posterior: Posterior, values: Floats) -> Floats:
    """From the truth, in standard deviations."""
    return np.linalg.norm((values - posterior.space.truth) @ whitening(posterior.root).T, axis=-1)


def fold(posterior: Posterior, which: Indices, maxima: Maxima, twins: Sequence[Twin]) -> None:
    """Replace each maximum by its twin on the truth's side."""
    if not twins:
        return
    space, images = posterior.space, folded(posterior, maxima.values, twins)
    if not len(rows := np.flatnonzero(maxima.found & (images != maxima.values).any(axis=1))):
        return
    refit = find_maxima(posterior, which[rows], start=images[rows])
    # A prior may prefer one twin, so only the likelihoods need agree.
    new, old = (
        posterior.likelihood(space.complete(values), which[rows])
        for values in (refit.values, maxima.values[rows])
    )
    same = (new > old - SAME_HEIGHT) | (space.structure.log_prior is not None)
    sd = np.linalg.norm(posterior.root, axis=1) + 1e-300
    moved, left = (
        np.linalg.norm((refit.values - v[rows]) / sd, axis=1) for v in (images, maxima.values)
    )
    nearer = moved < left  # and did not climb back
    better = refit.found & same & nearer
    maxima.update(rows[better], refit.take(better))
