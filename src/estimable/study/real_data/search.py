"""The highest maximum of one real data set's posterior, from a first guess that may be far off."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from estimable.arrays import Flags, Floats, Indices
from estimable.diagnosis.fit_setup import ACCURATE, FitSetup
from estimable.diagnosis.scenario import Scenario
from estimable.estimation.maxima import Maxima, climb_from, find_maxima
from estimable.estimation.posterior import Posterior
from estimable.estimation.space import Space, Stretched
from estimable.likelihood.data import ONLY, Data
from estimable.likelihood.method import Likelihood, Method
from estimable.model.simulate import noise_dimension
from estimable.numerics.newton import Climb, maximise
from estimable.numerics.refine import refine
from estimable.results.outcomes import UNBOUNDED
from estimable.symbolic.expression import Expr

SAME_HEIGHT = 0.01  # maxima this close in log density count as one
_CANDIDATES = 96
_STARTS = 8
_RESTARTS = 8
_INSIDE = 0.125  # the fall in log density over half a standard deviation


@dataclass(frozen=True)
class Problem:
    """Real data and a likelihood for them. The structure's values are the latest guess."""

    scenario: Scenario
    values: Floats  # (series, steps, observed)
    setup: FitSetup

    def guess(self) -> Data:
        """A calm simulated path for solvers to start from. One with no noise may be a saddle."""
        structure, steps = self.scenario.structure, self.scenario.steps
        noise = np.random.default_rng(0).standard_normal((1, noise_dimension(structure, steps)))
        return Data.simulated(structure, 0.05 * noise, steps, self.scenario.room)

    def posterior(self) -> Posterior:
        methods, data = self.scenario.methods, Data.observed(self.guess(), self.values)
        method = methods.by_name()[self.setup.method]
        return self.setup.posterior(methods, data, Likelihood.quickest(method, data).compiled)

    def at(self, values: Floats) -> Problem:
        return self._on(self.scenario.moved(values))

    def deriving(self, more: Mapping[str, Expr]) -> Problem:
        structure = self.scenario.structure
        structure = replace(structure, derived={**structure.derived, **more})
        return self._on(Scenario(structure, self.scenario.steps))

    def _on(self, scenario: Scenario) -> Problem:
        scenario.methods = self.scenario.methods  # the equations are the same
        return replace(self, scenario=scenario)

    def using(self, **changes: object) -> Problem:
        return replace(self, setup=replace(self.setup, **changes))  # type: ignore[arg-type]


def first_problem(scenario: Scenario, values: Floats) -> Problem:
    """With a grid filter where there is one, since it needs no guess of the states."""
    space, decisive = Space(scenario.structure), scenario.refined(0.03)
    method = decisive.level if decisive else scenario.methods.main
    return Problem(scenario, values, FitSetup(method.name, np.diag(0.1 * _sizes(space))))


def _sizes(space: Space) -> Floats:
    """A rough unit for each parameter: its distance from a bound, or else from zero."""
    distance = np.abs(space.truth - np.where(space.bounded, space.nearest_bound(space.truth), 0))
    return np.where(distance > 0, distance, 1.0)


def allowed_density(posterior: Posterior, values: Floats) -> Floats:
    allowed, heights = posterior.space.allows(values), np.full(len(values), -np.inf)
    heights[allowed] = posterior(values[allowed], np.zeros(allowed.sum(), dtype=int))
    return np.where(np.isfinite(heights), heights, -np.inf)


