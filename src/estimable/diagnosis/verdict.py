"""The default verdict at one horizon: flat directions, twins, then the existence of a maximum."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from estimable.arrays import Flags, Floats
from estimable.diagnosis import names
from estimable.diagnosis.dependence import names_in
from estimable.diagnosis.divergence import Unsure
from estimable.diagnosis.evidence import Evidence, gather
from estimable.diagnosis.existence import Existence, existence
from estimable.diagnosis.fit_setup import FitSetup, choose_setup
from estimable.diagnosis.information import Information, information
from estimable.diagnosis.ridges.describe import describe_ridge, flat_nearby
from estimable.diagnosis.scenario import Scenario
from estimable.diagnosis.spectrum import describe
from estimable.diagnosis.twins.confirm import find_twins
from estimable.diagnosis.twins.remedies import remedies
from estimable.estimation.space import Space
from estimable.likelihood.method import Method
from estimable.model.structure import Structure
from estimable.numerics.ode.block import comparisons
from estimable.results.check import Horizon, Quantity, State, Verdict


@dataclass(frozen=True)
class Diagnosis:
    horizon: Horizon  # without estimators, and with K = 0
    setup: FitSetup | None  # None where the verdict is inconclusive
    ridge: Floats = field(default_factory=lambda: np.empty((0, 0)))  # parameter vectors along it


def diagnose(structure: Structure, steps: int, longest: int = 0) -> Diagnosis:
    """`longest` is the study's largest horizon, for which compiled code is made."""
    scenario = Scenario(structure, steps, longest)
    try:
        with np.errstate(all="ignore"):  # searches try values at which a model overflows
            return _diagnose(scenario)
    except Unsure as doubt:
        return Diagnosis(_inconclusive(scenario, str(doubt)), None)


def _diagnose(scenario: Scenario) -> Diagnosis:
    evidence = gather(scenario)
    walks, chart, methods = evidence.walks, evidence.divergence.chart, scenario.methods
    # Singular points are isolated. A slope that is missing all around belongs to a ridge.
    if len(walks.singular) and not walks.pivots and flat_nearby(scenario, evidence):
        raise Unsure(
            "one direction has no measurable slope, here or nearby, yet no ridge could be "
            "followed along it; at best, estimates will be very poor"
        )
    parameters = list(scenario.structure.parameters)
    fisher = None if methods.edges else _information(scenario, evidence)
    search = find_twins(scenario, evidence)
    fixed = tuple(parameters[i] for i in sorted(walks.pivots))
    setup = choose_setup(scenario, _fitting_root(evidence, fisher), fixed)
    if evidence.check and (better := setup.refiner or setup.method) != methods.main.name:
        fisher = _information(scenario, evidence, methods.by_name()[better])
    setup = replace(setup, twins=search.folds, rivals=search.rivals)
    exists = (
        Existence(walks.moving & False)
        if fixed
        else existence(scenario, evidence.divergence, setup)
    )
    own, derived = names.quantities(evidence, search.ambiguous, fisher)
    twins = chart.outward(search.points)
    fields: dict[str, Any] = {
        "parameters": own,
        "derived": derived,
        "states": names.states(methods, evidence, search.points, scenario.distinct.data(256)),
        "directions": describe(evidence.spectrum, parameters, evidence.rank),
        "equivalent": [dict(zip(parameters, twin, strict=True)) for twin in search.values.tolist()],
        "twin_remedies": remedies(parameters, chart.space.truth, twins),
        "twin_starts": search.tried,
        "notes": [*_notes(scenario, evidence), *exists.notes],
    }
    verdict: Verdict
    determined = scenario.size - len(walks.pivots)
    if walks.pivots:
        fields["ridge"], fields["combinations"] = describe_ridge(scenario, evidence)
        verdict = "not observable"
        reason = f"The data determine {determined} of {_directions(scenario.size)}."
    elif exists.lost.any():
        verdict = "not observable"
        reason = "The likelihood has no maximum for any design data set."
        fields |= _without(scenario.structure, fields, exists.lost)
    elif len(twins):
        verdict = "locally observable"
        reason = "The data determine every parameter nearby, but distant values fit equally well."
    else:
        verdict = "observable"
        reason = "The data determine every parameter."
    horizon = Horizon(
        T=scenario.steps,
        K=0,
        verdict=verdict,
        reason=reason,
        rank=evidence.rank,
        likelihood=evidence.method,
        **fields,
    )
    return Diagnosis(horizon, setup, chart.outward(walks.points))


