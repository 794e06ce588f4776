"""The values at which a sweep studies the model."""

import itertools
import math
from collections.abc import Iterable, Mapping
from fractions import Fraction

import numpy as np

from estimable.errors import SettingsError
from estimable.limits import MAX_POINTS
from estimable.model.structure import Structure
from estimable.results.sweep import Axis
from estimable.study.names import finite_number, known_name
from estimable.study.settings import whole_number

Values = str | float | Iterable[float]
_GRID = "Write a grid as LOW:HIGH:COUNT or LOW:HIGH:COUNT:log, or a list as 1,2,5."
_RANGE = "A sample needs a range, written LOW:HIGH or LOW:HIGH:log."


def read_axes(structure: Structure, vary: Mapping[str, Values], sampled: bool) -> dict[str, Axis]:
    if not isinstance(vary, Mapping) or not vary:
        raise SettingsError("A sweep needs something to vary.", 'For example {"a": "0.1:0.9:9"}.')
    known = [*structure.parameters, *structure.constants]
    axes: dict[str, Axis] = {}
    for written, values in vary.items():
        name = known_name(written, known, "parameter or constant", axes)
        axes[name] = _axis(f"Varying '{name}'", values, sampled)
    return axes


def points_of(axes: Mapping[str, Axis], samples: int | None, seed: int) -> list[dict[str, float]]:
    if samples is None:
        _require_few(math.prod(len(axis.values) for axis in axes.values()))
        rows: Iterable[Iterable[float]] = itertools.product(*(a.values for a in axes.values()))
    else:
        _require_few(samples)
        from scipy.stats import qmc

        # A longer Halton sample starts with the shorter one, so a sweep can be extended.
        shares = qmc.Halton(len(axes), rng=seed).random(samples)
        rows = (map(_between, axes.values(), row, strict=False) for row in shares.tolist())
    return [dict(zip(axes, row, strict=True)) for row in rows]


def _axis(subject: str, written: Values, sampled: bool) -> Axis:
    fix = _RANGE if sampled else _GRID
    spans = isinstance(written, str) and ":" in written
    parts: list[object]
    if isinstance(written, str):
        parts = [part.strip() for part in written.split(":" if spans else ",")]
    else:
        parts = list(written) if isinstance(written, Iterable) else [written]
    log = spans and parts[-1] == "log"
    numbers = [finite_number(part, subject, fix) for part in (parts[:-1] if log else parts)]
    if not numbers:
        raise SettingsError(f"{subject} needs at least one value.", fix)
    if not (spans or sampled):
        return Axis(values=_cleaned(numbers))
    if len(numbers) == 2 and not sampled:
        raise SettingsError(f"{subject} needs a count of values.", f"{fix} Or use --samples.")
    if len(numbers) not in ((2, 3) if spans else (2,)):
        raise SettingsError(f"{subject} cannot use {written!r}.", fix)
    ends = Axis(values=numbers[:2], log=log)
    if numbers[0] == numbers[1] or (log and min(ends.values) <= 0):
        raise SettingsError(f"{subject} needs two different{' positive' * log} ends.", fix)
    if sampled:
        return ends
    count = int(numbers[2]) if numbers[2].is_integer() else numbers[2]
    count = _require_few(whole_number("The count of a grid", count, least=2))
    values = [_between(ends, Fraction(i, count - 1)) for i in range(count)]
    return Axis(values=_cleaned(values), log=log)


def _between(ends: Axis, share: Fraction | float) -> float:
    if ends.log:
        return float(ends.values[0] ** (1 - share) * ends.values[1] ** share)
    # In exact decimals, so that a grid and its mirror image hold the same numbers.
    low, high = (Fraction(repr(end)) for end in ends.values)
    return float(low + (high - low) * Fraction(share))


def _cleaned(values: list[float]) -> list[float]:
    """Without rounding errors, as in -0.30000000000000004, which would step off a ridge."""
    error = 8 * np.finfo(float).eps * max(map(abs, values))
    crosses_zero = min(values) < 0 < max(values)

    def clean(value: float) -> float:
        short = 0.0 if crosses_zero and abs(value) < error else float(f"{value:.12g}")
        return short if abs(short - value) < error else value

    return list(dict.fromkeys(map(clean, values)))


def _require_few(count: int) -> int:
    if count > MAX_POINTS:
        raise SettingsError(
            f"The sweep has more points than the limit of {MAX_POINTS:,}.",
            "Use a coarser grid, or a sample of the ranges.",
        )
    return count