def search(problem: Problem) -> Maxima | None:
    """Where each start ends, the best first. None if no start has a density."""
    posterior = problem.posterior()
    space, chart = posterior.space, Stretched(posterior.space)
    units = np.where(space.bounded, 1.0, _sizes(space))

    def density(values: Floats, _: Indices) -> Floats:
        return allowed_density(posterior, values)

    spreads = np.append(0, np.geomspace(0.3, 5, _CANDIDATES - 1))[:, None] * units
    candidates = chart.origin + spreads * np.random.default_rng(0).standard_normal(spreads.shape)
    heights = allowed_density(posterior, chart.outward(candidates))
    order = np.append(0, 1 + np.argsort(-heights[1:]))
    chosen = order[np.isfinite(heights[order])][:_STARTS]
    if not len(chosen):
        return None
    rough = _approach(posterior, candidates[chosen], heights[chosen], np.diag(0.1 * units))
    ends, best = chart.outward(rough.point), rough.value.argmax()
    if rough.converged[best] and (open_ended := ~space.bounded).any():
        root = posterior.root.copy()  # keep what was learnt of collinear coefficients
        root[np.ix_(open_ended, open_ended)] = _square(rough.basis[best, open_ended])
        posterior = replace(posterior, root=root)
    # The first guess gets a climb of its own, which stays near it along any ridge.
    ends = np.vstack([space.truth, ends]) if np.isfinite(heights[0]) else ends
    fine = climb_from(posterior, density, np.zeros(len(ends), dtype=int), ends, 1e-4)
    # A density that grows without limit, as a mixture's does, is no rival to a true maximum.
    heights = np.where((fine.outcome == UNBOUNDED) & fine.found.any(), -np.inf, fine.log_density)
    tops = heights >= heights.max() - SAME_HEIGHT
    with np.errstate(all="ignore"):
        distance = np.linalg.norm((chart.inward(fine.values) - chart.origin) / units, axis=1)
    order = np.lexsort((np.where(tops, distance, -heights), ~tops))
    return Maxima(**{name: array[order] for name, array in vars(fine).items()})


def _approach(posterior: Posterior, starts: Floats, heights: Floats, basis: Floats) -> Climb:
    """Climb in logs, which cross orders of magnitude quickly but can strand a search near a bound.

    Far from the data, rounding would swamp the differences, so the density is first scaled down.
    """
    chart, count = Stretched(posterior.space), len(starts)
    flags = np.zeros((2, count), dtype=bool)
    climb = Climb(starts, heights, np.tile(basis, (count, 1, 1)), np.zeros(count), *flags)
    active = np.arange(count)
    for _ in range(_RESTARTS):
        scale = np.maximum(np.abs(climb.value[active]) / 1e3, 1)

        def scaled(u: Floats, rows: Indices, scale: Floats = scale) -> Floats:
            return allowed_density(posterior, chart.outward(u)) / scale[rows]

        new = maximise(scaled, climb.point[active], climb.basis[active], posterior.step, 1e-2, 25)
        gain = new.value * scale - climb.value[active]
        new.value *= scale
        for name, array in vars(climb).items():
            array[active] = getattr(new, name)
        unfinished = (gain > 1) & ((scale > 1) | ~new.converged)
        # Once a start has settled, one that would need many more such gains is not worth them.
        unfinished &= (new.value + 10 * gain > climb.value.max()) | ~climb.converged.any()
        if not len(active := active[unfinished]):
            break
    return climb


def _square(root: Floats) -> Floats:
    """A square root of the same covariance, with as many columns as rows."""
    return np.asarray(np.linalg.qr(root.T, mode="r")).T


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
    return find_maxima(
        posterior, ONLY, tolerance=1e-8 if problem.scenario.methods.is_exact else 1e-5
    )


def rescaled(problem: Problem, maxima: Maxima, interior: Floats) -> Problem:
    """Centred just inside the first maximum, whose curvature scales every later step."""
    posterior = problem.posterior()
    space, values = posterior.space, maxima.values[0]
    centre = just_inside(posterior, values, interior[space.free])
    moved = problem.at(space.complete(centre))
    if not maxima.found[0]:
        return moved.using(root=np.diag(0.1 * _sizes(Space(moved.scenario.structure, space.fixed))))
    # A parameter on its bound has no variance there; the way back inside stands in for it.
    floor = np.abs(centre - values) + 1e-15 * np.abs(centre)
    return moved.using(root=_square(np.hstack([maxima.root[0], np.diag(floor)])))


def refined(problem: Problem, error: float = 2e-3) -> Problem:
    """With the cheapest likelihood whose error on these data hardly moves an estimate."""
    methods, posterior = problem.scenario.methods, problem.posterior()
    if methods.is_exact:
        return problem
    chart = Stretched(posterior.space)
    steps = 0.5 * chart.basis(posterior.root).T
    theta = posterior.space.complete(chart.outward(chart.origin + np.vstack([steps, -steps])))

    def heights(method: Method) -> Floats:
        likelihood = Likelihood.quickest(method, posterior.likelihood.data)
        return likelihood(theta, np.zeros(len(theta), dtype=int))

    ladder = [method for method in methods.ladder if method.decisive]
    wanted = 2e-3 if ladder else ACCURATE
    found = refine(ladder or methods.ladder, heights, wanted, lambda gaps: np.abs(gaps).max())
    return problem.using(method=found.level.name, error=found.error)
