"""The column that says when each row was measured."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.errors import DataError
from estimable.readers.tables import calendars, dates
from estimable.readers.tables.calendars import Calendar
from estimable.readers.tables.cells import CellError, is_missing
from estimable.readers.tables.table import Table, without_unit

NONE = "none"
_NAMES = ("time", "date", "year", "day", "t")
_AS_THEY_STAND = "Or name another column with --time, or read the rows as they stand: --time none."
_CLOCK = re.compile(r"(\d+):([0-5]\d)(?::([0-5]\d))?")
_DAY = 86_400  # seconds


@dataclass(frozen=True)
class Clock:
    """When each row of a table was measured."""

    table: Table
    columns: tuple[int, ...]  # several for a year and a month, or a date and a time of day
    values: Floats  # numbers, or days
    dates: Sequence[datetime] = ()

    @property
    def name(self) -> str:
        return " and ".join(self.table.header[column] for column in self.columns)

    @property
    def is_year(self) -> bool:
        return without_unit(self.table.header[self.columns[0]]) == "year"

    @property
    def written(self) -> list[float] | list[str]:
        """Each row's time for the report: its number, or its date as in 2024-05-31."""
        texts = [date.replace(tzinfo=None).isoformat() for date in self.dates]
        return [text.removesuffix("T00:00:00") for text in texts] or self.values.tolist()

    def in_order(self, series: Sequence[Indices]) -> list[Indices]:
        return [rows[np.argsort(self.values[rows], kind="stable")] for rows in series]

    def repeat(self, series: Sequence[Indices]) -> tuple[int, int] | None:
        for rows in self.in_order(series):
            for k in np.flatnonzero(np.diff(self.values[rows]) == 0):
                return rows[k], rows[k + 1]
        return None

    def calendar(self, series: Sequence[Indices]) -> Calendar:
        """For discrete time, with the rows of each series in order."""
        if pair := self.repeat(series):
            fix = "Keep one row for each step, and give different series a column 'series'."
            raise self._error(pair, "but a step has one observation", fix)
        series = self.in_order(series)
        if self.dates:
            found = calendars.of_dates(self.dates, series)
        else:
            found = calendars.of_numbers(self.values, series, self.is_year)
        if found.misfit:
            fix = "Correct them, or add an empty row for each step that is absent."
            raise self._error(found.misfit, "which fit no regular calendar with the rest", fix)
        return found

    def elapsed(self, series: Sequence[Indices]) -> tuple[Floats, str]:
        """For continuous time: the time of each row, and how it is counted."""
        if not self.dates and not self.is_year:
            fix = "The model starts at time 0, so count from its start."
            self.table.refuse(self.values < 0, self.columns[0], "which is negative", fix)
            return self.values, "from 0"
        times = self.values.copy()
        if self.dates and self.is_year:
            times = np.array(
                [d.year + (d.month - 1) / 12 + (d.day - 1) / 365.25 for d in self.dates]
            )
        for rows in series:
            times[rows] -= times[rows].min()
        return times, f"in {'years' if self.is_year else 'days'} from the first row"

    def _error(self, rows: tuple[int, int], problem: str, fix: str) -> DataError:
        cells = [" ".join(self.table.rows[row][c] for c in self.columns) for row in rows]
        held = " and ".join(dict.fromkeys(map(repr, cells)))
        cause = f"In '{self.name}', {self.table.named(*rows)} hold {held}, {problem}."
        return DataError(cause, f"{fix} {_AS_THEY_STAND}", self.table.place(rows[1]))


def time_columns(table: Table, time: str | None, taken: Collection[int]) -> list[tuple[int, ...]]:
    """The columns that may give the time, the likeliest first. `taken` ones are never picked."""
    if time is not None and time.lower() == NONE:
        return []
    free = [column for column in range(len(table.header)) if column not in taken]
    by_name = {without_unit(table.header[column]): column for column in reversed(free)}
    named = [by_name[name] for name in _NAMES if name in by_name]
    if time is not None:
        named = [*table.find([time], [time]).values()]
    elif not named:
        named = [column for column in free if _holds_dates(table, column)]
    return [_with_its_parts(table, column, by_name) for column in named]


