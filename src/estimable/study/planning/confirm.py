"""Confirm a size with design fits of the likelihood estimator."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from estimable.arrays import Floats
from estimable.diagnosis.scenario import Scenario
from estimable.report.reading import quantities
from estimable.results.check import Estimator, Horizon, Settings
from estimable.results.plan import PlanSettings, Target
from estimable.study.effort import BUDGET, COUNTS, work_of_fit
from estimable.study.estimators import Fits, Simulation, by_maximum, surveyed
from estimable.study.planning.search import Excess, smallest_meeting
from estimable.study.planning.sizes import Sizes
from estimable.study.simulation import design_points, split
from estimable.study.statistics import joined, summarise
from estimable.study.work import run_all

DESIGNS = 4  # independent ones at each size, whose scatter gives the error of an RMSE
# An RMSE must clear its target by its numerical error, so that a near miss never passes for a
# hit, but by no more than this share, so that a rough RMSE does not inflate the plan.
_MOST_MARGIN = 0.005
_BUDGET = 2e8  # operations for one evaluation of the likelihood on all data sets
_COUNTS = (800, 8000)
_MOST_MISSES = 10
_CHANCE = 3  # standard errors by which a rough RMSE may stray
MOST_FAILED = 0.01  # an RMSE leaves out the fits that fail, so with more of them it meets no target


class Confirmation:
    def __init__(self, sizes: Sizes, targets: Mapping[str, Target], settings: PlanSettings) -> None:
        self._sizes, self._targets, self._settings = sizes, targets, settings
        self.figures: dict[int, dict[str, Any]] = {}  # by size, the fitted fields of its `Trial`
        self._unruly: set[int] = set()  # the sizes at which some fits fail or land far away

    def search(self, start: int) -> int | None:
        def hopeless(seen: Mapping[int, Excess]) -> bool:
            # Distant maxima and failures keep an error high for long, and then it drops.
            far = max(seen) > 4 * max(start, self._sizes.settled) and max(seen) not in self._unruly
            return far or len(seen) >= _MOST_MISSES

        return smallest_meeting(self._measure, start, self._sizes.largest, hopeless)

    def ratios(self, size: int) -> dict[str, tuple[float, float]]:
        """Each RMSE and two of its standard errors, as multiples of the target."""
        figures, ratios = self.figures.get(size, {}), {}
        for name, target in self._targets.items():
            rmse = figures.get("rmse", {}).get(name, math.inf)
            error = figures.get("rmse_error", {}).get(name, 0.0)
            ratios[name] = (rmse / target.rmse, 2 * error / target.rmse)
        return ratios

    def last_clear_miss(self, below: int) -> int:
        misses = (
            size
            for size in self.figures
            if size < below and any(rmse - error > 1 for rmse, error in self.ratios(size).values())
        )
        return max(misses, default=0)

    def _measure(self, size: int) -> Excess:
        horizon = self._sizes.horizon(size)
        if horizon and all(quantities(horizon)[name].observable for name in self._targets):
            simulation = self._surveyed(size)
            designs = self._fit(simulation, size, self._settings.K or _affordable(simulation))
            if not self._settings.K and self._is_doubtful(horizon, self._pooled(designs)):
                designs = self._fit(simulation, size, _COUNTS[0])
            self.figures[size] = self._pooled(designs)
            if any(fits.distant or fits.found < count for count, fits in designs):
                self._unruly.add(size)
        excess = max(
            Excess(ratio + min(error, _MOST_MARGIN), error / ratio / 4 if ratio else 0)
            for ratio, error in self.ratios(size).values()
        )
        # The share of failures falls far faster than an error, hence the root.
        failures = Excess((self.failed(size) / MOST_FAILED) ** (1 / 8), 0.02)
        return max(excess, failures) if failures.ratio > 1 else excess

    def failed(self, size: int) -> float:
        """The share of the fits that found no estimate."""
        figures = self.figures.get(size)
        return 1 - figures["found"] / figures["K"] if figures else 0.0

    def _is_doubtful(self, horizon: Horizon, figures: Mapping[str, Any]) -> bool:
        """Whether so few fits overrule a Cramér-Rao bound, by so little, that chance could."""
        stray = _CHANCE / math.sqrt(2 * figures["K"])  # relative, for normal errors
        for name, rmse in figures["rmse"].items():
            wanted, bound = self._targets[name].rmse, quantities(horizon)[name].crlb_sd
            if bound and (rmse > wanted) != (bound > wanted) and abs(rmse / wanted - 1) < stray:
                return bool(figures["K"] < _COUNTS[0])
        return False

    def _surveyed(self, size: int) -> Simulation:
        diagnosis = self._sizes.diagnoses[size]
        assert diagnosis.setup
        simulation = Simulation(*self._sizes.study(size), Settings(), diagnosis.setup)
        task = partial(surveyed, simulation, diagnosis.horizon)
        return self._sizes.run([task], f"Survey at {self._sizes.label(size)}")[0].scanning

    def _fit(self, simulation: Simulation, size: int, total: int) -> list[tuple[int, Estimator]]:
        """The number of data sets and the estimator's figures, for each design."""
        diagnosis, settings, count = (
            self._sizes.diagnoses[size],
            self._settings,
            -(-total // DESIGNS),
        )
        seeds = range(DESIGNS * settings.seed, DESIGNS * (settings.seed + 1))
        jobs = [
            replace(simulation, settings=Settings(K=count, design=settings.design, seed=seed))
            for seed in seeds
        ]
        designs = run_all([partial(design_points, each) for each in jobs], "Designs")
        chunks = [split(simulation, points) for points in designs]
        tasks = [partial(_maxima, simulation, points) for parts in chunks for points in parts]
        results = iter(self._sizes.run(tasks, f"Fits at {self._sizes.label(size)}"))
        fits = (joined([next(results) for _ in parts]) for parts in chunks)
        method, no_states = simulation.setup.method, np.empty(0)
        return [
            (count, summarise(simulation, diagnosis.horizon, method, f, no_states)[0]) for f in fits
        ]

    def _pooled(self, designs: list[tuple[int, Estimator]]) -> dict[str, Any]:
        count, found = sum(n for n, _ in designs), sum(each.found for _, each in designs)
        figures: dict[str, Any] = {"K": count, "found": found, "rmse": {}, "rmse_error": {}}
        for name in self._targets:
            each = [(fits.parameters | fits.derived)[name] for _, fits in designs]
            rmses, errors = np.array([(s.rmse, s.rmse_error) for s in each], dtype=float).T
            if 2 * found > count and np.isfinite(rmses).all():
                figures["rmse"][name] = math.hypot(*rmses) / math.sqrt(DESIGNS)
                # So few designs can agree by chance, so none is trusted to beat random data sets
                # more than tenfold.
                scatter = max(rmses.std(ddof=1), np.nan_to_num(errors).mean() / 10)
                figures["rmse_error"][name] = scatter / math.sqrt(DESIGNS)
        return figures


def _affordable(simulation: Simulation) -> int:
    """More data sets where a fit is cheap. Never by the clock, so that a plan can be repeated."""
    work = work_of_fit(simulation, "likelihood") + 1
    if _COUNTS[0] * work > BUDGET / _MOST_MISSES:
        return max(int(BUDGET / _MOST_MISSES / work) // COUNTS[-1], 2) * COUNTS[-1]
    structure = simulation.model.structure
    method = Scenario(structure, simulation.steps).methods.by_name()[simulation.setup.method]
    cost = (
        (method.cost + 100) * simulation.steps * structure.series * len(structure.parameters) ** 2
    )
    return int(np.clip(round(_BUDGET / cost / _COUNTS[0]) * _COUNTS[0], *_COUNTS))


def _maxima(simulation: Simulation, points: Floats) -> Fits:
    methods, posterior = simulation.prepare(points)
    return by_maximum(simulation, replace(methods, states=()), posterior, np.arange(len(points)))
