"""What `sweep` finds. The fields are the keys of its JSON."""

from typing import Any

from estimable.results.check import Horizon, Settings
from estimable.results.record import FORMAT, Record


class Point(Record):
    values: dict[str, float]
    horizons: list[Horizon] = []  # by rising T; empty where there is a problem
    problem: str | None = None  # why the model cannot be studied at these values


class Axis(Record):
    values: list[float]  # of a grid, or the two ends of a sampled range
    log: bool = False


class Sweep(Record):
    format: int = FORMAT
    points: list[Point]  # in a grid, the last name changes fastest
    vary: dict[str, Axis]
    samples: int | None  # None for a grid
    T: list[int]
    resumed: int  # points that an earlier run had finished
    model: dict[str, Any]
    settings: Settings
    versions: dict[str, str]
    seconds: dict[str, float]
