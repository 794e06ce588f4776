"""Estimates, intervals and smoothed states from real data, and the verdict at the fitted values."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from estimable.arrays import Floats
from estimable.diagnosis.fit_setup import ACCURATE
from estimable.diagnosis.scenario import Scenario
from estimable.diagnosis.verdict import diagnose
from estimable.estimation import intervals
from estimable.estimation.maxima import Z_95, Maxima
from estimable.estimation.space import Space
from estimable.model.simulate import true_values
from estimable.model.structure import Structure
from estimable.readers.formulas.translate import expression
from estimable.readers.model import Model
from estimable.readers.tables.observations import Observations, read_observations
from estimable.report.fit import FitReport
from estimable.report.words import listing, number
from estimable.results import outcomes
from estimable.results.check import Horizon, Quantity
from estimable.results.fit import Estimate, Fit, Panel, SmoothedState
from estimable.study.real_data import search
from estimable.study.real_data.search import ONLY, Problem
from estimable.study.real_data.smoothing import fitted_values, smoothed_states
from estimable.study.real_data.support import first_impossible, require_support
from estimable.study.settings import require_model, versions
from estimable.symbolic.expression import Expr

_RIVAL = Z_95**2 / 2  # a second maximum less far below the first is as plausible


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
    problem = search.first_problem(scenario, observations.values)
    require_support(observations, problem.guess())
    solution = (_evaluated if evaluate else _estimated)(observations, problem)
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
    unknowns = len(theta) - len(problem.setup.fixed)
    named = horizon.parameters | horizon.derived
    result = Fit(
        model=observations.model.to_dict(),
        versions=versions(),
        seconds={"total": time.perf_counter() - started},
        log_likelihood=log_likelihood,
        aic=2 * unknowns - 2 * log_likelihood,
        bic=np.log(np.isfinite(observations.values).sum()) * unknowns - 2 * log_likelihood,
        likelihood=problem.setup.method,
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


@dataclass(frozen=True)
class _Solution:
    """The values at which the data are described, and what is known of them."""

    problem: Problem
    theta: Floats
    horizon: Horizon
    estimates: dict[str, Estimate]
    notes: list[str]
    converged: bool = True
    starts: int = 0
    agreeing_starts: int = 0


def _evaluated(observations: Observations, problem: Problem) -> _Solution:
    structure = problem.scenario.structure
    space = Space(structure)
    problem = search.refined(problem.using(root=0 * problem.setup.root), 1e-6)
    likelihood = problem.posterior().likelihood
    if not np.isfinite(likelihood(space.truth[None], ONLY)[0]):
        raise first_impossible(observations, likelihood, problem.guess())
    names = [*structure.parameters, *structure.derived]
    values = dict(zip(names, intervals.quantities(space, space.truth), strict=True))
    horizon = Horizon(
        T=observations.steps,
        K=0,
        verdict="inconclusive",
        reason="The model was only evaluated, so no verdict was sought.",
        rank=None,
        likelihood=problem.setup.method,
        parameters={n: Quantity(truth=values[n], observable=None) for n in structure.parameters},
        derived={n: Quantity(truth=values[n], observable=None) for n in structure.derived},
    )
    estimates = {name: Estimate(estimate=value, observable=None) for name, value in values.items()}
    return _Solution(problem, space.truth, horizon, estimates, list(_accuracy(problem)))


def _estimated(observations: Observations, problem: Problem) -> _Solution:
    first_guess = true_values(problem.scenario.structure)
    problem, maxima, heights = _maximum(observations, problem, first_guess)
    diagnosis = diagnose(problem.scenario.structure, observations.steps)
    if diagnosis.setup and diagnosis.setup.fixed:
        problem = problem.using(fixed=diagnosis.setup.fixed, root=diagnosis.setup.root)
        maxima = search.polish(problem)
        problem = search.rescaled(problem, maxima, first_guess)
    horizon = diagnosis.horizon if maxima.found[0] else _unsettled(diagnosis.horizon)
    combinations = _combinations(problem.scenario.structure, horizon)
    return _Solution(
        problem,
        problem.posterior().space.complete(maxima.values[0]),
        horizon,
        _estimates(problem.deriving(combinations), maxima, horizon),
        list(_notes(problem, maxima, horizon, heights)),
        converged=bool(maxima.found[0]),
        starts=len(heights),
        agreeing_starts=int((np.abs(heights - heights[0]) <= search.SAME_HEIGHT).sum()),
    )


def _maximum(
    observations: Observations, problem: Problem, first_guess: Floats
) -> tuple[Problem, Maxima, Floats]:
    """The problem centred on the best maximum, that maximum, and the height of each start's."""
    if not (ends := search.search(problem)):
        raise first_impossible(observations, problem.posterior().likelihood, problem.guess())
    problem = search.rescaled(problem, ends, first_guess)
    problem = search.refined(search.rescaled(problem, search.polish(problem), first_guess))
    maxima = search.polish(problem)
    return search.rescaled(problem, maxima, first_guess), maxima, ends.log_density


