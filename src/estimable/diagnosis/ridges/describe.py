"""Describe a confirmed ridge: what survives, whether it is an accident, and what removes it."""

from contextlib import suppress

import numpy as np

from estimable.diagnosis.divergence import Unsure
from estimable.diagnosis.evidence import Evidence
from estimable.diagnosis.ridges.atoms import parts_at_start
from estimable.diagnosis.ridges.combinations import Check, Traced, find_combinations, holds_on
from estimable.diagnosis.ridges.trials import Trials
from estimable.diagnosis.ridges.unwalked import Faint
from estimable.diagnosis.ridges.walk import Walks, smallest_fixes, walk
from estimable.diagnosis.ridges.wording import plainly
from estimable.diagnosis.scenario import Scenario
from estimable.diagnosis.structure import cures
from estimable.diagnosis.structure.exact import Exact, exact_structure
from estimable.diagnosis.structure.invariants import Invariants
from estimable.estimation.space import Chart
from estimable.results.check import Ridge
from estimable.symbolic.expression import Expr

_CLOSE = (0.002, -0.002)  # of the parameters' scales


def describe_ridge(scenario: Scenario, evidence: Evidence) -> tuple[Ridge, list[str]]:
    """The ridge, and the combinations that stay constant along it."""
    structure, walks, divergence = scenario.structure, evidence.walks, evidence.divergence
    names, exact = list(structure.parameters), exact_structure(structure)
    lost = [name for name, moves in zip(names, walks.moving, strict=True) if moves]
    # With the generic rank, nothing is left for other values, times or inputs to add.
    generic = (
        exact if exact and (isinstance(walks, Faint) or exact.is_met(evidence.rank, lost)) else None
    )
    trials = Trials(scenario, divergence, exact.rank if exact else scenario.size)
    traced = _traced(walks, divergence.chart)
    if generic and generic.proved:
        lost, formulas = generic.unobservable, _exact_formulas(scenario, generic, traced, walks)
    else:
        formulas = find_combinations(structure, traced, _holds_nearby(scenario, trials, walks))
    flat = scenario.size - generic.rank if generic else len(walks.pivots)
    ridge = Ridge(
        directions=[
            {name: float(t) for name, t in zip(names, row / np.abs(row).max(), strict=True) if t}
            for row in traced.tangents[: 0 if isinstance(walks, Faint) else None]
        ],
        fix=cures.to_fix(generic)
        if generic and generic.proved
        else [[names[i] for i in each] for each in smallest_fixes(walks, divergence.scale)],
        holds_nearby=True if generic else trials.holds_nearby,
        complete=len(formulas) == len(lost) - flat,
        never=exact.unobservable if exact and (generic or exact.proved) else None,
        **(_for_good(scenario, generic) if generic else _for_now(trials, exact)),  # type: ignore[arg-type]
    )
    return ridge, [*map(plainly, formulas), *(name for name in names if name not in lost)]


def flat_nearby(scenario: Scenario, evidence: Evidence) -> bool:
    """False if every direction has a slope at generic values near the truth."""
    return Trials(scenario, evidence.divergence, scenario.size).holds_nearby is not False


def _for_good(scenario: Scenario, exact: Exact) -> dict[str, object]:
    return {"measure": cures.to_measure(exact), "dose": cures.to_dose(exact, scenario.structure)}


def _for_now(trials: Trials, exact: Exact | None) -> dict[str, object]:
    cured_at, tried_up_to = trials.longer()
    found: dict[str, object] = {"cured_at": cured_at, "tried_up_to": tried_up_to}
    if exact and not cured_at and trials.holds_nearby:
        found |= {"vary": trials.inputs(), "more_times": trials.times()}
    return found


def _exact_formulas(scenario: Scenario, exact: Exact, traced: Traced, walks: Walks) -> list[Expr]:
    """The walk suggests the most readable formulas, and exact arithmetic finds what it misses."""
    structure = scenario.structure
    invariants = Invariants(exact, structure.constants)
    found = (
        [] if isinstance(walks, Faint) else find_combinations(structure, traced, invariants.holds)
    )
    if len(found) < len(exact.unobservable) - len(exact.kernel):
        found += invariants.completed(found, parts_at_start(exact))
    return found


def _traced(walks: Walks, chart: Chart) -> Traced:
    points = chart.outward(np.vstack([chart.origin, walks.points]))
    tangents = walks.tangents * walks.moving * chart.slopes(chart.origin)
    points = np.where(walks.moving, points, chart.space.truth)
    return Traced(points, tangents, walks.moving, walks.accuracy)


def _holds_nearby(scenario: Scenario, trials: Trials, first: Walks) -> Check | None:
    """A test of formulas on the ridge through other values, if that is of the same kind."""
    if first.moving.sum() == len(first.pivots):
        return None
    # A ridge that ends at a kink exists only in part of the space, so stay close to its middle.
    for find in (lambda: trials.nearby, lambda: trials.around(first.points[-1], _CLOSE)):
        with suppress(Unsure):
            if found := find():
                walks = walk(*found)
                if len(walks.pivots) == len(first.pivots) and (walks.moving == first.moving).all():
                    return holds_on(scenario.structure, _traced(walks, found[0].chart))
    return None
