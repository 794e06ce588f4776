"""All that may vary, as one vector, and the experiments that such a vector stands for."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.errors import SettingsError
from estimable.limits import MAX_VARIED, require_size
from estimable.model.experiment import Experiment, Measurement
from estimable.model.lowering import tick
from estimable.model.system import DURATION
from estimable.model.timeline import ROUNDING
from estimable.readers.model import Model
from estimable.study.optimizing.options import AT, SERIES, Window
from estimable.symbolic.expression import Expr

_EVEN, _EARLY = 49, 24  # values in a grid: evenly spaced, and crowded where a curve begins
_GOLDEN = (5**0.5 - 1) / 2
_EARLIEST = 1e-4  # of the window, for the first of the crowded ones
_MOST_DOSES = 16  # after which a grid is crowded again


class Time(NamedTuple):
    """One time of an experiment, at which these of its measurements are made."""

    column: int
    places: tuple[int, ...]


@dataclass(frozen=True)
class Layout:
    """The columns that belong to one experiment."""

    times: list[Time]
    constants: dict[str, int]
    inputs: dict[str, Indices]  # shaped like the part of the input that the study uses
    series: int | None


class Choices:
    def __init__(
        self, model: Model, steps: int, windows: Mapping[str, Window | None], apart: float
    ) -> None:
        if AT in windows and not model.structure.timeline:
            model = _on_time_axis(model, steps)
        if SERIES in windows and (
            len(model.experiments) < 2 or any(u.ndim == 2 for u in model.inputs.values())
        ):
            raise SettingsError(
                "--vary series needs several experiments, and no input that differs by series.",
                "To find how many series are needed, use: estimable plan --over series.",
            )
        self.model, self.steps, self.apart = model, steps, apart
        self.windows: list[Window] = []
        self.grids: list[Floats] = []  # values that a global search tries; none for series
        self.groups: list[Indices] = []  # times that are kept apart
        self.dose_times: list[float] = []
        self._given: list[float] = []
        self._shared: dict[str, Indices] = {}
        self.layouts = [self._layout(i, windows) for i in range(len(model.experiments))]
        self.given = np.array(self._given)
        self.series = np.array([own.series for own in self.layouts if own.series is not None], int)
        self._columns: dict[Window, list[int]] = {}
        for column, window in enumerate(self.windows):
            self._columns.setdefault(window, []).append(column)

    def allowed(self, points: Floats, spaced: bool = True) -> Floats:
        """Within the windows and, if `spaced`, with times pushed apart."""
        points = points.copy()
        for group in self.groups if spaced else ():
            window, room = self.windows[group[0]], self.apart * np.arange(len(group))
            order = np.argsort(points[..., group], axis=-1, kind="stable")
            slack = np.take_along_axis(points[..., group], order, -1) - room
            falling = np.minimum.accumulate(slack[..., ::-1], axis=-1)[..., ::-1]
            slack = (np.maximum.accumulate(slack, axis=-1) + falling) / 2
            spread = np.clip(slack, window.lower, window.upper - room[-1]) + room
            points[..., group] = np.take_along_axis(spread, np.argsort(order, axis=-1), -1)
        for window, columns in self._columns.items():
            points[..., columns] = window.nearest(points[..., columns])
        return points

    def crowding(self, points: Floats) -> Floats:
        """How many neighbouring times are too close."""
        gaps = [np.diff(np.sort(points[..., group]), axis=-1) for group in self.groups]
        close = [(gap < self.apart * (1 - 1e3 * ROUNDING)).sum(axis=-1) for gap in gaps]
        return np.sum(close, axis=0) + np.zeros(points.shape[:-1])

    def experiment(
        self, index: int, point: Floats, only: Sequence[Time] | None = None
    ) -> Experiment:
        """One experiment at a point, or `only` some of its measurements."""
        given, own = self.model.experiments[index], self.layouts[index]
        measurements = dict(enumerate(given.measurements)) if only is None else {}
        for column, places in own.times if only is None else only:
            for place in places:
                old = given.measurements[place]
                measurements[place] = old if column < 0 else replace(old, time=float(point[column]))
        inputs = dict(given.inputs)
        for name, columns in own.inputs.items():
            inputs[name] = inputs[name].copy()
            inputs[name][..., : columns.shape[-1]] = point[columns]
        return replace(
            given,
            measurements=tuple(measurements.values()),
            constants={**given.constants, **{n: float(point[c]) for n, c in own.constants.items()}},
            inputs=inputs,
            horizons=() if given.measurements else (self.steps,),
            series=given.series if own.series is None else int(point[own.series]),
        )

    def at(self, point: Floats) -> Model:
        """The whole model at a point, without experiments that have no series."""
        experiments = [self.experiment(i, point) for i in range(len(self.layouts))]
        if self.model.structure.timeline:
            return self.model.with_experiments([each for each in experiments if each.series])
        (only,) = experiments
        values = {name: float(point[column]) for name, column in self.layouts[0].constants.items()}
        plain = replace(only, constants={})
        return self.model.with_values(values).with_experiments([plain])

    def _layout(self, index: int, windows: Mapping[str, Window | None]) -> Layout:
        experiment, system = self.model.experiments[index], self.model.system
        times, constants, inputs, series = [], {}, {}, None
        for name, window in windows.items():
            if window is None:
                everyone = Window(0, self.model.structure.series)
                series = int(self._add([experiment.series], everyone, np.empty(0))[0])
            elif name == AT:
                times = self._times(index, window)
            elif name in system.constants:
                value = experiment.constants.get(name, system.constants[name])
                if isinstance(value, Expr):
                    raise SettingsError(
                        f"An experiment sets '{name}' by a formula, so it cannot vary."
                    )
                constants[name] = int(self._add([value], window, _grid(window))[0])
            else:
                values = experiment.inputs[name][..., : self._used()]
                if values.ndim == 2 or name not in self._shared:
                    self._shared[name] = self._add(values, window, _grid(window))
                inputs[name] = self._shared[name]
        return Layout(times, constants, inputs, series)

    def _used(self) -> int:
        line = self.model.structure.timeline
        return int(line.table("number").max()) if line else self.steps

    def _times(self, index: int, window: Window) -> list[Time]:
        experiment, line = self.model.experiments[index], self.model.structure.timeline
        assert line, "the model has been put on the axis of time"
        if length := tick(self.model.system):
            window, system = _on_ticks(window, length, self.model), self.model.system
            if any(leaf.value[0] in system.observed and leaf.value[1] for leaf in system.symbols):
                self.apart = max(
                    self.apart, length
                )  # such a variable is a state: it has no repeats
        doses = [dose.time for step in line.stretches[index] for dose in step.doses]
        self.dose_times += doses
        grid = _grid(window, sorted(set(doses))[-_MOST_DOSES:])
        # The same time and repeat of each variable move together, if one list serves them all.
        together: dict[tuple[str, float, int], list[int]] = {}
        repeats: dict[tuple[str, float], int] = {}
        for place, each in enumerate(experiment.measurements):
            repeat = repeats[each.name, each.time] = repeats.get((each.name, each.time), 0) + 1
            key = "" if experiment.shares_times else each.name, each.time, repeat
            together.setdefault(key, []).append(place)
        times, lists = [], dict[str, list[int]]()
        for (name, time, _), places in together.items():
            column = int(self._add([time], window, grid)[0]) if math.isfinite(time) else -1
            times.append(Time(column, tuple(places)))
            lists.setdefault(name, []).extend([column] * (column >= 0))
        for columns in lists.values():
            if self.apart * (len(columns) - 1) > (window.upper - window.lower) * (1 + ROUNDING):
                raise SettingsError(
                    f"{len(columns)} times that are {self.apart:g} apart do not fit the window.",
                    "Widen the window, or lower --apart.",
                )
            self.groups += [np.array(columns)] * (self.apart > 0 and len(columns) > 1)
        return times

    def _add(self, values: Floats | list[float], window: Window, grid: Floats) -> Indices:
        first, count = len(self._given), np.size(values)
        if first + count > MAX_VARIED:
            cause = f"More values are to be varied than the limit of {MAX_VARIED:,}."
            raise SettingsError(cause, "Vary fewer, or choose a smaller T.")
        self._given += np.ravel(values).tolist()
        self.windows += [window] * count
        self.grids += [grid] * count
        return first + np.arange(count).reshape(np.shape(values))


def _grid(window: Window, doses: Sequence[float] = ()) -> Floats:
    """Curves change fastest where they begin: at the window's start, and after each dose."""
    span = window.upper - window.lower
    if window.values is not None and len(window.values) <= 2 * (_EVEN + _EARLY):
        return window.values
    parts = [np.linspace(window.lower, window.upper, _EVEN)]
    # These fall between the others, and in step with no cycle.
    parts.append(window.lower + span * (np.arange(1, _EVEN) * _GOLDEN % 1))
    if window.lower >= 0:
        parts.append(window.lower + span * np.geomspace(_EARLIEST, 0.3, _EARLY))
    for dose in (dose for dose in doses if window.lower < dose <= window.upper):
        parts.append(dose + span * np.array([-_EARLIEST, 0, *np.geomspace(1e-3, 0.05, 5)]))
    return np.unique(window.nearest(np.concatenate(parts)))


