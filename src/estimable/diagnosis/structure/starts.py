"""The parameters that can be determined only because some starts are taken as known."""

from dataclasses import replace

from estimable.diagnosis.structure.exact import Exact, attempt, with_identities
from estimable.diagnosis.structure.field import Singular, Uncovered
from estimable.model.structure import Structure
from estimable.symbolic.expression import Expr, symbol


def through_starts(structure: Structure, exact: Exact) -> tuple[list[str], list[str]]:
    """Those parameters, and the states whose starts they rest on. None unless that is proved."""
    system, constants = structure.system, {*map(symbol, structure.constants)}
    if any(each.doses for each in structure.experiments):
        return [], []  # before a dose, an empty compartment is no assumption
    errors = {
        symbol(name, lag): symbol(name, ("error of the start", lag))
        for name, own in system.starts.items()
        if not isinstance(own, str)
        and name not in (*system.observed, *system.noise, *system.inputs)
        for lag, start in enumerate(own, start=not system.rates)
        if start.symbols <= constants
    }
    if not errors:
        return [], []

    def freed(starts: dict[Expr, Expr]) -> dict[Expr, Expr]:
        return {x: start + errors.get(x, 0) for x, start in starts.items()}

    unknowns = [*exact.point.values, *errors.values()]
    try:
        experiments = [replace(each, starts=freed(dict(each.starts))) for each in exact.experiments]
        found = with_identities(attempt(experiments, unknowns))
    except Uncovered, Singular:
        return [], []
    size, names = len(exact.point.values), [unknown.value[0] for unknown in unknowns]
    # A parameter that is lost anyway, or a start that matters to nothing, says nothing here.
    new = [
        i for i in range(size) if names[i] not in exact.unobservable and found.kernel[:, i].any()
    ]
    moved = found.kernel[found.kernel[:, new].any(axis=1)].any(axis=0)
    states = dict.fromkeys(names[i] for i in range(size, len(names)) if moved[i])
    return ([names[i] for i in new], list(states)) if found.proved else ([], [])
