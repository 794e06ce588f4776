"""What an estimate rests on besides more data: known starts, or the first steps alone."""

from collections.abc import Iterator

from estimable.diagnosis.bounds import exact_bounds
from estimable.diagnosis.scenario import Scenario
from estimable.diagnosis.structure.exact import exact_structure
from estimable.diagnosis.structure.starts import through_starts
from estimable.model.structure import Structure
from estimable.results.check import Horizon

_SHORTEST = 8  # steps, of which half are still a series


def with_assumptions(structure: Structure, horizon: Horizon) -> Horizon:
    """With the known starts on which parameters rest, and the bounds for half of the series."""
    return horizon.model_copy(update=dict(_findings(structure, horizon)))


def _findings(structure: Structure, horizon: Horizon) -> Iterator[tuple[str, object]]:
    if horizon.rank is None:
        return
    if exact := exact_structure(structure, horizon.rank):
        names, states = through_starts(structure, exact)
        if names := [name for name in names if horizon.parameters[name].observable]:
            yield "through_starts", {"parameters": names, "states": states}
    if horizon.T >= _SHORTEST and not structure.timeline:
        half = exact_bounds(Scenario(structure, horizon.T // 2))
        if half:
            yield "half_way", {name: each.crlb_sd for name, each in half.quantities.items()}
