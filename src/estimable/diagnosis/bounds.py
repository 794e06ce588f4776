"""What can be estimated and how well, without the searches that a whole verdict needs."""

from dataclasses import dataclass

import numpy as np

from estimable.diagnosis import names
from estimable.diagnosis.divergence import Unsure
from estimable.diagnosis.evidence import Evidence, gather
from estimable.diagnosis.information import Information, information
from estimable.diagnosis.ridges.unwalked import Faint
from estimable.diagnosis.scenario import Scenario
from estimable.diagnosis.switches import beside_kinks
from estimable.estimation.space import Space
from estimable.likelihood.information.routes import exact_information
from estimable.likelihood.method import Method
from estimable.model.structure import Structure
from estimable.numerics.square_roots import triangular
from estimable.results.check import Quantity

# Singular values, with each parameter scaled to unit information: surely there, and surely not.
_CLEAR, _ROUNDING = 1e-7, 1e-13


@dataclass(frozen=True)
class Bounds:
    quantities: dict[str, Quantity]  # parameters and derived quantities; empty if in `doubt`
    has_ridge: bool
    doubt: str | None = None

    @property
    def is_plain(self) -> bool:
        """Whether all that is observable has a bound, unlike a threshold or a^3 at 0."""
        bounded = (each.crlb_sd is not None for each in self.quantities.values() if each.observable)
        return not self.doubt and all(bounded)


def bounds(structure: Structure, steps: int, longest: int = 0, plain: bool = False) -> Bounds:
    """With `plain`, the caller knows that what has no slope lies on a ridge: see `is_plain`."""
    asked = Scenario(structure, steps, longest)
    try:
        with np.errstate(all="ignore"):
            scenario = beside_kinks(asked)
            if plain and (found := exact_bounds(scenario)):
                return found
            evidence = gather(scenario)
            fisher = None if scenario.methods.edges else information_along(scenario, evidence)
            none = np.zeros(scenario.size + len(structure.derived), bool)
            own, derived = names.quantities(
                Space(structure), evidence, none, none[: scenario.size], fisher
            )
    except Unsure as doubt:
        return Bounds({}, False, f"{str(doubt)[0].upper()}{str(doubt)[1:]}.")
    walks = evidence.walks
    return Bounds(own | derived, bool(walks.pivots) and not isinstance(walks, Faint))


def exact_bounds(scenario: Scenario) -> Bounds | None:
    """None unless an exact route leaves no doubt about which directions have a slope."""
    structure, space = scenario.structure, Space(scenario.structure)
    roots = exact_information(scenario.methods, scenario.distinct.data(2))
    if roots is None or not np.isfinite(roots).all():
        return None
    rows = (roots * np.sqrt(scenario.repeats)[:, None, None]).reshape(-1, scenario.size)
    root = triangular(rows, np.zeros((scenario.size,) * 2))
    sizes = np.linalg.norm(root, axis=0)
    sizes[sizes == 0] = 1
    _, strengths, axes = np.linalg.svd(root / sizes)
    if np.any((flat := strengths < _CLEAR) & (strengths > _ROUNDING)):
        return None
    derived = structure.derived.values()
    parts = (np.vstack([np.eye(scenario.size), space.gradients(derived)]) / sizes) @ axes.T
    lost = np.linalg.norm(parts[:, flat], axis=1) > _CLEAR * np.linalg.norm(parts, axis=1)
    sd = np.where(lost, np.nan, np.linalg.norm(parts[:, ~flat] / strengths[~flat], axis=1))
    truth = np.append(space.truth, space.evaluate(derived, space.truth))
    records = {
        name: Quantity(truth=truth[i], observable=not lost[i], crlb_sd=sd[i], crlb_sd_error=0)
        for i, name in enumerate([*structure.parameters, *structure.derived])
    }
    return Bounds(records, bool(flat.any()))


def information_along(
    scenario: Scenario, evidence: Evidence, method: Method | None = None
) -> Information:
    """Along the directions that have a slope, in stretched coordinates."""
    divergence, check = evidence.divergence, None if method else evidence.check
    units = divergence.chart.slopes(divergence.origin)
    directions = units[:, None] * evidence.spectrum.directions[:, : evidence.rank]
    method = method or divergence.likelihood.method
    tested = check.likelihood if check else None
    return information(scenario, method, directions, tested).scaled(units)
