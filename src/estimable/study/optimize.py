"""The experiment that says most."""

import time
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

import numpy as np

from estimable.errors import SettingsError
from estimable.model.experiment import Experiment
from estimable.readers.experiments import written_times
from estimable.readers.model import Model
from estimable.report.optimize import OptimizeReport
from estimable.report.reading import quantities
from estimable.results.check import Horizon
from estimable.results.optimize import Arm, OptimizeSettings, Optimum
from estimable.study.check import diagnose_model
from estimable.study.names import finite_number
from estimable.study.optimizing.aim import aim_of
from estimable.study.optimizing.choices import Choices, step_times
from estimable.study.optimizing.curves import MOST_EXPERIMENTS, curves
from estimable.study.optimizing.options import AT, Allowed, read_over, read_subjects, read_vary
from estimable.study.optimizing.stages import Found, best_point
from estimable.study.settings import read_horizons, versions, whole_number
from estimable.study.work import Progress, run_all

_AT_ONCE = 1e-4  # of the window of times


def optimize(
    model: Model,
    vary: Mapping[str, Allowed] | str,
    *,
    subjects: str | Iterable[str] = (),
    over: Mapping[str, Allowed] | None = None,
    apart: float = 0.0,
    T: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> OptimizeReport:
    """Which experiment of this size says most about the parameters?

    Args:
        vary: What may change. "at" stands for every time of measurement, and any other name for
            every value of an input, or a constant in each experiment. Each takes a range, as a
            tuple (0, 24) or "0:24", or a list to choose from. "series", which takes None, shares
            the series among the experiments anew.
        subjects: Minimise the sum of these quantities' squared relative Cramér-Rao errors, as
            `--for` does. Without any, maximise the determinant of the information.
        over: Ranges of parameters that are not well known, over which to average the criterion.
        apart: The least distance between two times of a list.
        T: The horizon of a model without experiments. By default its longest.
        seed: Varies the starts of the search.
    """
    started = time.perf_counter()
    windows, seed = read_vary(model, vary), whole_number("The seed", seed, least=0)
    apart = finite_number(apart, "--apart", "Give a length of time, like --apart 0.25.")
    if apart < 0 or (apart and AT not in windows):
        raise SettingsError("--apart is a distance between times, from 0 up, for --vary at.")
    settings = OptimizeSettings(
        vary={name: str(window) if window else None for name, window in windows.items()},
        apart=apart,
        subjects=read_subjects(model, subjects),
        over=read_over(model, over or {}),
        seed=seed,
    )
    steps = read_horizons(model, None if T is None else [T])[-1]
    choices, (aim, shifts) = Choices(model, steps, windows, apart), aim_of(model, settings)

    before = _check(model, steps, progress)
    found = best_point(choices, aim, shifts, seed, progress or Progress())
    improved = not np.array_equal(found.point, choices.given)
    better = choices.at(found.point) if improved else model
    after = _check(better, steps, progress) if improved else before

    old, new = (
        [choices.experiment(i, point) for i in range(len(model.experiments))]
        for point in (choices.given, found.point)
    )
    times = [t for each in (*old, *new) for own in each.at.values() for t in own if t < np.inf]
    end = 1.1 * max(times, default=0)
    result = Optimum(
        experiments=list(_arms(choices, better, new)),
        inputs={name: values.tolist() for name, values in better.inputs.items()},
        constants=dict(better.system.constants),
        before={name: each.crlb_sd for name, each in quantities(before).items()},
        after={name: each.crlb_sd for name, each in quantities(after).items()},
        efficiency=found.efficiency if _are_comparable(before, after, found, settings) else None,
        improved=improved,
        verdict=after.verdict,
        notes=list(_notes(choices, found, after, settings)),
        horizon=after,
        horizon_before=before,
        experiments_before=list(_arms(choices, model, old)),
        curves=[
            curve
            for index in range(min(len(old), MOST_EXPERIMENTS))
            for curve in (
                *curves(model, index, old[index], steps, end, "before"),
                *curves(better, index, new[index], steps, end, "after"),
            )
        ],
        exact=found.exact,
        candidates=found.candidates,
        model=better.to_dict(),
        model_before=model.to_dict(),
        settings=settings,
        versions=versions(),
        seconds={"search": time.perf_counter() - started},
    )
    return OptimizeReport(result, better)


def _check(model: Model, T: int, progress: Progress | None) -> Horizon:
    steps = model.structure.steps(T)
    task = partial(diagnose_model, model, steps, steps, to_fit=False)
    return run_all([task], "Verdict", None, progress, threaded=False)[0].horizon


def _arms(choices: Choices, model: Model, experiments: list[Experiment]) -> Iterator[Arm]:
    for experiment, layout in zip(experiments, choices.layouts, strict=True):
        if experiment.measurements:
            at = written_times(experiment)
        else:
            steps, rules = choices.steps, experiment.times
            ends = step_times(model, steps)
            own = {name: ends[rule.mask(steps)].tolist() for name, rule in rules.items()}
            at = dict.fromkeys(model.system.observed, ends.tolist()) | own if own else ends.tolist()
        constants = {name: experiment.constants[name] for name in layout.constants}
        fields = {"name": experiment.name, "series": experiment.series, "at": at}
        yield Arm.model_validate(fields | {"constants": constants})


def _are_comparable(
    before: Horizon, after: Horizon, found: Found, settings: OptimizeSettings
) -> bool:
    """No amount of data from an experiment makes up for what it cannot estimate."""
    if settings.subjects:
        asked = [quantities(each)[name] for each in (before, after) for name in settings.subjects]
        return all(quantity.observable is not False for quantity in asked)
    return all(each.rank is None or each.rank >= found.rank for each in (before, after))


def _notes(
    choices: Choices, found: Found, after: Horizon, settings: OptimizeSettings
) -> Iterator[str]:
    point = found.point
    if choices.crowding(point) or not np.allclose(choices.allowed(point), point, 1e-9, 0):
        yield "Your experiment breaks the limits that you set, and none within them is as good."
    for column in (
        each.column for own in choices.layouts for each in own.times if each.column >= 0
    ):
        window, value = choices.windows[column], point[column]
        if window.values is None and window.lower == 0 < value < _AT_ONCE * window.upper:
            yield (
                f"The time {value:g} stands for “as early as possible”. Start the window at the "
                "earliest time that you can measure."
            )
            break
    if not settings.subjects and found.rank < len(after.parameters):
        yield (
            f"No experiment that was tried determines more than {found.rank} of the "
            f"{len(after.parameters)} directions of the parameters, so only those count."
        )
