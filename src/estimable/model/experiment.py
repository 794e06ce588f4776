"""What is done to a system, and what is measured of it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from estimable.arrays import Flags, Floats
from estimable.errors import Place
from estimable.symbolic.expression import Expr, Operand

# Events at one time happen in the order of their ranks. A measurement's is 0 unless it is given.
BEFORE_MEASUREMENTS, AFTER_MEASUREMENTS = -1.0, 1.0


@dataclass(frozen=True)
class Schedule:
    """The steps at which a variable is measured: a list, or every so many."""

    steps: tuple[int, ...] = ()
    every: int | None = None

    def mask(self, horizon: int) -> Flags:
        steps = np.arange(1, horizon + 1)
        return steps % self.every == 0 if self.every else np.isin(steps, self.steps)


@dataclass(frozen=True)
class Measurement:
    name: str
    time: float  # infinite for a measurement of the steady state
    rank: float = 0.0
    # Constants or inputs that have other values in the step that ends with this measurement.
    values: Mapping[str, Operand] = field(default_factory=dict)
    found: float = math.nan  # what was measured, where the data come with the model
    place: Place = field(default_factory=Place, compare=False)


@dataclass(frozen=True)
class Dose:
    """`count` doses, `every` so long, into a state. The numbers may be formulas of constants."""

    into: str
    amount: Operand
    at: Operand = 0.0
    duration: Operand = 0.0
    every: Operand = 0.0
    count: Operand = 1
    rank: float = BEFORE_MEASUREMENTS
    place: Place = field(default_factory=Place, compare=False)


@dataclass(frozen=True)
class Change:
    """Other values of constants from some time on, and of states at that time."""

    time: float
    constants: Mapping[str, Operand]
    rank: float = AFTER_MEASUREMENTS
    states: Mapping[str, Expr] = field(default_factory=dict)  # may use the states just before


@dataclass(frozen=True, eq=False)
class Experiment:
    """Series that are all treated alike.

    The simplest one has no `measurements`. It goes on for any number of steps, and measures at
    those in `times`. One with `measurements` lies on the axis of time, and ends with the last.
    """

    name: str | None = None
    series: int = 1
    # Each of shape (steps,), or (series, steps) where it differs between series.
    inputs: Mapping[str, Floats] = field(default_factory=dict)
    times: Mapping[str, Schedule] = field(default_factory=dict)
    horizons: tuple[int, ...] = ()  # the T to study when none is asked for
    measurements: tuple[Measurement, ...] = ()
    shares_times: bool = False  # whether one list of times serves all variables
    doses: tuple[Dose, ...] = ()
    # In place of the system's: numbers, or formulas of parameters and the system's constants.
    constants: Mapping[str, Operand] = field(default_factory=dict)
    changes: tuple[Change, ...] = ()
    start: float = 0.0  # from minus infinity, the system is at rest when the first event comes
    place: Place = field(default_factory=Place)

    @property
    def at(self) -> dict[str, list[float]]:
        """The sorted times of each variable that is measured."""
        times: dict[str, list[float]] = {}
        for measurement in self.measurements:
            times.setdefault(measurement.name, []).append(measurement.time)
        return {name: sorted(own) for name, own in times.items()}
