"""A check at each of many values of the parameters or constants."""

import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any

from estimable.errors import ModelError
from estimable.readers.model import DEFAULT_HORIZONS, Model
from estimable.report.saving import Directory, check_writable
from estimable.report.sweep import SweepReport
from estimable.results.check import Settings
from estimable.results.sweep import Point, Sweep
from estimable.study.check import check
from estimable.study.settings import read_horizons, read_settings, versions, whole_number
from estimable.study.sweeping.journal import Journal
from estimable.study.sweeping.points import Values, points_of, read_axes
from estimable.study.work import Progress, completed


def sweep(
    model: Model,
    vary: Mapping[str, Values],
    T: int | Iterable[int] | None = None,
    K: int | None = None,
    *,
    samples: int | None = None,
    quick: bool = False,
    estimators: str | Iterable[str] | None = None,
    marginal: str = "auto",
    design: str = "auto",
    seed: int = 0,
    out: Directory | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> SweepReport:
    """At which values can the model be estimated, and how well?

    Args:
        vary: For each parameter or constant, its values or a text like "0.1:0.9:9". Every
            combination is studied. With `samples`, the two ends of its range.
        T: One horizon or several. By default those of the model's file, or else 50.
        K: Fit so many design data sets at each point. By default none are fitted.
        samples: Study so many points that fill the ranges evenly, instead of a grid.
        out: Keep each finished point in this directory, reuse those that it already holds, and
            save the report there.

    The other arguments are those of `check`.
    """
    started = time.perf_counter()
    count = Settings().K if K is None else K
    settings = read_settings(count, quick or K is None, False, estimators, marginal, design, seed)
    steps = read_horizons(model, T, 1 if settings.quick else settings.K)
    if T is None and model.horizons is DEFAULT_HORIZONS:
        steps = steps[-1:]
    samples = None if samples is None else whole_number("The number of samples", samples)
    axes = read_axes(model.structure, vary, sampled=samples is not None)
    wanted = points_of(axes, samples, settings.seed)
    study: dict[str, Any] = {"model": model.to_dict(), "T": steps, "versions": versions()}

    journal = None
    if out is not None:
        check_writable(out)
        # Nothing tells one Python function from another, so only written equations resume.
        if "equations" in study["model"]:
            journal = Journal(out, study | {"settings": settings.model_dump()})
    points = [journal.read(values) if journal else None for values in wanted]
    missing = [index for index, point in enumerate(points) if point is None]
    tasks = [partial(_study_point, model, wanted[index], steps, settings) for index in missing]
    for position, point in completed(tasks, "Points", executor, progress):
        points[missing[position]] = point
        if journal:
            journal.write(point)

    result = Sweep(
        points=[point for point in points if point],
        vary=axes,
        samples=samples,
        resumed=len(wanted) - len(missing),
        settings=settings,
        seconds={"sweep": time.perf_counter() - started},
        **study,
    )
    report = SweepReport(result)
    if out is not None:
        report.save(out)
    return report


class _InPlace(Executor):
    """The points already fill the workers, so the tasks within one run where it does."""

    def submit(self, task: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(task(*args, **kwargs))
        return future


def _study_point(
    model: Model, values: dict[str, float], steps: list[int], settings: Settings
) -> Point:
    try:
        moved = model.with_values(values)
        report = check(moved, steps, **settings.model_dump(), executor=_InPlace())
    except ModelError as error:
        return Point(values=values, problem=error.cause)
    undrawn: dict[str, Any] = {"profiles": {}, "surface": None}
    return Point(values=values, horizons=[each.model_copy(update=undrawn) for each in report])
