"""From the periods of a protocol to an experiment."""

import math
from collections.abc import Mapping, Sequence

from estimable.errors import ModelError
from estimable.model.experiment import BEFORE_MEASUREMENTS, Change, Experiment, Measurement
from estimable.model.source import located
from estimable.readers.petab.names import Names, at_start, own
from estimable.readers.petab.protocols import Period, Protocol
from estimable.symbolic.expression import Expr, Operand, number, substitute, symbol


def plain(value: Expr) -> Operand:
    return value.value if value.op == "number" else value


def experiment(
    protocol: Protocol,
    measurements: Sequence[Measurement],
    names: Names,
    constants: Mapping[str, float],
    restarts: bool,
) -> Experiment:
    """If a period `restarts`, the constants that it does not set have the model's values again."""
    first, *later = protocol.periods
    place = protocol.measurements[0].place
    varying = {symbol(own(name)) for name in names.targets}
    with located(place):
        current = start = _constants(first, names, constants)
        changes = []
        for period in later:
            before, values = {symbol(name): value for name, value in current.items()}, {}
            for name, setting in period.settings.items():
                with located(setting.row.place):
                    (values[name],) = substitute([names.resolved(setting.value)], before)
            # In a formula for a state, a constant would be read as it stands after the change.
            usual = {symbol(n): number(v) for n, v in constants.items() if symbol(n) in varying}
            states = {
                own(n): substitute([v], usual)[0] for n, v in values.items() if n in names.rates
            }
            new = {own(name): value for name, value in values.items() if own(name) in constants}
            if restarts:
                undone = {name: symbol(name) for name in current if not name.endswith(at_start(""))}
                new = undone | _constants(period, names, constants, starts=False)
            current = current | new
            changes.append(Change(period.time, _plain(new), BEFORE_MEASUREMENTS, states))
    if first.time == -math.inf and not later:
        changes.append(Change(min(0.0, *(m.time for m in measurements)), {}, BEFORE_MEASUREMENTS))
    return Experiment(
        name=protocol.name,
        measurements=tuple(measurements),
        constants=_plain(start),
        changes=tuple(changes),
        start=first.time,
        place=place,
    )


def _constants(
    period: Period, names: Names, constants: Mapping[str, float], starts: bool = True
) -> dict[str, Expr]:
    """The values that are not the system's own, in terms of those that are."""
    values = {}
    for name in sorted(name for name in names.targets if own(name) in constants):
        if setting := period.settings.get(name):
            with located(setting.row.place):
                values[own(name)] = names.resolved(setting.value, starting=True)
        elif name == at_start("time"):
            values[name] = number(period.time if math.isfinite(period.time) else 0)
        elif name in names.placeholders or (name.endswith(at_start("")) and not starts):
            continue
        elif (default := names.default(name)).symbols:
            values[own(name)] = default
    for _ in range(len(values) + 1):
        known = {symbol(name): value for name, value in values.items()}
        if not (
            waiting := [name for name, value in values.items() if value.symbols & known.keys()]
        ):
            return values
        values = dict(zip(values, substitute(values.values(), known), strict=True))
    raise ModelError(f"At the start of this experiment, '{waiting[0]}' depends on itself.")


def _plain(values: Mapping[str, Expr]) -> dict[str, Operand]:
    return {name: plain(value) for name, value in values.items()}
