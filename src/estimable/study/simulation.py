"""The K fits of every horizon: plan the tasks, run them, and collect the figures."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from estimable.arrays import Floats
from estimable.diagnosis.scenario import Scenario
from estimable.likelihood.data import Data
from estimable.model.simulate import noise_dimension
from estimable.points.design import design
from estimable.results.check import Arrays, Estimator, Horizon
from estimable.study.estimators import Simulation, run_estimator, surveyed
from estimable.study.representative import fit_representative
from estimable.study.statistics import joined, summarise
from estimable.study.work import Progress, run_all

# Above this error, in standard deviations of an estimate, MCMC replaces quadrature by default.
TOO_ROUGH = 0.15


@dataclass
class HorizonFits:
    simulation: Simulation
    horizon: Horizon
    ridge: Floats
    methods: dict[str, str] = field(default_factory=dict)  # for each estimator that runs
    skipped: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        simulation, settings = self.simulation, self.simulation.settings
        methods = Scenario(simulation.model.structure, simulation.steps).methods
        self.state_names = [state.name for state in methods.states]
        rough = settings.paper or simulation.setup.error > TOO_ROUGH
        sampled = settings.marginal == "mcmc" or (
            settings.marginal == "auto" and rough and bool(methods.density)
        )
        for name in settings.estimators:
            if name in self.skipped:
                continue
            if (name == "joint" and not methods.joint) or (
                name == "marginal" and sampled and not methods.density
            ):
                self.skipped[name] = methods.why_no_joint_density
            elif (
                name == "marginal"
                and self.horizon.verdict == "not observable"
                and not settings.paper
            ):
                self.skipped[name] = "a model that is not observable has no marginal mode"
            elif name == "marginal" and simulation.setup.fixed:
                self.skipped[name] = "the posterior of a threshold is a staircase, with no mode"
            else:
                self.methods[name] = (
                    ("mcmc" if sampled else "quadrature") if name == "marginal" else name
                )


def design_points(simulation: Simulation) -> Floats:
    settings, dimension = (
        simulation.settings,
        noise_dimension(simulation.model.structure, simulation.steps),
    )
    return design(dimension, settings.K, settings.design, paper=settings.paper, seed=settings.seed)


def fit_horizons(
    plans: Sequence[HorizonFits], executor: Executor | None, progress: Progress | None
) -> list[tuple[Horizon, Arrays]]:
    makers = [partial(design_points, plan.simulation) for plan in plans]
    designs = run_all(makers, "Designs", None, progress, threaded=len(plans) > 1)
    surveys = [partial(surveyed, plan.simulation, plan.horizon) for plan in plans]
    for plan, simulation in zip(
        plans, run_all(surveys, "Surveys", executor, progress, False), strict=True
    ):
        plan.simulation = simulation
    tasks: dict[tuple[int, str, int], Callable[[], Any]] = {}
    for index in reversed(range(len(plans))):  # the longest first, so that no core ends up idle
        plan, simulation = plans[index], plans[index].simulation
        chunks = split(simulation, designs[index])
        for name, method in reversed(plan.methods.items()):
            for part, points in enumerate(chunks):
                tasks[index, name, part] = partial(run_estimator, simulation, method, points)
        for part, points in enumerate(chunks):
            tasks[index, "data", part] = partial(_tables, simulation, points, plan.state_names)
        last = index == len(plans) - 1
        tasks[index, "representative", 0] = partial(
            fit_representative, simulation, plan.horizon, plan.ridge, last
        )
    # Neighbours in this order need different code, so that two cores compile side by side.
    order = sorted(tasks, key=lambda key: (-key[0], key[2]))
    threaded = not all(plan.simulation.is_small for plan in plans)
    done = run_all([tasks[key] for key in order], "Fits", executor, progress, threaded)
    results = dict(zip(order, done, strict=True))

    def take(index: int, name: str) -> list[Any]:
        return [results.pop(key) for key in order if key[:2] == (index, name)]

    return [_collect(plan, designs[i], partial(take, i)) for i, plan in enumerate(plans)]


def split(simulation: Simulation, points: Floats) -> list[Floats]:
    """Their sizes depend on the study alone, so that every executor gives the same figures."""
    method = Scenario(simulation.model.structure, simulation.steps).methods.by_name()[
        simulation.setup.method
    ]
    values = min(2**17, 10**8 // (method.cost + 1))  # bounded in memory, and in time
    steps = simulation.steps * simulation.model.structure.series
    size = np.clip(values // steps, 32, 4000 if simulation.is_small else 1000)
    return np.array_split(points, -(-len(points) // size))


def _tables(simulation: Simulation, points: Floats, states: list[str]) -> tuple[Floats, Floats]:
    data = Data.simulated(simulation.model.structure, points, simulation.steps)
    return data.table(simulation.model.structure.observed), data.table(states)


def _collect(
    plan: HorizonFits, points: Floats, take: Callable[[str], list[Any]]
) -> tuple[Horizon, Arrays]:
    data, states = (np.concatenate(part) for part in zip(*take("data"), strict=True))
    arrays, estimators = Arrays(data, states, points[:, :2].copy()), {}
    labels = {"joint": "Newton", "likelihood": plan.simulation.setup.label}
    for name in plan.simulation.settings.estimators:
        if name in plan.skipped:
            estimators[name] = Estimator(method="skipped", skipped=plan.skipped[name])
        else:
            label = labels.get(name, plan.methods[name])
            summary = summarise(plan.simulation, plan.horizon, label, joined(take(name)), states)
            estimators[name], arrays.estimates[name] = summary
    fields = {"estimators": estimators, **take("representative")[0]}
    return plan.horizon.model_copy(update=fields), arrays
