"""The default verdict at one horizon: flat directions, twins, then the existence of a maximum."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from estimable.arrays import Floats
from estimable.diagnosis import names
from estimable.diagnosis.bounds import information_along
from estimable.diagnosis.box import with_room, within_box
from estimable.diagnosis.divergence import Unsure
from estimable.diagnosis.evidence import Evidence, gather
from estimable.diagnosis.existence import existence
from estimable.diagnosis.fit_setup import FitSetup, choose_setup
from estimable.diagnosis.information import Information
from estimable.diagnosis.notes import doubts, notes
from estimable.diagnosis.principle import in_principle, reported_structure
from estimable.diagnosis.ridges.describe import describe_ridge, flat_nearby
from estimable.diagnosis.ridges.unwalked import Faint
from estimable.diagnosis.scenario import Scenario
from estimable.diagnosis.spectrum import describe
from estimable.diagnosis.switches import beside_kinks
from estimable.diagnosis.twins.confirm import find_twins
from estimable.diagnosis.twins.remedies import remedies
from estimable.estimation.space import Space
from estimable.model.structure import Structure
from estimable.results.check import ExactStructure, Horizon, Quantity, State, Verdict

_UNSEARCHED = (
    "The data determine every parameter nearby. The model is too slow to solve for a search among "
    "distant values, which may fit equally well."
)


@dataclass(frozen=True)
class Diagnosis:
    horizon: Horizon  # without estimators, and with K = 0
    setup: FitSetup | None  # None where the verdict is inconclusive, or rounding hides a slope
    ridge: Floats = field(default_factory=lambda: np.empty((0, 0)))  # parameter vectors along it
    structure: ExactStructure | None = None


def diagnose(structure: Structure, steps: int, longest: int = 0, to_fit: bool = True) -> Diagnosis:
    """`longest` is the study's largest horizon, for which compiled code is made. Unless design
    data are `to_fit`, the setup may keep the verdict's likelihood, and not seek a cheaper one."""
    boxed, structure = structure, with_room(structure)
    scenario = Scenario(structure, steps, longest)
    try:
        with np.errstate(all="ignore"):  # searches try values at which a model overflows
            found = _diagnose(scenario, to_fit)
    except Unsure as doubt:
        found = Diagnosis(_inconclusive(scenario, str(doubt)), None)
    if found.setup and structure is not boxed:
        found = replace(found, setup=within_box(found.setup, boxed))
    return replace(found, structure=reported_structure(structure, found.horizon))


def _diagnose(asked: Scenario, to_fit: bool) -> Diagnosis:
    scenario = beside_kinks(asked)
    evidence = gather(scenario)
    walks, chart, methods = evidence.walks, evidence.divergence.chart, scenario.methods
    # Singular points are isolated. A slope that is missing all around belongs to a ridge.
    if len(walks.singular) and not walks.pivots and flat_nearby(scenario, evidence):
        raise Unsure(
            "one direction has no measurable slope, here or nearby, yet no ridge could be "
            "followed along it; at best, estimates will be very poor"
        )
    parameters = list(scenario.structure.parameters)
    fisher = None if methods.edges else information_along(scenario, evidence)
    fixed = tuple(compress(parameters, walks.held))
    setup = FitSetup(
        evidence.divergence.likelihood.method.name, _fitting_root(evidence, fisher), fixed
    )
    if evidence.check:
        setup = choose_setup(scenario, setup.root, fixed)
        if (better := setup.refiner or setup.method) != methods.main.name:
            fisher = information_along(scenario, evidence, methods.by_name()[better])
    twins = find_twins(scenario, evidence)
    absent, few_maxima = existence(scenario, evidence, setup)
    ridge, combinations = describe_ridge(scenario, evidence) if walks.pivots else (None, [])
    own, derived = names.quantities(
        Space(asked.structure), evidence, twins.ambiguous, absent, fisher
    )
    states = names.states(scenario, evidence, twins.points)
    if absent.any():
        states = {n: each.model_copy(update={"observable": False}) for n, each in states.items()}
    verdict, reason = _verdict(own, len(walks.pivots), bool(absent.any()), len(twins.points))
    if verdict == "observable" and scenario.is_dear:
        verdict, reason = "locally observable", _UNSEARCHED
    horizon = Horizon(
        T=scenario.steps,
        K=0,
        verdict=verdict,
        reason=reason,
        rank=evidence.rank,
        likelihood=evidence.method,
        parameters=own,
        derived=derived,
        states=states,
        combinations=combinations,
        equivalent=[dict(zip(parameters, twin, strict=True)) for twin in twins.values.tolist()],
        twin_remedies=remedies(own, twins.values),
        twin_starts=twins.tried,
        ridge=ridge,
        directions=describe(evidence.spectrum, parameters, evidence.rank),
        notes=[*notes(scenario, evidence, on_kink=scenario is not asked), *few_maxima],
    )
    if isinstance(walks, Faint):
        return Diagnosis(in_principle(scenario.structure, horizon), None)
    if to_fit and not evidence.check:
        setup = choose_setup(scenario, setup.root, fixed)
    setup = replace(setup, twins=twins.folds, rivals=twins.rivals)
    return Diagnosis(horizon, setup, chart.outward(walks.points))


def _verdict(
    parameters: dict[str, Quantity], flat: int, has_no_maximum: bool, twins: int
) -> tuple[Verdict, str]:
    size, lost = len(parameters), [name for name, q in parameters.items() if not q.observable]
    if flat == len(lost) > 0 and all(parameters[name].range for name in lost):
        return "not observable", f"The data determine only a range for {' and for '.join(lost)}."
    if flat:
        directions = f"{size} parameter direction{'s' * (size != 1)}"
        return "not observable", f"The data determine {size - flat} of {directions}."
    if has_no_maximum:
        return "not observable", "The likelihood has no maximum for any design data set."
    if twins:
        reason = "The data determine every parameter nearby, but distant values fit equally well."
        return "locally observable", reason
    return "observable", "The data determine every parameter."


def _fitting_root(evidence: Evidence, fisher: Information | None) -> Floats:
    """A square root of the covariance of the parameters that are not held, in their own units."""
    walks, divergence, chart = evidence.walks, evidence.divergence, evidence.divergence.chart
    data = divergence.data
    root = fisher.root if fisher else evidence.spectrum.whitened * np.sqrt(data.count)
    free = len(chart.origin) - walks.held.sum()
    root = np.hstack([root, 0.2 * walks.singular.T[:, : free - root.shape[1]]])
    if walks.pivots:
        flats = walks.tangents.T
        root = root - flats @ np.linalg.solve(flats[walks.pivots], root[walks.pivots])
    return np.delete(root * chart.slopes(chart.origin)[:, None], walks.held, axis=0)


def _inconclusive(scenario: Scenario, doubt: str) -> Horizon:
    structure, space = scenario.structure, Space(scenario.structure)
    derived = space.evaluate(structure.derived.values(), space.truth)

    def unknown(names: Iterable[str], values: Floats) -> dict[str, Quantity]:
        return {n: Quantity(truth=v, observable=None) for n, v in zip(names, values, strict=True)}

    return Horizon(
        T=scenario.steps,
        K=0,
        verdict="inconclusive",
        reason=f"{doubt[0].upper()}{doubt[1:]}.",
        rank=None,
        notes=list(doubts(scenario)),
        likelihood=scenario.methods.main.name,
        parameters=unknown(structure.parameters, space.truth),
        derived=unknown(structure.derived, derived),
        states={state.name: State(observable=None) for state in scenario.methods.states},
    )
