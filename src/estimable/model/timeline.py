"""Cut the axis of time into steps, so that each event of an experiment falls between two.

A step begins with the doses that are given then, lasts some time, and ends with at most one
measurement of each variable. So a dose between two measurements adds a step at which nothing is
measured, and a repeated measurement adds one that takes no time.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from estimable.arrays import Flags, Floats, Indices
from estimable.errors import ModelError
from estimable.limits import MAX_DOSES, require_size
from estimable.model.experiment import Change, Dose, Experiment, Measurement
from estimable.model.source import located
from estimable.symbolic.evaluate import evaluate
from estimable.symbolic.expression import Expr, Operand, substitute, symbol
from estimable.symbolic.expression import number as expression

ROUNDING = 1e-12  # times that differ by less than this share are one: 3 * 0.1 is 0.3


class Given(NamedTuple):
    """One dose, in numbers."""

    into: str
    amount: float
    time: float
    duration: float


@dataclass
class Stretch:
    """One step of one experiment."""

    start: float
    end: float
    number: int  # the t of the equations, which extra steps share with the one they belong to
    doses: list[Given]
    constants: Mapping[str, Operand]  # the experiment's, as they then stand
    values: dict[str, Operand] = field(default_factory=dict)  # those of its measurements
    measured: dict[str, int] = field(default_factory=dict)  # places in the experiment's list
    resets: Sequence[Mapping[str, Expr]] = ()  # of states, in turn, when the step begins
    settles: bool = False  # it runs to the steady state, while `start` and `end` stand still


@dataclass(frozen=True, eq=False)
class Timeline:
    """The steps of each experiment. Shorter ones are filled up with steps that take no time."""

    stretches: list[list[Stretch]]
    horizon: int  # the largest number of distinct times of measurement

    @property
    def steps(self) -> int:
        return len(self.stretches[0])

    def table(self, attribute: str) -> Floats:
        """The `start`, `end` or `number` of each step, shaped (experiments, steps)."""
        return np.array([[getattr(s, attribute) for s in row] for row in self.stretches], float)

    def measured(self, name: str) -> Flags:
        return np.array([[name in step.measured for step in row] for row in self.stretches])

    def positions(self, experiment: int) -> Indices:
        """The step, from 0, of each of an experiment's measurements."""
        row = self.stretches[experiment]
        steps = {place: k for k, step in enumerate(row) for place in step.measured.values()}
        return np.array([steps[place] for place in range(len(steps))])


def timeline(
    experiments: Sequence[Experiment], constants: Mapping[str, float], tick: float | None
) -> Timeline:
    """`tick` is the length of a step where the equations need a regular one."""
    rows = []
    for experiment in experiments:
        with located(experiment.place):
            rows.append(_stretches(experiment, constants, tick))
    steps = max(map(len, rows))
    require_size(horizon=steps, series=sum(experiment.series for experiment in experiments))
    for row in rows:
        last = row[-1]
        row += [
            Stretch(last.end, last.end, last.number + 1 + k, [], last.constants, last.values)
            for k in range(steps - len(row))
        ]
    times = ([measurement.time for measurement in each.measurements] for each in experiments)
    return Timeline(rows, max(len(set(_snapped(own).values())) for own in times))


type _Event = tuple[float, float, Given | Change | int | None]  # a measurement by its place


def _stretches(
    experiment: Experiment, constants: Mapping[str, float], tick: float | None
) -> list[Stretch]:
    measurements, current = experiment.measurements, experiment.constants
    marks = _marks(measurements, experiment.start, tick)
    events: list[_Event] = [(m.time, m.rank, place) for place, m in enumerate(measurements)]
    events += [(change.time, change.rank, change) for change in experiment.changes]
    events += [(mark, math.inf, None) for mark in marks if tick]
    for dose in experiment.doses:
        with located(dose.place):
            for given in _expanded(dose, current, constants):
                events.append((given.time, dose.rank, given))
                events += [(given.time + given.duration, math.inf, None)] * (given.duration > 0)

    steps: list[Stretch] = []
    together: list[Stretch] = []  # the steps that end now, and that nothing has followed
    doses: list[Given] = []
    resets: list[Mapping[str, Expr]] = []
    now, passed, left = experiment.start, 0, len(measurements)

    def step_to(time: float) -> Stretch:
        nonlocal now, doses, resets, passed
        while _is_before(marks[passed], time):
            passed += 1
        ends = [t for t in (now, time) if math.isfinite(t)] or [steps[-1].end if steps else 0.0]
        step = Stretch(ends[0], ends[-1], passed + 1, doses, current, resets=resets)
        step.settles = now < time and math.isinf(time - now)
        steps.append(step)
        now, doses, resets = time, [], []
        together.append(steps[-1])
        return steps[-1]

    for time, _, event in _in_order(events):
        if time > now:
            together.clear()
            step_to(time)
        if isinstance(event, int):
            measurement = measurements[event]
            step = next((s for s in together if _has_room(s, measurement)), None) or step_to(time)
            step.measured[measurement.name] = event
            step.values |= measurement.values
            if not (left := left - 1):
                break
        elif event:
            together.clear()
            if isinstance(event, Change):
                current = {**current, **event.constants}
                resets += [event.states] if event.states else []
            else:
                doses.append(event._replace(time=time))
    return steps


