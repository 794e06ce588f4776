"""Our side of each measurement in a Python process."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import estimable


@dataclass(frozen=True)
class Study:
    first: float  # seconds of the first call, which compiles
    stages: dict[str, float]  # seconds of each stage: the median over the later calls
    horizons: dict[int, Any]
    size: int  # bytes of the report's arrays
    arrays: dict[int, Any] | None


def study(model: Any, counts: Sequence[int], keep_arrays: bool = True, **settings: Any) -> Study:
    """One check for each K in `counts`. The findings are those of the last."""
    seconds = []
    for count in counts:
        report = None  # so that two reports never share the memory
        report = estimable.check(model, K=count, **settings)
        seconds.append(report.result.seconds)
    first, later = seconds[0], seconds[1:] or seconds
    return Study(
        sum(first.values()),
        {stage: median(each[stage] for each in later) for stage in first},
        {horizon.T: horizon for horizon in report},
        _bytes(report.arrays),
        report.arrays if keep_arrays else None,
    )


def _bytes(value: Any) -> int:
    if hasattr(value, "__dataclass_fields__"):
        value = vars(value)
    if isinstance(value, dict):
        return sum(map(_bytes, value.values()))
    return getattr(value, "nbytes", 0)


def checks(path: Path, calls: int, **settings: Any) -> list[tuple[float, dict[str, Any]]]:
    """The seconds and JSON of each call. The first includes the imports."""
    results = []
    for _ in range(calls):
        started = time.perf_counter()
        report = estimable.check(estimable.load(path), **settings)
        results.append((time.perf_counter() - started, report.to_dict()))
    return results


def lcd_points(dimension: int, count: int) -> tuple[float, Any]:
    estimable.design(2, 4, paper=True)  # imports, which the peer is not charged for either
    started = time.perf_counter()
    points = estimable.design(dimension, count, paper=True)
    return time.perf_counter() - started, points
