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
from estimable.likelihood.method import Method
from estimable.model.structure import Structure
from estimable.results.check import Quantity


@dataclass(frozen=True)
class Bounds:
    quantities: dict[str, Quantity]  # parameters and derived quantities; empty if in `doubt`
    has_ridge: bool
    doubt: str | None = None

    @property
    def is_regular(self) -> bool:
        """Whether every parameter has a Cramér-Rao bound, as it then has with more data too."""
        return not self.doubt and all(each.crlb_sd is not None for each in self.quantities.values())


def bounds(structure: Structure, steps: int, longest: int = 0, regular: bool = False) -> Bounds:
    """With `regular`, the caller knows that less data already gave every parameter a bound."""
    asked = Scenario(structure, steps, longest)
    try:
        with np.errstate(all="ignore"):
            scenario = beside_kinks(asked)
            if regular and scenario.methods.is_exact:
                return _by_information(scenario)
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


def _by_information(scenario: Scenario) -> Bounds:
    structure, space, axes = scenario.structure, Space(scenario.structure), np.eye(scenario.size)
    derived = structure.derived.values()
    truth = np.append(space.truth, space.evaluate(derived, space.truth))
    fisher = information(scenario, scenario.methods.main, axes)
    sd, error = fisher.sd(np.vstack([axes, space.gradients(derived)]))
    if not np.isfinite(sd).all():
        raise Unsure("the information could not be computed")
    records = {
        name: Quantity(truth=truth[i], observable=True, crlb_sd=sd[i], crlb_sd_error=error[i])
        for i, name in enumerate([*structure.parameters, *structure.derived])
    }
    return Bounds(records, False)


def information_along(
    scenario: Scenario, evidence: Evidence, method: Method | None = None
) -> Information:
    """Along the directions that have a slope, in stretched coordinates."""
    divergence, check = evidence.divergence, None if method else evidence.check
    units = divergence.chart.slopes(divergence.origin)
    directions = units[:, None] * evidence.spectrum.directions[:, : evidence.rank]
    method = method or divergence.likelihood.method
    return information(scenario, method, directions, check and check.likelihood).scaled(units)