def _unsettled(horizon: Horizon) -> Horizon:
    """Where a search has failed, "observable" would vouch for values that mean nothing."""
    if horizon.verdict == "not observable":
        return horizon
    unknown = {"observable": None, "weak": False}
    changes: dict[str, Any] = {
        table: {name: q.model_copy(update=unknown) for name, q in getattr(horizon, table).items()}
        for table in ("parameters", "derived")
    }
    changes |= {"verdict": "inconclusive", "reason": "The search found no maximum to judge."}
    return horizon.model_copy(update=changes)


def _combinations(structure: Structure, horizon: Horizon) -> dict[str, Expr]:
    """Each formula that can be estimated, and is not a parameter or derived quantity already."""
    names, known = [*structure.parameters, *structure.constants], set(structure.derived.values())
    formulas = [f for f in horizon.combinations if f not in horizon.parameters | horizon.derived]
    return {f: value for f in formulas if (value := expression(f, names)) not in known}


def _estimates(problem: Problem, maxima: Maxima, horizon: Horizon) -> dict[str, Estimate]:
    posterior = problem.posterior()
    space, on_bound = posterior.space, maxima.on_bound[0]
    values = np.where(on_bound, space.nearest_bound(maxima.values[0]), maxima.values[0])
    verdicts = horizon.parameters | horizon.derived
    observable = {
        name: verdicts[name].observable if name in verdicts else True
        for name in [*space.structure.parameters, *space.structure.derived]
    }
    with np.errstate(all="ignore"):
        estimate = intervals.quantities(space, values)
        sd = intervals.standard_deviations(space, values, maxima.root[0] * ~on_bound[:, None])
    held = np.zeros(len(estimate), dtype=bool)
    held[np.flatnonzero(space.free)] = on_bound
    usable = np.array([each is not False for each in observable.values()]) & maxima.found[0]
    usable &= np.isfinite(estimate)
    sd[~usable | (sd == 0)] = np.nan
    ends = intervals.curvature_intervals(space, values, sd)
    profiled = usable & (intervals.is_affordable(posterior, usable.sum()) | np.isnan(sd))
    if len(wanted := np.flatnonzero(profiled)) and len(values):
        ends[wanted] = intervals.profile_intervals(posterior, maxima.log_density[0], wanted)
    return {
        name: Estimate(
            estimate=estimate[i],
            sd=sd[i],
            observable=observable[name],
            on_bound=bool(held[i]),
            lower=ends[i, 0],
            upper=ends[i, 1],
            interval="profile" if profiled[i] else "curvature" if usable[i] else None,
        )
        for i, name in enumerate(observable)
    }


def _notes(problem: Problem, maxima: Maxima, horizon: Horizon, heights: Floats) -> Iterator[str]:
    structure = problem.scenario.structure
    space = Space(structure, problem.setup.fixed)
    if not maxima.found[0]:
        yield (
            f"No maximum was found: {maxima.outcome[0]}. Try other starting values, tighter "
            "bounds, a prior or a simpler model."
        )
    free = np.array(list(structure.parameters))[space.free]
    if names := free[maxima.on_bound[0]].tolist():
        inside = (f"{name} = {number(horizon.parameters[name].truth)}" for name in names)
        yield (
            f"The best fit has {listing(names)} on a bound, where an sd means nothing: read the "
            "interval. The other sds take that value as known. The verdict is for "
            f"{listing(inside)}, just inside."
        )
    elif maxima.outcome[0] == outcomes.ON_BOUND:
        yield (
            "The best fit lies on the edge of a constraint. The sds take that as known, so read "
            "the intervals. The verdict is for values just inside."
        )
    gaps = heights[0] - heights
    if gaps.min() < -10 * search.SAME_HEIGHT:
        yield "This is a local maximum: elsewhere the likelihood grows without limit."
    if len(rivals := gaps[(gaps > 10 * search.SAME_HEIGHT) & (gaps < _RIVAL)]):
        yield (
            f"Another start ended at other values, only {number(rivals.min(), 2)} lower in log "
            "likelihood. The intervals may leave those out."
        )
    yield from _accuracy(problem)
    if structure.log_prior is not None:
        yield "The estimates, sds and intervals include the model's priors; the verdict does not."


def _accuracy(problem: Problem) -> Iterator[str]:
    if problem.setup.error > ACCURATE:
        yield (
            f"The likelihood is an approximation ({problem.setup.method}), which on these data "
            f"is good to about {number(problem.setup.error, 1)} in its log."
        )