def _on_ticks(window: Window, length: float, model: Model) -> Window:
    """Equations that move in steps can be measured only where one ends."""
    reach = [u.shape[-1] for u in model.inputs.values()] + [*(model.system.longest or ())[:1]]
    first = max(math.ceil(window.lower / length - 1e-9), 1)
    last = min([math.floor(window.upper / length + 1e-9), *reach])
    require_size(horizon=max(last, 1))
    ticks = np.arange(first, last + 1) * length
    if window.values is not None:
        ticks = ticks[np.abs(window.nearest(ticks) - ticks) <= 1e3 * ROUNDING * ticks]
    if not len(ticks):
        raise SettingsError(
            f"The equations move in steps of {length:g}, and none ends at {window}."
        )
    return Window(ticks[0], ticks[-1], ticks)


def step_times(model: Model, steps: int) -> Floats:
    """When each step ends, in a model without [[experiment]]."""
    lengths = model.inputs.get("dt", model.system.constants.get("dt", 1.0))
    return np.cumsum(np.atleast_2d(lengths)[0, :steps] * np.ones(steps))


def _on_time_axis(model: Model, steps: int) -> Model:
    """The model with its steps of measurement written as an experiment's times."""
    (given,), system = model.experiments, model.system
    if system.dt is not DURATION and "dt" not in system.constants:
        fix = "Vary the lengths of the steps, as in --vary dt=0.1:2, or write an [[experiment]]."
        raise SettingsError("The model's own dt sets its times, so 'at' cannot vary.", fix)
    measurements = [
        Measurement(name, float(time))
        for name in system.observed
        for time, wanted in zip(
            step_times(model, steps),
            given.times[name].mask(steps) if name in given.times else [True] * steps,
            strict=True,
        )
        if wanted
    ]
    timed = Experiment(
        series=given.series,
        inputs=given.inputs,
        measurements=tuple(measurements),
        shares_times=not given.times,
    )
    return model.with_experiments([timed])
