"""The values at which real data are described, with their intervals and their verdict."""

from dataclasses import dataclass, replace

import numpy as np

from estimable.arrays import Flags, Floats, Indices
from estimable.diagnosis.verdict import diagnose
from estimable.diagnosis.weakness import with_errors
from estimable.estimation import intervals
from estimable.estimation.maxima import SAME_HEIGHT, distances, whitening
from estimable.estimation.posterior import Posterior
from estimable.estimation.search import Search, search
from estimable.estimation.space import Space, Stretched
from estimable.likelihood.data import ONLY
from estimable.model.structure import Structure
from estimable.readers.formulas.translate import expression
from estimable.readers.tables.observations import Observations
from estimable.results import outcomes
from estimable.results.check import Horizon, Quantity
from estimable.results.fit import Estimate
from estimable.study.real_data.notes import accuracy, notes
from estimable.study.real_data.problem import Problem
from estimable.study.real_data.support import first_impossible
from estimable.symbolic.expression import Expr

# The error of the log likelihood that is sought: to search on, and where it is all that is asked.
TO_FIT, TO_EVALUATE = 2e-3, 1e-6
PROFILE_BUDGET = 1e9  # operations; beyond it the most parabolic profiles are taken for parabolas
PROFILE_ROUNDS = 10  # of a climb, for each end of an interval in all
AGREEING = 0.05  # in log density, between the rough ends of two starts


@dataclass(frozen=True)
class Solution:
    problem: Problem
    theta: Floats
    horizon: Horizon
    estimates: dict[str, Estimate]
    notes: list[str]
    unknowns: int  # the parameters that the data can tell apart
    converged: bool = True
    starts: int = 0
    agreeing_starts: int = 0


def evaluated(observations: Observations, problem: Problem) -> Solution:
    structure = problem.scenario.structure
    space = Space(structure)
    problem = problem.refined(space.truth[None], TO_EVALUATE)
    likelihood = problem.posterior().likelihood
    if not np.isfinite(likelihood(space.truth[None], ONLY)[0]):
        raise first_impossible(observations, likelihood, problem.guess)
    names = [*structure.parameters, *structure.derived]
    values = dict(zip(names, intervals.quantities(space, space.truth), strict=True))
    horizon = Horizon(
        T=observations.steps,
        K=0,
        verdict="inconclusive",
        reason="The model was only evaluated, so no verdict was sought.",
        rank=None,
        likelihood=problem.method.name,
        parameters={n: Quantity(truth=values[n], observable=None) for n in structure.parameters},
        derived={n: Quantity(truth=values[n], observable=None) for n in structure.derived},
    )
    estimates = {name: Estimate(estimate=value, observable=None) for name, value in values.items()}
    return Solution(
        problem, space.truth, horizon, estimates, [*accuracy(problem)], len(space.truth)
    )


def estimated(observations: Observations, problem: Problem) -> Solution:
    posterior = problem.posterior()
    if not (found := search(posterior)):
        raise first_impossible(observations, posterior.likelihood, problem.guess)
    centre, root = found.posterior.space.truth, found.posterior.root
    problem = problem.at(centre)
    if not problem.scenario.methods.is_exact:
        chart = Stretched(found.posterior.space)
        steps = 0.5 * chart.basis(root).T
        problem = problem.refined(chart.outward(chart.origin + np.vstack([steps, -steps])), TO_FIT)
        found = found.repeated(problem.posterior(root))

    structure = problem.scenario.structure
    diagnosis = diagnose(structure, observations.steps, to_fit=False)
    held = diagnosis.setup.fixed if diagnosis.setup else ()
    if diagnosis.setup and held:
        root = diagnosis.setup.scanning(structure, held).root
        found = found.repeated(replace(found.posterior, root=root))
    horizon = diagnosis.horizon if found.best.found[0] else _unsettled(diagnosis.horizon)
    derived = {**structure.derived, **_combinations(structure, horizon)}
    posterior = replace(found.posterior, space=Space(replace(structure, derived=derived)))
    estimates = _estimates(posterior, found, horizon)
    horizon = with_errors(horizon, {name: _error(each) for name, each in estimates.items()})
    return Solution(
        problem,
        found.ends.values[0],
        horizon,
        estimates,
        list(notes(problem, found, horizon, estimates)),
        unknowns=len(centre) - sum(not _is_stepped(horizon.parameters[name]) for name in held),
        converged=bool(found.best.found[0]),
        starts=len(found.heights),
        agreeing_starts=int((found.heights > found.heights.max() - AGREEING).sum()),
    )


