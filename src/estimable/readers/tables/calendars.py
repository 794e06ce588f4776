"""The regular calendar that some dates or numbers lie on."""

import calendar
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.limits import MAX_HORIZON

_LONG_WEEKEND = 3  # days by which a month's first or last working day can move
_TICK = timedelta(microseconds=1)
_TICKS = {
    unit: timedelta(**{f"{unit}s": 1}) // _TICK
    for unit in ("week", "day", "hour", "minute", "second", "millisecond", "microsecond")
}
_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_ROUNDED = 0.02  # of a step: how far rounded times are off, as in 0.333 and 0.667
_ROUNDED_MONTH = 0.13  # likewise for months written as years, as in 2001.08 and 2001.17
_COMMON = 0.2  # a share of the gaps that stray dates do not reach
_DIGITS = 7  # decimals that are searched for a common step


@dataclass(frozen=True)
class Calendar:
    steps: list[Indices]  # for each series, the step of each row, from 0
    length: str  # of a step, in words
    # Two rows that are not one of its usual distances apart, if it does not fit.
    misfit: tuple[int, int] | None = None

    @property
    def absent(self) -> int:
        return sum(int(own[-1]) + 1 - len(own) for own in self.steps)

    @property
    def is_dense(self) -> bool:
        return self.absent <= sum(map(len, self.steps))


def of_dates(dates: Sequence[datetime], series: Sequence[Indices]) -> Calendar:
    """`series` holds the rows of each, in order of time and without repeats."""
    tried = []
    for ticks, units in _counts(dates):
        tried.append(_regular(ticks, series, units))
        if not tried[-1].misfit:
            return tried[-1]
    return tried[0]


def _counts(dates: Sequence[datetime]) -> Iterator[tuple[Indices, dict[str, int]]]:
    """The dates as counts of some unit, for each kind of calendar that they may follow."""
    if len({date.time() for date in dates}) > 1:
        yield np.array([(d - dates[0]) // _TICK for d in dates]), _TICKS
        return
    days = np.array([date.date() for date in dates], "datetime64[D]")
    months, day = days.astype("datetime64[M]").astype(int), np.array([d.day for d in dates])
    left = np.array([calendar.monthrange(d.year, d.month)[1] for d in dates]) - day
    if ((day == day.max()) | (left == 0)).all():  # the same day, as far as each month has it
        yield months, _MONTHS
    count = days.astype(int)
    weekdays = np.busday_count(days.min(), days)
    if np.is_busday(days).all() and np.ptp(count % 7) > 0 and weekdays.max() < np.ptp(count):
        yield weekdays, {"weekday": 1}
    yield count, {"week": 7, "day": 1}
    if min(np.ptp(day), np.ptp(left)) <= _LONG_WEEKEND:
        yield months, _MONTHS


def of_numbers(values: Floats, series: Sequence[Indices], are_years: bool) -> Calendar:
    months = 12 * (values - values.min())
    if are_years and np.allclose(months, months.round(), 0, _ROUNDED_MONTH):
        found = _regular(months.round().astype(int), series, _MONTHS)
        if not found.misfit:
            return found
    gaps = [np.diff(values[rows]) for rows in series]
    if not len(every := np.concatenate(gaps)):
        return Calendar([np.zeros(1, int) for _ in series], "1")
    step = every[every <= (1 + 2 * _ROUNDED) * every.min()].mean()
    step = every.sum() / np.round(every / step).sum()
    if np.allclose(every / step, np.round(every / step), 0, _ROUNDED):
        steps = [
            np.cumsum([0, *np.round(own / step).clip(max=MAX_HORIZON)]).astype(int) for own in gaps
        ]
        return Calendar(steps, f"{step:.4g}")
    digits = next((d for d in range(_DIGITS) if (values.round(d) == values).all()), _DIGITS)
    return _regular(np.round(values * 10**digits).astype(int), series, {}, 10.0**-digits)


def _regular(
    ticks: Indices, series: Sequence[Indices], units: dict[str, int], tick: float = 1
) -> Calendar:
    """Its step divides every gap. But one stray date must not turn weeks into days, so the step
    must be a common gap, or else most steps must have a row."""
    pairs = np.concatenate([np.column_stack([rows[:-1], rows[1:]]) for rows in series])
    gaps = ticks[pairs[:, 1]] - ticks[pairs[:, 0]]
    step = int(np.gcd.reduce(gaps)) or 1
    unit = next((unit for unit, size in units.items() if step % size == 0), None)
    count = step // units[unit] if unit else step * tick
    length = f"{count:g} {unit}{'s' * (count != 1)}" if unit else f"{count:g}"
    found = Calendar([(ticks[rows] - ticks[rows[0]]) // step for rows in series], length)
    if not len(gaps):
        return found
    sizes, times = np.unique(gaps, return_counts=True)
    usual = sizes[times.argmax()]
    is_common = (gaps == step).sum() >= max(2, _COMMON * len(gaps))
    if gaps.all() and (usual == step or is_common or found.is_dense):
        return found
    earlier, later = pairs[np.argmax((gaps % max(usual, 1) != 0) | (gaps == 0))].tolist()
    return Calendar(found.steps, length, (earlier, later))
