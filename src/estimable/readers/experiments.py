"""The experiments of a model file: from its keys, and back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from estimable.arrays import Floats
from estimable.errors import ModelError
from estimable.model.experiment import (
    AFTER_MEASUREMENTS,
    BEFORE_MEASUREMENTS,
    Dose,
    Experiment,
    Measurement,
    Schedule,
)
from estimable.model.source import Source
from estimable.model.system import System
from estimable.readers.formulas.translate import Scope
from estimable.readers.inputs import read_input
from estimable.readers.schema import DoseEntry, ExperimentEntry, Keys, TimesEntry, example
from estimable.spelling import declared, suggestion
from estimable.symbolic.expression import Expr, Operand, symbol
from estimable.symbolic.printing import to_text

_DOSE_NUMBERS = {"amount": None, "at": None, "duration": 0, "every": 0, "count": 1}  # and defaults
_REPLACED = {
    "T": "The lists 'at' say when to measure.",
    "series": "Give each experiment its own 'series'.",
    "times": "Give each variable its own times: at = { y = [...], z = [...] }.",
}


def read_experiments(keys: Keys, system: System, source: Source) -> tuple[Experiment, ...]:
    inputs = {}
    for name, entry in keys.inputs.items():
        with source.at("inputs", name):
            inputs[name] = read_input(name, entry, source.folder)
    if keys.experiment:
        for key, fix in _REPLACED.items():
            if getattr(keys, key):
                cause = f"'{key}' cannot stand beside [[experiment]]."
                raise ModelError(cause, f"Remove it. {fix}", source.place(key))
        listed = [_experiment(i, entry, system, source) for i, entry in enumerate(keys.experiment)]
        return with_inputs(listed, inputs)
    times = {}
    for name, schedule in keys.times.items():
        with source.at("times", name):
            times[observed_name(name, system, "has measurement times")] = _schedule(schedule)
    rows = [len(values) for values in inputs.values() if values.ndim == 2]
    series, horizons = keys.series or min(rows, default=1), tuple(keys.T or ())
    return (Experiment(series=series, inputs=inputs, times=times, horizons=horizons),)


def with_inputs(
    experiments: Sequence[Experiment], inputs: Mapping[str, Floats]
) -> tuple[Experiment, ...]:
    """The rows of an input that differs between series go to the experiments in turn."""
    result, first = [], 0
    for experiment in experiments:
        rows = slice(first, first := first + experiment.series)
        own = {
            name: values[rows] if values.ndim == 2 else values for name, values in inputs.items()
        }
        result.append(replace(experiment, inputs={**experiment.inputs, **own}))
    return tuple(result)


def observed_name(written: str, system: System, role: str) -> str:
    if name := declared(written, system.observed):
        return name
    fix = suggestion(written, system.observed, "This is for the variables in 'observed'.")
    raise ModelError(f"'{written}' {role}, but is not observed.", fix)


def _schedule(entry: TimesEntry) -> Schedule:
    if (entry.steps is None) == (entry.every is None):
        raise ModelError("Give either a list of steps or 'every'.", example("times"))
    steps = entry.steps or []
    if len(set(steps)) < len(steps):
        raise ModelError(
            "A step is listed twice.",
            "List each once. For repeated measurements, use 'at' in an [[experiment]].",
        )
    return Schedule(tuple(sorted(steps)), entry.every)


def _experiment(index: int, entry: ExperimentEntry, system: System, source: Source) -> Experiment:
    path = "experiment", index
    at = entry.at if isinstance(entry.at, dict) else dict.fromkeys(system.observed, entry.at)
    measurements = []
    for written, times in at.items():
        with source.at(*path, "at", written):
            name = observed_name(written, system, "has measurement times")
        measurements += [Measurement(name, time) for time in sorted(times)]
    constants = {}
    for written, value in entry.constants.items():
        if not (constant := declared(written, system.constants)):
            fix = "Declare it in [constants], with its usual value."
            raise ModelError(
                f"The experiment sets '{written}', which is not a constant.",
                suggestion(written, system.constants, fix),
                source.place(*path, "constants", written),
            )
        constants[constant] = value
    rank = AFTER_MEASUREMENTS if entry.troughs else BEFORE_MEASUREMENTS
    doses = [
        _dose(dose, rank, system, source, (*path, "doses", k)) for k, dose in enumerate(entry.doses)
    ]
    return Experiment(
        name=entry.name,
        series=entry.series,
        measurements=tuple(measurements),
        shares_times=not isinstance(entry.at, dict),
        doses=tuple(doses),
        constants=constants,
        place=source.place(*path, "at"),
    )


def _dose(
    entry: DoseEntry, rank: float, system: System, source: Source, path: tuple[str | int, ...]
) -> Dose:
    known = {name: symbol(name) for name in system.constants}
    known |= {n: f for n, f in system.derived.items() if f.symbols <= set(known.values())}
    only = "A dose uses only constants. What the system does to it goes in [dosing]."
    scope = Scope(
        known, barred=dict.fromkeys([*system.parameters, *system.derived], only), advice=only
    )
    numbers: dict[str, Operand] = {}
    for key in _DOSE_NUMBERS:
        if (text := getattr(entry, key)) is not None:
            with source.at(*path, key):
                formula = scope.parse(text)
            numbers[key] = formula.value if formula.op == "number" else formula
    if "every" in numbers and "count" not in numbers:
        fix = "Add 'count', the number of doses in all."
        raise ModelError("A dose with 'every' does not say how often.", fix, source.place(*path))
    into = declared(entry.into, [rate.name for rate in system.rates]) or entry.into
    return Dose(into, **numbers, rank=rank, place=source.place(*path, "into"))


def written_times(experiment: Experiment) -> list[float] | dict[str, list[float]]:
    """One list if it serves all variables, else one for each."""
    return next(iter(experiment.at.values())) if experiment.shares_times else experiment.at


def experiment_keys(experiment: Experiment) -> dict[str, object]:
    """Its table in a model file, which cannot say in which order rows of one time come."""
    doses = [
        {"into": dose.into}
        | {k: _written(v) for k, usual in _DOSE_NUMBERS.items() if (v := getattr(dose, k)) != usual}
        for dose in experiment.doses
    ]
    keys = {
        "name": experiment.name,
        "series": experiment.series if experiment.series > 1 else None,
        "at": written_times(experiment),
        "doses": doses,
        "troughs": bool(doses) and all(d.rank == AFTER_MEASUREMENTS for d in experiment.doses),
        "constants": {name: _written(value) for name, value in experiment.constants.items()},
    }
    return {key: value for key, value in keys.items() if value}


def _written(value: Operand) -> str | float:
    return to_text(value) if isinstance(value, Expr) else float(value)