def _without(structure: Structure, fields: dict[str, Any], lost: Flags) -> dict[str, Any]:
    """The findings, with no estimate of these parameters or of what depends on them."""
    gone = {name for name, is_lost in zip(structure.parameters, lost, strict=True) if is_lost}
    needs = {name: {name} for name in structure.parameters}
    needs |= {name: names_in([formula]) for name, formula in structure.derived.items()}
    figures = {"weak": False, "crlb_sd": None, "crlb_sd_error": None}
    return {
        table: {
            name: each.model_copy(
                update={"observable": False} | ({} if table == "states" else figures)
            )
            if table == "states" or needs[name] & gone
            else each
            for name, each in fields[table].items()
        }
        for table in ("parameters", "derived", "states")
    }


def _directions(count: int) -> str:
    return f"{count} parameter direction{'s' * (count != 1)}"


def _information(
    scenario: Scenario, evidence: Evidence, method: Method | None = None
) -> Information:
    """In stretched coordinates."""
    divergence, check = evidence.divergence, None if method else evidence.check
    units = divergence.chart.slopes(divergence.origin)
    directions = units[:, None] * evidence.spectrum.directions[:, : evidence.rank]
    method = method or divergence.likelihood.method
    return information(scenario, method, directions, check and check.likelihood).scaled(units)


def _fitting_root(evidence: Evidence, fisher: Information | None) -> Floats:
    """A square root of the covariance of the parameters that are not held, in their own units."""
    walks, divergence, chart = evidence.walks, evidence.divergence, evidence.divergence.chart
    data = divergence.data
    root = fisher.root if fisher else evidence.spectrum.whitened * np.sqrt(data.count)
    free = len(chart.origin) - len(walks.pivots)
    root = np.hstack([root, 0.2 * walks.singular.T[:, : free - root.shape[1]]])
    if walks.pivots:
        flats = walks.tangents.T
        root = root - flats @ np.linalg.solve(flats[walks.pivots], root[walks.pivots])
    return np.delete(root * chart.slopes(chart.origin)[:, None], walks.pivots, axis=0)


def _notes(scenario: Scenario, evidence: Evidence) -> list[str]:
    notes = []
    if evidence.rank < scenario.size - len(evidence.walks.pivots):
        notes.append(
            "The likelihood has no slope in some direction at these values, but it does change "
            "further out. Estimates there improve more slowly than usual as T grows, and have no "
            "Cramér-Rao bound."
        )
    structure = scenario.structure
    values = scenario.steps * structure.series * len(structure.observed)
    if values < scenario.size and not evidence.walks.pivots:
        notes.append(
            f"There are more parameters ({scenario.size}) than observations ({values}), so expect "
            "many data sets to have no best fit."
        )
    if scenario.methods.edges:
        notes.append(
            "The range of the data moves with the parameters. So there is no Cramér-Rao bound, and "
            "the best estimate may lie at the edge of that range."
        )
    return notes


def _inconclusive(scenario: Scenario, doubt: str) -> Horizon:
    structure, space = scenario.structure, Space(scenario.structure)
    density, notes = scenario.methods.density, []
    if density and not scenario.methods.is_exact:
        hidden = {*density.controls, *(carry.symbol for carry in density.latent)}
        written = [eq.value for eq in structure.equations if not eq.draw]
        if comparisons(written) and any(t.symbols & hidden for t in comparisons(density.terms)):
            notes.append(
                "A condition on a hidden variable makes the density jump, which the integration "
                "cannot follow. Smooth the switch with logistic()."
            )
    derived = space.evaluate(structure.derived.values(), space.truth)

    def unknown(names: Any, values: Floats) -> dict[str, Quantity]:
        return {n: Quantity(truth=v, observable=None) for n, v in zip(names, values, strict=True)}

    return Horizon(
        T=scenario.steps,
        K=0,
        verdict="inconclusive",
        reason=f"{doubt[0].upper()}{doubt[1:]}.",
        rank=None,
        notes=notes,
        likelihood=scenario.methods.main.name,
        parameters=unknown(structure.parameters, space.truth),
        derived=unknown(structure.derived, derived),
        states={state.name: State(observable=None) for state in scenario.methods.states},
    )
