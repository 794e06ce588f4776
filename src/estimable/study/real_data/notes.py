"""What a reader of a fit should be warned of."""

from collections.abc import Iterator, Mapping

import numpy as np

from estimable.diagnosis.fit_setup import ACCURATE
from estimable.estimation.intervals import CUTOFF
from estimable.estimation.maxima import SAME_HEIGHT, distances
from estimable.estimation.search import Search
from estimable.report.words import listing, number
from estimable.results import outcomes
from estimable.results.check import Horizon
from estimable.results.fit import Estimate
from estimable.study.real_data.problem import Problem


def notes(
    problem: Problem, found: Search, horizon: Horizon, estimates: Mapping[str, Estimate]
) -> Iterator[str]:
    structure, best = problem.scenario.structure, found.best
    names = np.array(list(structure.parameters))
    if not best.found[0]:
        yield _no_maximum(found, estimates)
    elif bounded := names[best.on_bound[0]].tolist():
        inside = (f"{name} = {number(horizon.parameters[name].truth)}" for name in bounded)
        yield (
            f"The best fit has {listing(bounded)} on a bound, where an sd means nothing: read the "
            "interval. The other sds take that value as known. The verdict is for "
            f"{listing(inside)}, just inside."
        )
    elif best.outcome[0] == outcomes.ON_BOUND:
        yield (
            "The best fit lies on the edge of a constraint. The sds take that as known, so read "
            "the intervals. The verdict is for values just inside."
        )
    elif best.at_cliff[0]:
        yield (
            "The best fit lies where an observation is only just possible. The likelihood has no "
            "curvature there, and so no sd: read the intervals, which are only a rough guide."
        )
    yield from _other_maxima(found, names.tolist())
    yield from accuracy(problem)
    if structure.log_prior is not None:
        yield "The estimates, sds and intervals include the model's priors; the verdict does not."


def accuracy(problem: Problem) -> Iterator[str]:
    if problem.error > ACCURATE:
        yield (
            f"The likelihood is an approximation ({problem.method.name}), which on these data "
            f"is good to about {number(problem.error, 1)} in its log."
        )


def _no_maximum(found: Search, estimates: Mapping[str, Estimate]) -> str:
    posterior, outcome = found.posterior, found.ends.outcome[0]
    structure = posterior.space.structure
    sd = np.linalg.norm(posterior.root, axis=1)
    outward = (found.ends.values[0] - posterior.space.truth) / np.where(sd > 0, sd, np.inf)
    running = [
        f"{name} goes to {'minus ' * bool(way < 0)}infinity"
        for name, way in zip(structure.parameters, outward, strict=True)
        if abs(way) > 1
        and estimates[name].interval
        and (estimates[name].upper if way > 0 else estimates[name].lower) is None
    ]
    if not running:
        return (
            f"No maximum was found: {outcome}. Try other starting values, tighter bounds, a prior "
            "or a simpler model."
        )
    observed = [e.draw for e in structure.equations if e.name in structure.observed]
    counts = all(draw and draw.distribution.discrete for draw in observed)
    # Only a count can become certain, and then its term in the log likelihood is 0.
    terms = posterior.parts(
        np.array([posterior.space.truth, found.ends.values[0]]), np.zeros(2, int)
    )
    separated = counts and ((terms[0] < -SAME_HEIGHT) & (terms[1] > terms[0] / 100))[:-1].any()
    cause = " This is separation: the model predicts some of the outcomes exactly." * bool(
        separated
    )
    return (
        f"No maximum exists: the likelihood keeps rising as {listing(running)}.{cause} The "
        "intervals still hold. For a finite estimate, add a prior or a bound."
    )


def _other_maxima(found: Search, names: list[str]) -> Iterator[str]:
    ends, posterior = found.ends, found.posterior
    higher = (ends.outcome == outcomes.UNBOUNDED) & (ends.log_density > ends.log_density[0])
    if ends.found[0] and (higher.any() or ends.spike.any()):
        spiky = [name for name, spike in zip(names, ends.spike.any(axis=0), strict=True) if spike]
        where = f"as {listing(spiky, 'or')} goes to its bound" if spiky else "elsewhere"
        yield (
            f"This is the highest regular maximum. The likelihood also grows without limit "
            f"{where}, in spikes that describe nothing."
        )
    gaps = ends.log_density[0] - ends.log_density
    apart = ends.found & (distances(posterior, ends.values) > 1)
    if len(rivals := np.flatnonzero(apart & (gaps > SAME_HEIGHT) & (gaps < CUTOFF))):
        values = ends.values[rivals[0]]
        moves = np.abs(values - ends.values[0]) / (np.linalg.norm(posterior.root, axis=1) + 1e-300)
        where = listing(f"{names[j]} = {number(values[j])}" for j in np.argsort(-moves)[:2])
        yield (
            f"Another maximum, with {where}, is only {number(gaps[rivals[0]], 2)} lower in log "
            "likelihood. The profile intervals reach across both, so read them and not the sds."
        )
    if found.unresolved.any():
        crowded = [name for name, rough in zip(names, found.unresolved, strict=True) if rough]
        yield (
            f"The likelihood has too many peaks along {listing(crowded)} to search them all, so a "
            "higher one may exist. Tighter bounds help; so does process noise, if this is chaos."
        )
