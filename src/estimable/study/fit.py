"""Estimates, intervals and smoothed states from real data, and the verdict at the fitted values."""

import time
from typing import Any

import numpy as np

from estimable.arrays import Floats
from estimable.diagnosis.scenario import Scenario
from estimable.likelihood.data import ONLY
from estimable.readers.model import Model
from estimable.readers.tables.observations import read_observations
from estimable.report.fit import FitReport
from estimable.results.fit import Fit, Panel, SmoothedState
from estimable.study.real_data.problem import Problem
from estimable.study.real_data.smoothing import fitted_values, smoothed_states
from estimable.study.real_data.solution import estimated, evaluated
from estimable.study.real_data.support import require_support
from estimable.study.settings import require_model, versions


def fit(model: Model, data: Any, *, series: str | None = None, evaluate: bool = False) -> FitReport:
    """Fit the model by maximum likelihood (times any priors). Its values are only a first guess.

    Args:
        data: The path of a CSV file, a pandas DataFrame or a dict of arrays: one row for each
            step, and a column for each observed variable. Empty cells and NaN are missing. A
            column with the name of an input replaces that input.
        series: The column that says which series each row belongs to. By default "series".
        evaluate: Search for nothing, and give the log likelihood and the states at the model's
            own values.
    """
    started = time.perf_counter()
    require_model(model)
    observations = read_observations(model, data, series)
    scenario = Scenario(observations.structure, observations.steps)
    problem = Problem.of(scenario, observations.values)
    require_support(observations, problem.guess)
    solution = (evaluated if evaluate else estimated)(observations, problem)
    problem, theta, horizon = solution.problem, solution.theta, solution.horizon
    likelihood = problem.posterior().likelihood
    log_likelihood = likelihood(theta[None], ONLY)[0]
    states = smoothed_states(problem.scenario.methods, likelihood, theta)
    fitted = fitted_values(likelihood, theta, states)

    def panel(values: Floats) -> Panel:
        return [
            own[rows >= 0].tolist() for own, rows in zip(values, observations.rows, strict=True)
        ]

    columns = zip(model.structure.observed, np.moveaxis(observations.values, -1, 0), strict=True)
    unknowns = solution.unknowns
    named = horizon.parameters | horizon.derived
    result = Fit(
        model=observations.model.to_dict(),
        versions=versions(),
        seconds={"total": time.perf_counter() - started},
        log_likelihood=log_likelihood,
        aic=2 * unknowns - 2 * log_likelihood,
        bic=np.log(np.isfinite(observations.values).sum()) * unknowns - 2 * log_likelihood,
        likelihood=problem.method.name,
        evaluated=evaluate,
        converged=solution.converged,
        verdict=horizon.verdict,
        parameters={name: solution.estimates[name] for name in horizon.parameters},
        derived={name: solution.estimates[name] for name in horizon.derived},
        combinations={name: e for name, e in solution.estimates.items() if name not in named},
        notes=solution.notes,
        starts=solution.starts,
        agreeing_starts=solution.agreeing_starts,
        T=observations.steps,
        series=observations.labels,
        data={name: panel(values) for name, values in columns},
        fitted={name: panel(values) for name, values in fitted.items()},
        states={
            name: SmoothedState(
                observable=horizon.states[name].observable if name in horizon.states else None,
                **{field: panel(values) for field, values in fields.items()},
            )
            for name, fields in states.items()
        },
        diagnosis=horizon,
    )
    return FitReport(result)
