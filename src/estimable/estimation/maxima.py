"""The local maximum of each data set's posterior, and what to call it if there is none."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from estimable.arrays import Flags, Floats, Indices
from estimable.estimation.posterior import Posterior
from estimable.estimation.space import Folded, Space, Stretched
from estimable.numerics.newton import Climb, Objective, at_offsets, maximise
from estimable.results import outcomes

Z_95 = 1.959964  # standard deviations to either side of an estimate, for a 95% interval


def is_found(outcome: NDArray[np.object_]) -> Flags:
    return (outcome == outcomes.FOUND) | (outcome == outcomes.ON_BOUND)


@dataclass
class Maxima:
    values: Floats  # (n, free parameters); where the search ended, even if it failed
    log_density: Floats
    root: Floats  # (n, p, p): root @ root.T is the local covariance
    on_bound: Flags  # (n, p)
    outcome: NDArray[np.object_]

    @property
    def found(self) -> Flags:
        return is_found(self.outcome)

    def update(self, rows: Indices, other: Maxima, chosen: Flags) -> None:
        for name, array in vars(self).items():
            array[rows[chosen]] = getattr(other, name)[chosen]


@dataclass(frozen=True)
class Twin:
    """Other values that give the same data. Near them, `u` is the twin of the truth plus
    `fold @ (u - point)`, in stretched coordinates."""

    point: Floats
    fold: Floats


def find_maxima(
    posterior: Posterior, which: Indices, twins: Sequence[Twin] = (), tolerance: float = 1e-6
) -> Maxima:
    """Climb from the truth. A maximum nearer to a twin is folded back onto the truth's side."""
    space = posterior.space
    start = np.tile(space.truth, (len(which), 1))
    maxima = climb_from(posterior, posterior, which, start, tolerance)
    for twin in twins:
        _fold(posterior, which, maxima, twin)
    if space.structure.constraints:
        _constrain(posterior, which, maxima)
    return maxima


def climb_from(
    posterior: Posterior, density: Objective, which: Indices, start: Floats, tolerance: float = 1e-6
) -> Maxima:
    chart = Folded(posterior.space)

    def objective(u: Floats, rows: Indices) -> Floats:
        return density(chart.outward(u), which[rows])

    basis = chart.basis(posterior.root)
    # Poles are the rule for a joint density, and following each of them far is slow.
    collapse = 3e4 if posterior.likelihood.joint else 1e9
    climb = maximise(
        objective, chart.inward(start), basis, posterior.step, tolerance, collapse=collapse
    )
    values = chart.outward(climb.point)
    on_bound, rising = _probe_bounds(density, posterior.space, which, values, climb.value)
    with np.errstate(all="ignore"):
        distance = np.linalg.norm(np.linalg.solve(basis, (climb.point - chart.origin).T), axis=0)
        gaps = np.abs(values - posterior.space.nearest_bound(values))
        near_bound = (gaps < 0.1 * _room(posterior)).any(axis=1)
    peaked = _is_peaked(objective, climb)
    settled = climb.converged | climb.stalled
    cases = [
        (~np.isfinite(climb.value), outcomes.UNDEFINED),
        (rising, outcomes.UNBOUNDED),
        (settled & on_bound.any(axis=1) & (peaked | (distance < 1e3)), outcomes.ON_BOUND),
        # Just inside a bound, the mirror image of a peak hides its fall on that side.
        (peaked | (settled & near_bound & (distance < 1e3)), outcomes.FOUND),
        (climb.growth < -np.log(1e4), outcomes.UNBOUNDED),
        (settled | (climb.growth > np.log(100)) | (distance > 100), outcomes.NO_FINITE_MAXIMUM),
    ]
    outcome = np.full(len(which), outcomes.NOT_CONVERGED, dtype=object)
    for applies, name in reversed(cases):
        outcome[applies] = name
    root = chart.slopes(climb.point)[:, :, None] * climb.basis
    return Maxima(values, climb.value, root, on_bound, outcome)


def _room(posterior: Posterior) -> Floats:
    space = posterior.space
    distance = np.abs(space.truth - space.nearest_bound(space.truth))
    return np.minimum(distance, np.linalg.norm(posterior.root, axis=1))


