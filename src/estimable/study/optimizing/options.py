"""What the options of `optimize` say, checked against the model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from estimable.arrays import Floats
from estimable.errors import SettingsError
from estimable.limits import MAX_TIMES
from estimable.readers.model import Model
from estimable.study.names import finite_number, known_name

AT, SERIES = "at", "series"
# A share of a window. Where its start has no information, a search stops this near to it.
_FINEST = 1e-7

# Text as on the command line, a range (low, high), a list to choose from, or nothing for series.
type Allowed = str | tuple[float, float] | Sequence[float] | None


@dataclass(frozen=True, eq=False)
class Window:
    """A closed range, or only some values in it."""

    lower: float
    upper: float
    values: Floats | None = None  # sorted

    def nearest(self, wanted: Floats) -> Floats:
        if self.values is None:
            at_start = wanted < self.lower + _FINEST * (self.upper - self.lower)
            return np.where(at_start, self.lower, np.minimum(wanted, self.upper))
        return self.values[np.searchsorted((self.values[1:] + self.values[:-1]) / 2, wanted)]

    def __str__(self) -> str:
        if self.values is None:
            return f"{self.lower:.15g}:{self.upper:.15g}"
        return ",".join(f"{value:.15g}" for value in self.values)


def read_vary(model: Model, vary: Mapping[str, Allowed] | str) -> dict[str, Window | None]:
    """The window of `at`, and of each input and constant. `series` has none."""
    system = model.system
    windows: dict[str, Window | None] = {}
    known = [AT, SERIES, *system.inputs, *system.constants]
    for written, allowed in ({vary: None} if isinstance(vary, str) else vary).items():
        if written in system.parameters and written not in known:
            raise SettingsError(
                f"'{written}' is a parameter, which no experiment can choose.",
                f"If you are unsure of its value, use --over {written}=LOW:HIGH.",
            )
        name = known_name(written, known, "input or constant", windows)
        if name == SERIES and allowed not in (None, "", True):
            raise SettingsError(
                "The series keep their total, and take no range.", "Use --vary series."
            )
        windows[name] = None if name == SERIES else _window(name, allowed)
    if not windows:
        raise SettingsError("Nothing is to be varied.", "Use, for example, --vary at=0:24.")
    if (times := windows.get(AT)) and times.lower < 0:
        raise SettingsError("The window of 'at' begins before 0.", "Time starts at 0.")
    return windows


def read_over(model: Model, over: Mapping[str, Allowed]) -> dict[str, tuple[float, float]]:
    ranges: dict[str, tuple[float, float]] = {}
    for written, allowed in over.items():
        name = known_name(written, model.system.parameters, "parameter", ranges)
        window, own = _window(name, allowed), model.system.parameters[name]
        if window.values is not None:
            raise SettingsError(f"--over needs a range of {name}.", f"Write {name}=LOW:HIGH.")
        if window.lower < own.lower or window.upper > own.upper:
            bounds = f"({own.lower:.15g}, {own.upper:.15g})"
            raise SettingsError(f"The range {name}={window} goes beyond its bounds {bounds}.")
        ranges[name] = window.lower, window.upper
    return ranges


def read_subjects(model: Model, subjects: str | Iterable[str]) -> list[str]:
    names: list[str] = []
    known = [*model.system.parameters, *model.system.derived]
    for written in subjects.split(",") if isinstance(subjects, str) else subjects:
        names.append(known_name(written.strip(), known, "parameter or derived quantity", names))
    return names


def _window(name: str, allowed: Allowed) -> Window:
    fix = f"Give a range like {name}=0:24, or a list to choose from like {name}=1,2,4."
    if allowed is None or (isinstance(allowed, str) and not allowed.strip()):
        raise SettingsError(f"'{name}' needs the values that it may take.", fix)
    is_range = ":" in allowed if isinstance(allowed, str) else isinstance(allowed, tuple)
    parts = allowed.split(":" if is_range else ",") if isinstance(allowed, str) else allowed
    values = [finite_number(part, f"'{name}'", fix) for part in np.ravel(np.array(parts, object))]
    if not is_range and 0 < len(values) <= MAX_TIMES:
        return Window(min(values), max(values), np.unique(values))
    if len(values) != 2 or not values[0] < values[1]:
        raise SettingsError(f"The range of '{name}' needs a lower and then a higher end.", fix)
    return Window(values[0], values[1])
