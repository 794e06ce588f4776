"""The highest maximum of one real data set's posterior, from a first guess that may be far off."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from estimable.diagnosis.bench import Bench
from estimable.diagnosis.fitting import ACCURATE, Fitting
from estimable.inference.data import Data, Flags, Floats, Indices
from estimable.inference.maxima import Maxima, climb_from, find_maxima
from estimable.inference.method import Likelihood, Method
from estimable.inference.newton import maximise
from estimable.inference.posterior import Posterior
from estimable.inference.space import Space, Stretched
from estimable.model.simulate import noise_dimension

ONLY = np.zeros(1, dtype=int)
SAME_HEIGHT = 0.01  # maxima this close in log density count as one
_CANDIDATES = 96
_STARTS = 8
_INSIDE = 0.125  # the fall in log density over half a standard deviation


@dataclass(frozen=True)
class Problem:
    """Real data and a likelihood for them. The structure's values are the latest guess."""

    bench: Bench
    values: Floats  # (series, steps, observed)
    fitting: Fitting

    def guess(self) -> Data:
        """A calm simulated path, for solvers to start from. One without any noise may be a saddle."""
        structure, steps = self.bench.structure, self.bench.steps
        noise = np.random.default_rng(0).standard_normal((1, noise_dimension(structure, steps)))
        return Data.simulated(structure, 0.05 * noise, steps, self.bench.room)

    def posterior(self) -> Posterior:
        engine, data = self.bench.engine, Data.observed(self.guess(), self.values)
        method = engine.methods()[self.fitting.method]
        return self.fitting.posterior(engine, data, Likelihood.quickest(method, data).compiled)

    def at(self, values: Floats) -> "Problem":
        bench = self.bench.moved(values)
        bench.engine = self.bench.engine
        return replace(self, bench=bench)

    def using(self, **changes: object) -> "Problem":
        return replace(self, fitting=replace(self.fitting, **changes))  # type: ignore[arg-type]


def first_problem(bench: Bench, values: Floats) -> Problem:
    """With a grid filter where there is one, since it needs no guess of the states."""
    grids, space = bench.engine.grids(), Space(bench.structure)
    method = grids[1] if grids else bench.engine.main
    return Problem(bench, values, Fitting(method.name, np.diag(0.1 * _sizes(space))))


def _sizes(space: Space) -> Floats:
    """A rough unit for each parameter: its distance from a bound, or else from zero."""
    distance = np.abs(space.truth - np.where(space.bounded, space.nearest_bound(space.truth), 0))
    return np.where(distance > 0, distance, 1.0)


def allowed_density(posterior: Posterior, values: Floats) -> Floats:
    allowed, heights = posterior.space.allows(values), np.full(len(values), -np.inf)
    heights[allowed] = posterior(values[allowed], np.zeros(allowed.sum(), dtype=int))
    return np.where(np.isfinite(heights), heights, -np.inf)


def search(problem: Problem) -> tuple[Floats, Floats]:
    """Where each start ends, and how high; the best first. Empty if no start has a density."""
    posterior = problem.posterior()
    space, chart = posterior.space, Stretched(posterior.space)
    units = np.where(space.bounded, 1.0, _sizes(space))

    def density(values: Floats, _: Indices) -> Floats:
        return allowed_density(posterior, values)

    def stretched(u: Floats, rows: Indices) -> Floats:
        return density(chart.outward(u), rows)

    spreads = np.append(0, np.geomspace(0.3, 5, _CANDIDATES - 1))[:, None] * units
    candidates = chart.origin + spreads * np.random.default_rng(0).standard_normal(spreads.shape)
    heights = stretched(candidates, ONLY)
    order = np.append(0, 1 + np.argsort(-heights[1:]))
    starts = candidates[order[np.isfinite(heights[order])][:_STARTS]]
    if not len(starts):
        return starts, np.empty(0)
    # Logs cross orders of magnitude quickly, but can strand a search on the plateau near a bound.
    rough = maximise(stretched, starts, np.diag(0.1 * units), posterior.step, 1e-2, iterations=40)
    with np.errstate(all="ignore"):
        ends = np.where(
            space.allows(chart.outward(rough.point))[:, None],
            chart.outward(rough.point),
            space.truth,
        )
    # The first guess gets a climb of its own, which stays near it along any ridge.
    ends = np.vstack([space.truth, ends]) if np.isfinite(heights[0]) else ends
    fine = climb_from(posterior, density, np.zeros(len(ends), dtype=int), ends, 1e-4)
    tops = fine.log_density >= fine.log_density.max() - SAME_HEIGHT
    with np.errstate(all="ignore"):
        distance = np.linalg.norm((chart.inward(fine.values) - chart.origin) / units, axis=1)
    order = np.lexsort((np.where(tops, distance, -fine.log_density), ~tops))
    return fine.values[order], fine.log_density[order]