def read_clock(
    table: Table, candidates: Sequence[tuple[int, ...]], series: Sequence[Indices], regular: bool
) -> Clock:
    """Of several columns, such as a year and a day, the first that tells all rows apart."""
    if len(candidates) > 1 and without_unit(table.header[candidates[0][0]]) not in _NAMES:
        names = " and ".join(f"'{table.header[columns[0]]}'" for columns in candidates)
        fix = "Name one with --time, or read the rows as they stand: --time none."
        raise DataError(f"The columns {names} all hold dates.", fix, table.top)
    for columns in candidates if len(candidates) > 1 else ():
        with suppress(DataError):
            if not (clock := _clock(table, columns, series, regular)).repeat(series):
                return clock
    return _clock(table, candidates[0], series, regular)


def _with_its_parts(table: Table, column: int, by_name: dict[str, int]) -> tuple[int, ...]:
    name = without_unit(table.header[column])
    if name == "year" and "month" in by_name:
        return column, *(by_name[part] for part in ("month", "day") if part in by_name)
    if name == "year" and "quarter" in by_name:
        return column, by_name["quarter"]
    pair = tuple(by_name[part] for part in ("date", "time") if part in by_name)
    if column in pair and len(pair) == 2 and all(":" in cell for cell in table.cells(pair[1])):
        return (column,) if _holds_dates(table, pair[1]) else pair
    return (column,)


def _holds_dates(table: Table, column: int) -> bool:
    """Judged by its first cell, so that a slip further down is an error and is not passed over."""
    first = table.rows[0][column]
    # Without a year in full, 3-8-16 may as well be a code.
    if not re.search(r"(1[5-9]|2[01])\d\d|\d/\d\d?/\d|\d\d\.\d\d\.\d\d|[A-Za-z]{3}-\d\d", first):
        return False
    if table.holds_numbers(column):
        return len(first) == len("20240131") and dates.is_compact(table.cells(column))
    with suppress(CellError):
        return bool(dates.readings([first]))
    return False


def _clock(
    table: Table, columns: tuple[int, ...], series: Sequence[Indices], regular: bool
) -> Clock:
    try:
        first, *others = _readings(table, columns)
    except DataError as error:
        raise DataError(error.cause, f"{error.fix} {_AS_THEY_STAND}", error.place) from None
    if not others:
        return first
    # Read the wrong way round, a monthly series is twelve days of each year.
    steps = {}
    for clock in (first, *others) if regular else ():
        with suppress(DataError):
            if (found := clock.calendar(series)).is_dense:
                steps[np.concatenate([*clock.in_order(series), *found.steps]).tobytes()] = clock
    if len(steps) == 1:
        return steps.popitem()[1]
    row = next(row for row, date in enumerate(first.dates) if date != others[0].dates[row])
    predicate = f"holds {table.rows[row][columns[0]]!r}, in which the day or the month may be first"
    raise table.error(row, columns[0], predicate, f"Write dates as 2024-05-31. {_AS_THEY_STAND}")


def _readings(table: Table, columns: tuple[int, ...]) -> Iterator[Clock]:
    parts = [table.cells(column) for column in columns]
    for column, cells in zip(columns, parts, strict=True):
        empty = np.array(list(map(is_missing, cells)))
        table.refuse(empty, column, "but each row needs its time", "Fill it in, or delete the row.")
    if without_unit(table.header[columns[-1]]) == "quarter" and len(columns) == 2:
        parts[1] = [f"Q{cell}" if cell.isdigit() else cell for cell in parts[1]]
    cells = list(map(" ".join, zip(*parts, strict=True)))
    if all(clocks := list(map(_CLOCK.fullmatch, cells))):
        hours = np.array([clock.groups("0") for clock in clocks if clock], float) @ [3600, 60, 1]
        fix = "Add a column 'date', since it may be on the next day."
        is_late = np.append(False, np.diff(hours) < -_DAY / 2)
        table.refuse(is_late, columns[0], "which is long before the row above", fix)
        yield Clock(table, columns, hours / 3600)
    elif len(columns) == 1 and not dates.is_compact(cells) and _is_number(table, columns[0]):
        yield Clock(table, columns, table.numbers(columns[0]))
    else:
        with table.reading(columns[0]):
            found = dates.readings(cells)
        for each in found:
            if len({date.tzinfo is None for date in each}) > 1:
                each = [date.replace(tzinfo=None) for date in each]
            days = np.array([(date - each[0]).total_seconds() for date in each]) / _DAY
            yield Clock(table, columns, days, each)


def _is_number(table: Table, column: int) -> bool:
    """By its first cell, as for dates."""
    return bool(re.fullmatch(r"[-+−]?[\d ,']*\.?\d*(,\d+)?([eE][-+]?\d+)?", table.rows[0][column]))
