"""Estimates, intervals and smoothed states from real data, and the verdict at the fitted values."""

from dataclasses import replace
from time import perf_counter

import numpy as np

from estimable.diagnosis.scenario import TOLERANCE, Scenario
from estimable.likelihood.data import ONLY
from estimable.readers.model import Model
from estimable.readers.tables.data import read_observations
from estimable.report.fit import FitReport
from estimable.results.fit import Fit, SmoothedState
from estimable.study.real_data.prediction import fitted_values, forecasts, future, predictions
from estimable.study.real_data.problem import Problem
from estimable.study.real_data.smoothing import smoothed_states
from estimable.study.real_data.solution import estimated, evaluated
from estimable.study.real_data.support import require_support
from estimable.study.settings import require_model, versions, whole_number


def fit(
    model: Model,
    data: object = None,
    *,
    series: str | None = None,
    time: str | None = None,
    count: str | None = None,
    evaluate: bool = False,
    forecast: int = 0,
    seed: int = 0,
) -> FitReport:
    """Fit the model by maximum likelihood (times any priors). Its values are only a first guess.

    Args:
        data: The path of a CSV file, a pandas DataFrame or a dict of arrays: one row for each
            step, and a column for each observed variable. Empty cells and NaN are missing. A
            column with the name of an input replaces that input. Or else an event table.
            A PEtab problem brings its own.
        series: The column that says which series each row belongs to. By default "series".
        time: The column of times or dates, or "none" to read the rows as they stand. By default
            one named time, date, year, day or t, or else the only column of dates.
        count: The column that says how many series share each history.
        evaluate: Search for nothing, and give the log likelihood and the states at the model's
            own values.
        forecast: How many steps after the data to forecast, with the parameters taken as known.
        seed: Varies the residuals of counts and censored values, and any particles.
    """
    started = perf_counter()
    require_model(model)
    observations = read_observations(model, data, series, time, count)
    ahead, seed = future(observations, forecast), whole_number("The seed", seed, least=0)
    scenario = Scenario(observations.structure, observations.steps)
    problem = Problem.of(scenario, observations.values, observations.sides)
    require_support(observations, problem.guess)
    solution = (evaluated if evaluate else estimated)(observations, problem)
    problem, theta, horizon = solution.problem, solution.theta, solution.horizon
    horizon = horizon.model_copy(update={"T": scenario.structure.horizon(observations.steps)})
    likelihood = problem.posterior().likelihood
    log_likelihood = replace(likelihood, tolerance=TOLERANCE)(theta[None], ONLY)[0]
    states = smoothed_states(problem.scenario.methods, likelihood, theta)
    at_fit = problem.scenario.methods.step, likelihood.data, theta, seed
    expected, predicted_by = predictions(*at_fit)
    paths = {name: path.estimate for name, path in states.items()}
    fitted = fitted_values(likelihood.data, theta, paths, expected.mean)
    predicted, residuals = np.where(
        np.isnan(np.moveaxis(observations.values, 2, 0)), np.nan, expected
    )
    panel, observed = observations.panel, list(enumerate(model.structure.observed))
    sides = {name: observations.sides[..., i] for i, name in observed}
    unknowns = solution.unknowns
    named = horizon.parameters | horizon.derived
    result = Fit(
        model=observations.model.to_dict(),
        versions=versions(),
        seconds={"total": perf_counter() - started},
        log_likelihood=log_likelihood,
        aic=2 * unknowns - 2 * log_likelihood,
        bic=np.log(observations.size) * unknowns - 2 * log_likelihood,
        likelihood=problem.method.name,
        likelihood_error=None if problem.scenario.methods.is_exact else problem.error,
        evaluated=evaluate,
        converged=solution.converged,
        verdict=horizon.verdict,
        parameters={name: solution.estimates[name] for name in horizon.parameters},
        derived={name: solution.estimates[name] for name in horizon.derived},
        combinations={name: e for name, e in solution.estimates.items() if name not in named},
        notes=[*observations.notes, *solution.notes],
        starts=solution.starts,
        agreeing_starts=solution.agreeing_starts,
        T=horizon.T,
        series=observations.labels,
        counts=[] if observations.counts is None else observations.counts.tolist(),
        time=observations.layout.time,
        times=observations.times,
        data={name: panel(observations.values[..., i]) for i, name in observed},
        censored={name: panel(own) for name, own in sides.items() if own.any()},
        fitted={name: panel(values) for name, values in fitted.items()},
        predicted={name: panel(predicted[i]) for i, name in observed},
        residuals={name: panel(residuals[i]) for i, name in observed},
        predicted_by=predicted_by,
        forecast=forecasts(*at_fit, ahead) if ahead else {},
        states={
            name: SmoothedState(
                observable=horizon.states[name].observable if name in horizon.states else None,
                estimate=panel(path.estimate),
                sd=panel(path.sd),
                lower=panel(path.lower),
                upper=panel(path.upper),
                probabilities={value: panel(own) for value, own in path.probabilities.items()},
            )
            for name, path in states.items()
        },
        diagnosis=horizon,
    )
    return FitReport(result)