def just_inside(posterior: Posterior, values: Floats, interior: Floats) -> Floats:
    """`values`, moved towards `interior` and away from the bounds and constraints that they touch,
    by about half a standard deviation."""
    space = posterior.space
    values = np.clip(values, np.nextafter(space.lower, np.inf), np.nextafter(space.upper, -np.inf))
    shares = np.geomspace(1e-12, 1, 49)[:, None]

    def retreat(moving: Flags, target: Floats) -> Floats:
        path = values + shares * (target - values) * moving
        heights = allowed_density(posterior, path)
        near = np.flatnonzero(heights >= heights.max() - _INSIDE)
        return path[near[np.append(np.diff(near) > 1, True).argmax()]]

    if (space.slack(values) < 0.01 * space.slack(interior)).any():
        values = retreat(np.ones(len(values), dtype=bool), interior)
    for j in np.flatnonzero(space.bounded):
        moving, bound = np.arange(len(values)) == j, space.nearest_bound(values)[j]
        probe = np.where(moving, bound + 0.01 * (values[j] - bound), values)
        here, there = allowed_density(posterior, np.array([values, probe]))
        touches = there > here - SAME_HEIGHT or not space.allows(probe)
        if touches and abs(values[j] - bound) < abs(interior[j] - bound):
            values = retreat(moving, interior)
    return values


def polish(problem: Problem) -> Maxima:
    posterior = problem.posterior()
    return find_maxima(posterior, ONLY, tolerance=1e-8 if problem.bench.engine.is_exact else 1e-5)


def rescaled(problem: Problem, maxima: Maxima, interior: Floats) -> Problem:
    """Centred just inside this maximum, with its curvature as the scale of every later step."""
    posterior = problem.posterior()
    space, values = posterior.space, maxima.values[0]
    centre = just_inside(posterior, values, interior[space.free])
    # A parameter on its bound has no variance there; the way back inside stands in for it.
    floor = np.abs(centre - values) + 1e-12 * np.abs(centre)
    root = np.linalg.qr(np.hstack([maxima.root[0], np.diag(floor)]).T, mode="r").T
    moved = problem.at(space.complete(centre))
    return moved.using(root=root) if np.isfinite(root).all() else moved


def recentred(problem: Problem, values: Floats) -> Problem:
    moved = problem.at(just_inside(problem.posterior(), values, Space(problem.bench.structure).truth))
    return moved.using(root=np.diag(0.1 * _sizes(Space(moved.bench.structure))))


def refined(problem: Problem) -> Problem:
    """With the cheapest likelihood whose error on these data hardly moves an estimate."""
    engine, posterior = problem.bench.engine, problem.posterior()
    if engine.is_exact:
        return problem
    chart = Stretched(posterior.space)
    steps = 0.5 * chart.basis(posterior.root, widest=1.0).T
    theta = posterior.space.complete(chart.outward(chart.origin + np.vstack([steps, -steps])))

    def heights(method: Method) -> Floats:
        likelihood = Likelihood.quickest(method, posterior.likelihood.data)
        return likelihood(theta, np.zeros(len(theta), dtype=int))

    errors: dict[str, float] = {}
    for ladder, wanted in [(engine.grids()[1:5], 2e-3), ([engine.main, *engine.samplers()], ACCURATE)]:
        for method, (coarse, fine) in zip(ladder, pairwise(map(heights, ladder)), strict=False):
            with np.errstate(invalid="ignore"):
                errors[method.name] = float(np.nan_to_num(np.abs(coarse - fine), nan=np.inf).max())
            if errors[method.name] < wanted:
                return problem.using(method=method.name, error=errors[method.name])
    best = min(errors, key=errors.__getitem__)
    return problem.using(method=best, error=errors[best])
