"""The keys of a model file and the shape of each value."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import PurePath
from typing import Annotated, Any

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationError,
)
from pydantic_core import ErrorDetails

from estimable import limits
from estimable.errors import ModelError
from estimable.model.parameter import Parameter
from estimable.model.source import NO_FILE, Source
from estimable.spelling import suggestion

FORMAT = 1


def _native(value: Any) -> Any:
    """NumPy's scalars and arrays, tuples and ranges as Python's numbers and lists."""
    if hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    return list(value) if isinstance(value, tuple | range) else value


def _listed(value: Any) -> list[Any]:
    value = _native(value)
    return value if isinstance(value, list) else [value]


def _whole(value: Any) -> Any:
    value = _native(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _formula(value: Any) -> Any:
    """A number is a formula too."""
    value = _native(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("should be a finite number")
    return repr(value) if type(value) in (int, float) else value


def _joined(value: Any) -> Any:
    is_lines = isinstance(value, list | tuple) and all(isinstance(line, str) for line in value)
    return "\n".join(value) if is_lines else value


def _parameter(value: Any) -> Any:
    if isinstance(value, Parameter):
        return asdict(value)
    return dict(value) if isinstance(value, Mapping) else {"value": value}


def _input(value: Any) -> Any:
    return dict(value) if isinstance(value, Mapping) else {"values": value}


def _schedule(value: Any) -> Any:
    return dict(value) if isinstance(value, Mapping) else {"steps": value}


Real = Annotated[float, BeforeValidator(_native)]
Finite = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_native)]
Step = Annotated[int, Field(ge=1, le=limits.MAX_HORIZON), BeforeValidator(_whole)]
Steps = Annotated[list[Step], Field(min_length=1, fail_fast=True), BeforeValidator(_listed)]
Formula = Annotated[str, BeforeValidator(_formula)]
Texts = Annotated[
    list[str], Field(max_length=limits.MAX_NAMES, fail_fast=True), BeforeValidator(_listed)
]
Series = Annotated[int, Field(ge=1, le=limits.MAX_SERIES), BeforeValidator(_whole)]
Times = Annotated[
    list[Annotated[Finite, Field(ge=0)]],
    Field(min_length=1, max_length=limits.MAX_TIMES, fail_fast=True),
    BeforeValidator(_listed),
]
# The tags are blank, and are left out of the path of a mistake.
At = Annotated[
    Annotated[Times, Tag(" ")] | Annotated[dict[str, Times], Field(min_length=1), Tag("  ")],
    Discriminator(lambda value: "  " if isinstance(value, Mapping) else " "),
]
Start = Annotated[list[Formula], Field(max_length=limits.MAX_LAG), BeforeValidator(_listed)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)


class ParameterEntry(_Table):
    value: Finite
    lower: Real = -math.inf
    upper: Real = math.inf
    prior: str | None = None


class InputEntry(_Table):
    values: Any = None
    file: Annotated[
        str | None, BeforeValidator(lambda file: str(file) if isinstance(file, PurePath) else file)
    ] = None
    column: str | None = None


class TimesEntry(_Table):
    steps: Steps | None = None
    every: Step | None = None


def _entries(limit: int = limits.MAX_NAMES) -> Any:
    return Field(default_factory=dict, max_length=limit)


class DoseEntry(_Table):
    into: str
    amount: Formula
    at: Formula = "0"
    duration: Formula | None = None
    every: Formula | None = None
    count: Formula | None = None


class ExperimentEntry(_Table):
    name: str | None = None
    series: Series = 1
    at: At
    doses: Annotated[
        list[DoseEntry], Field(max_length=limits.MAX_DOSES), BeforeValidator(_listed)
    ] = []
    troughs: bool = False
    constants: dict[str, Finite] = _entries()


class DosingEntry(_Table):
    fraction: Formula | None = None
    lag: Formula | None = None
    duration: Formula | None = None


class CensoringEntry(_Table):
    lower: Real = -math.inf
    upper: Real = math.inf


class Keys(_Table):
    """A whole model file. A model written as functions leaves out the keys of its equations."""

    format: Annotated[int, Field(ge=1)] = FORMAT
    title: str | None = None
    observed: Texts = []
    noise: Texts = []
    equations: Annotated[str, BeforeValidator(_joined)] = ""
    T: Steps | None = Field(None, max_length=limits.MAX_HORIZONS)
    series: Series | None = None
    constraints: Texts = []
    parameters: dict[str, Annotated[ParameterEntry, BeforeValidator(_parameter)]] = _entries(
        limits.MAX_PARAMETERS
    )
    constants: dict[str, Finite] = _entries()
    initial: dict[str, Start] = _entries()
    inputs: dict[str, Annotated[InputEntry, BeforeValidator(_input)]] = _entries()
    derived: dict[str, Formula] = _entries()
    times: dict[str, Annotated[TimesEntry, BeforeValidator(_schedule)]] = _entries()
    dosing: dict[str, DosingEntry] = _entries()
    censoring: dict[str, CensoringEntry] = _entries()
    experiment: Annotated[
        list[ExperimentEntry], Field(max_length=limits.MAX_EXPERIMENTS), BeforeValidator(_listed)
    ] = []


_ENTRIES: dict[object, type[_Table]] = {
    "parameters": ParameterEntry,
    "inputs": InputEntry,
    "times": TimesEntry,
    "dosing": DosingEntry,
    "censoring": CensoringEntry,
    "experiment": ExperimentEntry,
    "doses": DoseEntry,
}
_USUAL_WORDS = {"min": "lower", "max": "upper", "true": "value", "truth": "value", "init": "value"}
_BESIDE_EXPERIMENT = dict.fromkeys(["T", "times"], "In an experiment, 'at' says when to measure.")
_EXAMPLES = {
    "title": 'title = "My model"',
    "observed": 'observed = ["y", "z"]',
    "noise": 'noise = ["eta", "eps"]',
    "equations": 'equations = "z[t] = a + eps[t]"',
    "T": "T = 50, or T = [10, 50]",
    "series": "series = 20",
    "constraints": 'constraints = ["a + b < 1"]',
    "parameters": "a = 0.5, or a = { value = 0.5, lower = 0, upper = 1 }, under [parameters]",
    "constants": "dose = 320, under [constants]",
    "initial": 'x = 0, x = "x0" or x = [1.1, 0.4], under [initial]',
    "inputs": 'u = [1, 2, 3], or u = { file = "u.csv", column = "dose" }, under [inputs]',
    "derived": 'ratio = "a / b", under [derived]',
    "times": "z = [1, 2, 5], or z = { every = 5 }, under [times]",
    "dosing": 'gut = { fraction = "F", lag = "t_lag" }, under [dosing]',
    "censoring": "conc = { lower = 0.1 }, under [censoring]",
    "experiment": "at = [0.5, 2, 8] and series = 12, under [[experiment]]",
    "doses": 'doses = [{ into = "gut", amount = 100, at = 0, every = 24, count = 3 }]',
    "format": f"format = {FORMAT}",
}
_COMPLAINTS = {
    "float_type": "should be a number",
    "int_type": "should be a whole number",
    "string_type": "should be text in quotes",
    "dict_type": "should be a table",
    "model_type": "should be a table",
    "bool_type": "should be true or false",
    "finite_number": "should be a finite number",
    "too_short": "is empty",
    "missing": "is missing",
    "too_long": "has more entries than the limit of {max_length:,}",
    "greater_than_equal": "should be at least {ge:g}",
    "less_than_equal": "is above the limit of {le:,}",
    "value_error": "{error}",
}


def read_keys(keys: Mapping[str, Any], source: Source = NO_FILE) -> Keys:
    """The keys, checked for shape. One whose value is None counts as left out."""
    version = keys.get("format")
    if isinstance(version, int) and version > FORMAT:
        raise ModelError(
            f"The model is in a later format than this version reads (format {FORMAT}).",
            "Upgrade estimable.",
            source.place("format"),
        )
    given = {
        key: dict(value) if isinstance(value, Mapping) else value
        for key, value in keys.items()
        if value is not None
    }
    try:
        checked = Keys.model_validate(given)
    except ValidationError as error:
        # A misspelt key is also a missing one, and says more.
        first = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        raise _explained(first, source) from None
    _require_short(checked, source)
    return checked


def _require_short(keys: Keys, source: Source) -> None:
    formulas = [keys.equations, *keys.constraints, *keys.derived.values()]
    formulas += [text for texts in keys.initial.values() for text in texts]
    formulas += [entry.prior or "" for entry in keys.parameters.values()]
    tables = [*keys.dosing.values(), *(dose for each in keys.experiment for dose in each.doses)]
    formulas += [text or "" for table in tables for text in dict(table).values()]
    if sum(map(len, formulas)) > (limit := limits.MAX_FORMULAS_CHARACTERS):
        cause = f"Together, the formulas are longer than the limit of {limit:,} characters."
        raise ModelError(cause, place=source.place("equations"))


def misplaced(name: object) -> str | None:
    """The fix for a key of the whole file that has slipped into a table."""
    if name not in Keys.model_fields:
        return None
    return f"Move '{name}' above the first [table]: every line below a [table] belongs to it."


def example(key: object) -> str:
    return f"For example: {_EXAMPLES[str(key)]}."


def _explained(error: ErrorDetails, source: Source) -> ModelError:
    path = tuple(part for part in error["loc"] if str(part).strip())
    table = "doses" if path[:3:2] == ("experiment", "doses") and path[3:] else path[0]
    place = source.place(*path)
    names = [part for part in path if isinstance(part, str)]
    if error["type"] == "extra_forbidden":
        known = list((_ENTRIES[table] if path[1:] else Keys).model_fields)
        key = names[-1]
        meant = _USUAL_WORDS.get(key, key) if path[1:] else key
        fix = suggestion(meant, known, f"The keys here are: {', '.join(known)}.")
        if table == "experiment" and key in Keys.model_fields:
            fix = _BESIDE_EXPERIMENT.get(key) or misplaced(key)
        return ModelError(f"Unknown key '{key}'.", fix, place)
    complaint = _COMPLAINTS.get(error["type"], "is not valid").format(**error.get("ctx", {}))
    fix = misplaced(names[1]) if names[1:] and path[0] != "experiment" else None
    if error["type"] != "missing" and names[2:] in (["value"], ["steps"]):
        names.pop()  # the short form has no such key
    if error["type"] in ("float_type", "int_type") and isinstance(error["input"], str):
        complaint += ", without quotes"
    return ModelError(f"'{'.'.join(names)}' {complaint}.", fix or example(table), place)
