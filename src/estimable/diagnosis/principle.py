"""The exact structure beside the numerical one: what is possible in principle, and what is here."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from estimable.diagnosis.divergence import Divergence, Unsure
from estimable.diagnosis.ridges.unwalked import Faint, unwalked
from estimable.diagnosis.ridges.walk import Walks, walk
from estimable.diagnosis.scenario import Scenario
from estimable.diagnosis.spectrum import Spectrum
from estimable.diagnosis.structure.exact import exact_structure
from estimable.diagnosis.structure.invariants import Invariants
from estimable.diagnosis.structure.sloppy import is_sloppy
from estimable.model.structure import Structure
from estimable.results.check import ExactStructure, Horizon, Quantity

# The weakest slope over its error. Those of a sloppy model run down to the error in smaller steps.
GAP = 1e4


def flat_directions(scenario: Scenario, divergence: Divergence, spectrum: Spectrum) -> Walks:
    """The walks along the directions without slope, as far as the exact rank leaves them open."""
    structure, solid = scenario.structure, spectrum.solid
    follow = unwalked if solid < scenario.size and scenario.is_dear else walk
    if not (exact := exact_structure(structure, solid)):
        return follow(divergence, spectrum)
    if solid > exact.rank:
        raise Unsure(
            f"the likelihood seems to have a slope in {solid} directions, but exact arithmetic "
            f"allows at most {exact.rank}, so its numerical error is larger than was measured"
        )
    if solid < exact.rank:
        has_gap = not solid or spectrum.ratios[solid - 1] > GAP
        if not is_sloppy(structure, scenario.steps, exact, has_gap):
            return follow(divergence, spectrum)
        if not exact.proved:
            raise Unsure(
                "the weakest slopes are lost in rounding, and exact arithmetic cannot show whether "
                "they exist; at best, some estimates will be very poor"
            )
        return unwalked(divergence, spectrum, Faint)
    if solid == scenario.size:
        return follow(divergence, spectrum)
    # At the generic rank, every direction without slope lies on a ridge.
    try:
        walks = follow(divergence, spectrum)
    except Unsure:
        walks = None
    if not walks or len(walks.singular):
        walks = unwalked(divergence, spectrum)
    lost = np.isin(list(structure.parameters), exact.unobservable)
    return replace(walks, moving=walks.moving & lost) if exact.found.reached else walks


def in_principle(structure: Structure, horizon: Horizon) -> Horizon:
    """The findings for a sloppy model, whose faintest directions were so far taken for a ridge."""
    exact = exact_structure(structure)
    assert exact and horizon.rank is not None
    holds, size = Invariants(exact, structure.constants).holds, len(structure.parameters)

    def judged(found: Mapping[str, Quantity], kept: set[str]) -> dict[str, Quantity]:
        faint = {"observable": True, "weak": True}
        return {
            name: each.model_copy(update=faint) if name in kept and not each.observable else each
            for name, each in found.items()
        }

    derived = {name for name, formula in structure.derived.items() if holds(formula)}
    count = exact.rank - horizon.rank
    note = (
        f"In {count} direction{'s' * (count > 1)} the data change by less than the computer's "
        "rounding, although exact arithmetic shows that they do change. So some errors are too "
        "large to compute, the others may be larger than shown, and no fits are simulated. "
        "Simplify the model, or fix some of the weak parameters at known values."
    )
    changes: dict[str, object] = {
        "rank": exact.rank,
        "parameters": judged(horizon.parameters, {*structure.parameters} - {*exact.unobservable}),
        "derived": judged(horizon.derived, derived),
        "notes": [*horizon.notes, note],
        "reason": f"The data determine {exact.rank} of {size} parameter directions.",
    }
    if exact.rank == size:
        # No search can tell a twin from a point far along so faint a direction.
        unique = exact.is_linear and not horizon.equivalent
        doubt = "" if unique else ", and distant values may fit equally well"
        changes |= {
            "verdict": "observable" if unique else "locally observable",
            "reason": "In principle the data determine every parameter, but some errors are huge"
            f"{doubt}.",
            "ridge": None,
            "combinations": [],
        }
    return horizon.model_copy(update=changes)


def reported_structure(structure: Structure, horizon: Horizon) -> ExactStructure | None:
    """The exact structure, if it is proved or if what was found at this horizon meets its bound."""
    if not (exact := exact_structure(structure, horizon.rank)):
        return None
    lost = [name for name, each in horizon.parameters.items() if not each.observable]
    ridge = horizon.ridge
    cured = ridge and (
        ridge.cured_at or ridge.vary or ridge.more_times or ridge.holds_nearby is False
    )
    if exact.proved or exact.is_met(horizon.rank, lost) or (cured and not exact.unobservable):
        return ExactStructure(
            rank=exact.rank, unobservable=exact.unobservable, chance_of_error=exact.chance_of_error
        )
    return None