def _is_peaked(objective: Objective, climb: Climb) -> Flags:
    """A slope that flattens towards infinity passes Newton's test too, but falls on one side only.
    A kink fails that test, and falls on both."""
    rows = np.flatnonzero(climb.converged | climb.stalled)
    size = climb.point.shape[1]
    peaked = np.zeros(len(climb.point), dtype=bool)
    peaked[rows] = True
    if size:
        offsets = 0.1 * np.vstack([np.eye(size), -np.eye(size)])
        around = at_offsets(objective, climb.point[rows], rows, climb.basis[rows], offsets)
        fall = climb.value[rows, None] - around
        fall = np.where(climb.converged[rows, None], np.nan_to_num(fall, nan=1.0), fall)
        peaked[rows] = (fall > 3e-4).all(axis=1)
    return peaked


def _probe_bounds(
    density: Objective, space: Space, which: Indices, values: Floats, heights: Floats
) -> tuple[Flags, Flags]:
    """Which parameters lose nothing by moving onto their bound, and which fits gain without end."""
    on_bound, rising = np.zeros(values.shape, dtype=bool), np.zeros(len(values), dtype=bool)
    with np.errstate(invalid="ignore"):
        bound = space.nearest_bound(values)
        nearness = np.abs((values - bound) / (space.truth - bound))
        rows, columns = np.nonzero(space.bounded & (nearness < 0.05))
        probes = values[rows]
        probes[np.arange(len(rows)), columns] += (1 - 1e-3) * (bound - values)[rows, columns]
        gain = density(probes, which[rows]) - heights[rows]
        # At the limit of precision the probe is the bound itself, where the model may be undefined.
        on_bound[rows, columns] = (gain > -1e-5) | (
            np.isnan(gain) & (nearness[rows, columns] < 1e-6)
        )
        rising[rows[gain > 0.5]] = True
    return on_bound, rising


def _fold(posterior: Posterior, which: Indices, maxima: Maxima, twin: Twin) -> None:
    chart = Stretched(posterior.space)

    def distance(values: Floats) -> Floats:
        return np.linalg.norm(
            np.linalg.solve(posterior.root, (values - chart.space.truth).T), axis=0
        )

    with np.errstate(all="ignore"):
        images = chart.outward(
            chart.origin + (chart.inward(maxima.values) - twin.point) @ twin.fold.T
        )
        rows = np.flatnonzero(maxima.found & (distance(images) < 0.999 * distance(maxima.values)))
    if len(rows):
        refit = climb_from(posterior, posterior, which[rows], images[rows])
        # A prior may prefer one twin, so only the likelihoods need agree.
        heights = [
            posterior.likelihood(posterior.space.complete(values), which[rows])
            for values in (refit.values, maxima.values[rows])
        ]
        same = (np.abs(heights[0] - heights[1]) < 1e-3) | (
            chart.space.structure.log_prior is not None
        )
        nearer = distance(refit.values) < distance(maxima.values[rows])
        maxima.update(rows, refit, refit.found & same & nearer)


def _constrain(posterior: Posterior, which: Indices, maxima: Maxima) -> None:
    """Refit, on the constraints that it broke, each search that ended outside them."""
    space = posterior.space
    scale = space.slack(space.truth)
    active = np.zeros((posterior.likelihood.data.count, len(scale)), dtype=bool)
    for _ in scale:
        broken = space.slack(maxima.values) < -0.01 * scale
        rows = np.flatnonzero(broken.any(axis=1))
        if not len(rows):
            return
        active[which] |= broken
        start = np.tile(space.truth, (len(rows), 1))
        for stiffness in (1e1, 1e3, 1e5):

            def penalised(values: Floats, sets: Indices, stiffness: float = stiffness) -> Floats:
                misses = np.where(active[sets], space.slack(values) / scale - 1e-3, 0)
                return posterior(values, sets) - stiffness * (misses**2).sum(axis=1)

            refit = climb_from(posterior, penalised, which[rows], start)
            start = np.where(refit.found[:, None], refit.values, start)
        refit.outcome[refit.found] = outcomes.ON_BOUND
        refit.log_density = posterior(refit.values, which[rows])
        maxima.update(rows, refit, np.ones(len(rows), dtype=bool))
