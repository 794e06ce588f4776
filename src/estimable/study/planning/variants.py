"""What each observed variable contributes, and what fixing each parameter would gain."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial

from estimable.diagnosis.bounds import bounds
from estimable.diagnosis.verdict import diagnose
from estimable.errors import ModelError
from estimable.model.structure import Schedule, Structure
from estimable.readers.model import Model
from estimable.report.reading import quantities
from estimable.results.check import Horizon, Verdict
from estimable.results.plan import Variant
from estimable.study.planning.sizes import Sizes

_WORTHWHILE = 0.95  # of the standard deviations; nearer to 1, a gain may be numerical noise


def variants(
    sizes: Sizes, size: int, verdict: Verdict
) -> tuple[dict[str, Variant], dict[str, Variant]]:
    """The model without each observed variable, and with each parameter fixed."""
    model, steps, longest = sizes.study(size)
    structure = model.structure
    plain = sizes.bounds(size).is_plain
    groups = (list(structure.observed), list(structure.parameters))
    sensors, parameters = (names if len(names) > 1 else [] for names in groups)
    tasks = [
        partial(_variant, model, name, steps, longest, verdict, plain)
        for name in (*sensors, *parameters)
    ]
    results = iter(sizes.run(tasks, "Alternatives"))
    return {name: next(results) for name in sensors}, {name: next(results) for name in parameters}


def best_to_fix(
    horizon: Horizon, fixing: Mapping[str, Variant], subjects: Collection[str]
) -> str | None:
    """It makes the most of the other subjects estimable, then shrinks their errors most."""
    before = quantities(horizon)

    def gain(fixed: str) -> tuple[int, float]:
        after = fixing[fixed]
        # To fix a subject, or all that it is derived from, is no way to estimate it.
        others = [name for name in subjects if after.crlb_sd.get(name, 0) != 0]
        rescued = sum(bool(after.observable[n]) and not before[n].observable for n in others)
        logs = [
            math.log((before[n].crlb_sd or abs(before[n].truth or 1)) / new)
            for n in others
            if (new := after.crlb_sd[n]) and (before[n].crlb_sd or not before[n].observable)
        ]
        return rescued, sum(logs) / max(len(logs), 1)

    best = max(fixing, key=gain, default=None)
    return best if best and gain(best) > (0, -math.log(_WORTHWHILE)) else None


def _variant(
    model: Model, name: str, steps: int, longest: int, before: Verdict, plain: bool
) -> Variant:
    structure = _changed(model.structure, name)
    # Knowing a parameter cannot give an observable model a ridge or a twin.
    stays = before == "observable" and name in model.structure.parameters
    try:
        found = bounds(structure, steps, longest, plain)
        verdict: Verdict = "not observable" if found.has_ridge else "observable"
        reason = f"The data {'do not ' * found.has_ridge}determine every parameter."
        table = found.quantities
        if found.doubt or not (found.has_ridge or stays):
            horizon = diagnose(structure, steps, longest, to_fit=False).horizon
            verdict, reason, table = horizon.verdict, horizon.reason, quantities(horizon)
    except ModelError as error:
        return Variant(verdict=None, reason=error.cause)
    return Variant(
        verdict=verdict,
        reason=reason,
        observable={name: each.observable for name, each in table.items()},
        crlb_sd={name: each.crlb_sd for name, each in table.items()},
    )


def _changed(structure: Structure, name: str) -> Structure:
    """With this variable never measured, or with this parameter known."""
    if name in structure.observed:
        return replace(structure, times={**structure.times, name: Schedule()})
    parameters = dict(structure.parameters)
    constants = {**structure.constants, name: parameters.pop(name).value}
    return replace(structure, parameters=parameters, constants=constants)
