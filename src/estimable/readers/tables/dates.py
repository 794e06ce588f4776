"""Dates as people write them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from itertools import pairwise

from estimable.readers.tables.cells import CellError

# Each is matched against a cell's words and numbers, with one space between them.
_FORMS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y"),
    *("%d %b %Y", "%d %b %y", "%b %d %Y", "%Y %b %d"),
    *("%Y %m", "%m %Y", "%b %Y", "%b %y", "%Y %b", "%Y m %m", "%G w %V %u"),
)
_CLOCK = re.compile(r"(?i)[ T,]+(\d\d?):(\d\d)(?::(\d\d))? ?(?:([ap])m)?$")
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
# 20240131, 202401 and 2024.01, which are numbers too.
_COMPACT = re.compile(r"((?:1[89]|2[01])\d\d)\.?(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])?")
_NEAR_A_CENTURY = 90  # years; 68 and 69 are read as 2068 and 1969
_ISO = re.compile(r"\d{4}-\d\d-\d\d")


def is_compact(cells: Sequence[str]) -> bool:
    return all(map(_COMPACT.fullmatch, cells))


def readings(cells: Sequence[str]) -> list[list[datetime]]:
    """Each way to read all cells in one form. There are two if day and month can be swapped."""
    if all(map(_ISO.match, cells)):
        with suppress(ValueError):
            return [list(map(datetime.fromisoformat, cells))]
    found, furthest = [], 0
    # Nobody writes the month first with dots.
    for form in (f for f in _FORMS if not (f.startswith("%m %d") and "." in cells[0])):
        dates: list[datetime] = []
        with suppress(ValueError):
            for cell in cells:
                dates.append(_date(cell, form))
            found += [dates] * (dates not in found and _is_believable(dates, form))
        furthest = max(furthest, len(dates))
    if not found and furthest == len(cells):
        raise CellError(0, "does not give its year in full", "Write dates as 2024-05-31.")
    if not found:
        like = "a number or a date" if not furthest else "a date like those above"
        raise CellError(furthest, f"is not {like}", "Write dates as 2024-05-31.")
    return found


def _is_believable(dates: Sequence[datetime], form: str) -> bool:
    """A year of two digits may be put in the wrong century, and in "Jan 15" it may be a day."""
    if "%y" not in form:
        return True
    is_daily = form == "%b %y" and 2 * sum(a.month == b.month for a, b in pairwise(dates)) > len(
        dates
    )
    return max(dates).year - min(dates).year < _NEAR_A_CENTURY and not is_daily


def _date(cell: str, form: str) -> datetime:
    if compact := _COMPACT.fullmatch(cell):
        cell = " ".join(filter(None, compact.groups()))
    clock = _CLOCK.search(cell)
    text = " ".join(re.findall(r"\d+|[^\W\d_]+", cell[: clock and clock.start()].lower()))
    text = re.sub(r"^(mon|tue|wed|thu|fri|sat|sun)\w* |(?<=\d) (st|nd|rd|th)\b", "", text)
    text = re.sub(rf"\b({_MONTHS})[a-z]+", r"\1", text)
    text = re.sub(r"\bq ([1-4])\b", lambda quarter: str(3 * int(quarter[1]) - 2), text)
    date = datetime.strptime(text + " 1" * ("%u" in form), form)
    if not clock:
        return date
    hour, minute, second = (int(part or 0) for part in clock.groups()[:3])
    hour = hour % 12 + 12 * (clock[4].lower() == "p") if clock[4] else hour
    return date.replace(hour=hour, minute=minute, second=second)