def _marks(measurements: Sequence[Measurement], start: float, tick: float | None) -> list[float]:
    """The times at which the steps t = 1, 2, ... of the equations end."""
    if not measurements:
        raise ModelError("This experiment measures nothing.", "Give its times: at = [1, 2, 4].")
    times = sorted({measurement.time for measurement in measurements})
    if not all(start <= time for time in times):
        fault = "comes too early" if start else "is negative"
        raise ModelError(f"A time of measurement {fault}.", f"Time starts at {start:g}.")
    if not tick:
        return sorted(set(_snapped(times).values()))
    for time in times:
        if time <= 0 or abs(time - round(time / tick) * tick) > ROUNDING * time:
            raise ModelError(
                f"The equations move in steps of {tick:g}, and none ends at the time {time:g}.",
                f"Measure at multiples of {tick:g}, from {tick:g} on, or write the system in "
                "continuous time.",
            )
    require_size(horizon=round(times[-1] / tick))
    return [k * tick for k in range(1, round(times[-1] / tick) + 1)]


def _in_order(events: list[_Event]) -> list[_Event]:
    """By time and then by rank, with times that differ only by rounding made equal."""
    snapped = _snapped(time for time, _, _ in events)
    return sorted(((snapped[time], *rest) for time, *rest in events), key=lambda e: e[:2])  # type: ignore[misc]


def _snapped(times: Iterable[float]) -> dict[float, float]:
    snapped: dict[float, float] = {}
    last = -math.inf
    for time in sorted(set(times)):
        last = snapped[time] = time if _is_before(last, time) else last
    return snapped


def _is_before(early: float, late: float) -> bool:
    return early < late and not math.isclose(early, late, rel_tol=ROUNDING)


def _has_room(step: Stretch, measurement: Measurement) -> bool:
    """Whether it can share the step: no repeat, and no other value of any name."""
    agree = all(step.values.get(name, own) == own for name, own in measurement.values.items())
    return agree and measurement.name not in step.measured


def _expanded(
    dose: Dose, own: Mapping[str, Operand], constants: Mapping[str, float]
) -> Iterator[Given]:
    numbers = {
        key: _number(getattr(dose, key), own, constants)
        for key in ("amount", "at", "duration", "every", "count")
    }
    for key, value in numbers.items():
        if not math.isfinite(value) or (value < 0 and key != "amount"):
            fix = "It should be a finite number" + ", from 0 up" * (key != "amount") + "."
            raise ModelError(f"The '{key}' of a dose is {value:g}.", fix)
    amount, at, duration, every, count = numbers.values()
    if not (count.is_integer() and 1 <= count <= MAX_DOSES):
        fix = f"It should be a whole number, from 1 to the limit of {MAX_DOSES:,}."
        raise ModelError(f"The 'count' of a dose is {count:g}.", fix)
    if count > 1 and not every:
        raise ModelError("Repeated doses need the time between them.", "Add, say, every = 24.")
    return (Given(dose.into, amount, at + k * every, duration) for k in range(int(count)))


def _number(value: Operand, own: Mapping[str, Operand], constants: Mapping[str, float]) -> float:
    if not isinstance(value, Expr):
        return float(value)
    (value,) = substitute([value], {symbol(name): expression(v) for name, v in own.items()})
    return float(
        evaluate([value], {symbol(name): np.float64(v) for name, v in constants.items()})[0]
    )
