"""The conditions under which each measurement was made, in one form for both formats."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from estimable.model.source import located
from estimable.readers.petab.formulas import from_text
from estimable.readers.petab.tables import Problem, Row, by_id
from estimable.symbolic.expression import Expr


class Setting(NamedTuple):
    value: Expr
    row: Row


class Period(NamedTuple):
    time: float  # minus infinity for a pre-equilibration
    settings: dict[str, Setting]


@dataclass
class Protocol:
    name: str | None
    periods: list[Period]
    measurements: list[Row] = field(default_factory=list)


def read_protocols(problem: Problem, aliases: Mapping[str, str]) -> list[Protocol]:
    """Those that have measurements."""
    return list((_of_conditions if problem.version == 1 else _of_experiments)(problem, aliases))


def _of_conditions(problem: Problem, aliases: Mapping[str, str]) -> Iterator[Protocol]:
    conditions = {
        name: {
            aliases.get(target, target): _setting(row, target)
            for target in row.cells
            if target not in ("conditionId", "conditionName")
        }
        for name, row in by_id(problem.conditions, "conditionId").items()
    }
    found: dict[tuple[str, str], Protocol] = {}
    for row in problem.measurements:
        key = before, name = row.get("preequilibrationConditionId"), row["simulationConditionId"]
        periods = [Period(0.0, row.look_up("simulationConditionId", conditions, "condition"))]
        if before:
            settings = row.look_up("preequilibrationConditionId", conditions, "condition")
            name, periods = f"{name} after {before}", [Period(-math.inf, settings), *periods]
        found.setdefault(key, Protocol(name, periods)).measurements.append(row)
    yield from found.values()


def _of_experiments(problem: Problem, aliases: Mapping[str, str]) -> Iterator[Protocol]:
    conditions: dict[str, list[Row]] = {}
    for row in problem.conditions:
        conditions.setdefault(row["conditionId"], []).append(row)
    periods: dict[str, dict[float, dict[str, Setting]]] = {}
    for row in problem.experiments:
        settings = periods.setdefault(row["experimentId"], {}).setdefault(row.number("time"), {})
        rows = row.look_up("conditionId", conditions, "condition") if row.get("conditionId") else []
        for change in rows:
            if (target := aliases.get(change["targetId"], change["targetId"])) in settings:
                raise row.fault(f"'{target}' is set twice at this time.", "Set it once.")
            settings[target] = _setting(change, "targetValue")
    found: dict[str, Protocol] = {}
    for row in problem.measurements:
        name = row.get("experimentId")
        own = row.look_up("experimentId", periods, "experiment") if name else {0.0: {}}
        protocol = Protocol(name or None, [Period(time, own[time]) for time in sorted(own)])
        found.setdefault(name, protocol).measurements.append(row)
    yield from found.values()


def _setting(row: Row, column: str) -> Setting:
    with located(row.place):
        return Setting(from_text(row[column]), row)