def _error(estimate: Estimate) -> float | None:
    """The standard error that would give an interval as wide as the profile's."""
    if estimate.interval != "profile":
        return None
    if estimate.lower is None or estimate.upper is None:
        return np.inf
    return (estimate.upper - estimate.lower) / (2 * np.sqrt(2 * intervals.CUTOFF))


def _is_stepped(quantity: Quantity) -> bool:
    """Whether the data say something of a parameter although it is level at this value."""
    return quantity.range is not None


def _unsettled(horizon: Horizon) -> Horizon:
    """Where a search has failed, "observable" would vouch for values that mean nothing."""
    if horizon.verdict == "not observable":
        return horizon
    unknown = {"observable": None, "weak": False}
    changes: dict[str, object] = {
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


def _estimates(posterior: Posterior, found: Search, horizon: Horizon) -> dict[str, Estimate]:
    space, best = posterior.space, found.best
    names = [*space.structure.parameters, *space.structure.derived]
    verdicts = [(horizon.parameters | horizon.derived).get(name) for name in names]
    observable = [each.observable if each else True for each in verdicts]
    on_bound = best.on_bound[0] & best.found[0]
    values = np.where(on_bound, space.nearest_bound(best.values[0]), best.values[0])
    with np.errstate(all="ignore"):
        estimate = intervals.quantities(space, values)
        sd = intervals.standard_deviations(space, values, best.root[0] * ~on_bound[:, None])
    # Where the likelihood rises towards infinity, its profiles still set limits on the other side.
    has_top = best.found[0] or best.outcome[0] == outcomes.NO_FINITE_MAXIMUM
    usable = np.array([not q or q.observable is not False or _is_stepped(q) for q in verdicts])
    usable &= has_top & np.isfinite(estimate)
    sd[~usable | (sd == 0) | ~best.found[0] | best.at_cliff[0]] = np.nan
    ends = intervals.curvature_intervals(space, values, sd)
    profiled = _worth_profiling(posterior, usable, np.isnan(sd))
    if len(profiled):
        known = _on_this_side(posterior, found, horizon)
        ends[profiled] = intervals.profile_intervals(
            posterior, best.log_density[0], profiled, known
        )
    return {
        name: Estimate(
            estimate=estimate[i],
            sd=sd[i],
            observable=observable[i],
            on_bound=bool(i < len(values) and on_bound[i]),
            lower=ends[i, 0],
            upper=ends[i, 1],
            interval="profile" if i in profiled else "curvature" if usable[i] else None,
        )
        for i, name in enumerate(names)
    }


def _worth_profiling(posterior: Posterior, usable: Flags, without_sd: Flags) -> Indices:
    """All of them if that takes only seconds, and else those that curvature describes worst."""
    subjects, size = np.flatnonzero(usable), posterior.root.shape[1]
    most = int(PROFILE_BUDGET / (2 * PROFILE_ROUNDS * posterior.cost * (3 * size + 10)))
    if not size or len(subjects) <= most:
        return subjects if len(posterior.root) else subjects[:0]
    need = np.where(without_sd[subjects], np.inf, intervals.lopsidedness(posterior, subjects))
    return subjects[np.argsort(-need)[: max(most, (need > intervals.CUTOFF).sum())]]


def _on_this_side(posterior: Posterior, found: Search, horizon: Horizon) -> Floats:
    """What the search has visited, but for what lies nearer to a twin of the best maximum."""
    ends, names = found.ends, posterior.space.structure.parameters
    regular = ends.outcome != outcomes.UNBOUNDED
    points = np.vstack([ends.values[regular], found.visited])
    twins = [[twin[name] for name in names] for twin in horizon.equivalent]
    level = ends.found & (np.abs(ends.log_density - ends.log_density[0]) < SAME_HEIGHT)
    twins += ends.values[level & (distances(posterior, ends.values) > 1)].tolist()
    own, whiten = distances(posterior, points), whitening(posterior.root)
    others = [np.linalg.norm((points - twin) @ whiten.T, axis=1) for twin in twins]
    kept = own <= np.min([own, *others], axis=0)
    return np.vstack([ends.values[:1], points[kept & posterior.space.allows(points)]])
