"""The model, as a reader of the page needs it to repeat the study."""

import math
from collections.abc import Iterator, Mapping

from estimable.report.blocks import Equations, Heading, PageBlock, Paragraph, Table
from estimable.report.storage import Json
from estimable.report.words import MISSING, listing, number

_MOST_VALUES = 8  # of a list, such as an input
_MOST_TIMES, _MOST_EXPERIMENTS = 40, 12
_SECTIONS = {
    "constants": "constant",
    "initial": "start",
    "inputs": "input",
    "times": "measured at",
    "derived": "derived",
    "dosing": "dosing",
    "censoring": "censoring",
}


def describe(model: Json, values: str = "assumed truth") -> Iterator[PageBlock]:
    """From the model file's keys. `values` says what the parameters' values stand for."""
    yield Heading("The model")
    if model.get("equations"):
        yield Equations(model["equations"])
    elif model.get("read_from"):
        yield Paragraph(f"The model was read from {model['read_from']}, which has its equations.")
    else:
        yield Paragraph("The model was given as Python functions, so it has no equations to show.")
    said = []
    if model.get("observed"):
        said.append(f"Observed: {listing(model['observed'])}.")
    if model.get("noise"):
        said.append(f"Independent standard normal disturbances: {listing(model['noise'])}.")
    if (model.get("series") or 1) > 1:
        said.append(f"{model['series']} independent series share the parameters.")
    if constraints := model.get("constraints") or []:
        said.append("The parameters must satisfy:")
    if said:
        yield Paragraph(" ".join(said), constraints)
    if parameters := model.get("parameters"):
        keys = ("value", "lower", "upper", "prior")
        rows = [
            [name, *(_shown(_as_table(entry).get(key)) for key in keys)]
            for name, entry in parameters.items()
        ]
        header = ["parameter", values, "lower bound", "upper bound", "prior"]
        yield Table("Unknowns", header, rows).without_empty_columns()
    rows = [
        [kind, name, _shown(entry)]
        for section, kind in _SECTIONS.items()
        for name, entry in (model.get(section) or {}).items()
    ]
    if rows:
        yield Table("Other definitions", ["kind", "name", "value"], rows, keys=3)
    experiments = model.get("experiment") or []
    rows = [
        [_shown(experiment.get("name", place)), key, _shown(entry, _MOST_TIMES)]
        for place, experiment in enumerate(experiments[:_MOST_EXPERIMENTS], start=1)
        for key, value in ({"series": 1} | experiment).items()
        for entry in (value[:_MOST_VALUES] if key == "doses" else [value])
        if key != "name"
    ]
    if rows:
        more = len(experiments) - _MOST_EXPERIMENTS
        note = f"The JSON holds {more} more." if more > 0 else ""
        yield Table("Experiments", ["experiment", "key", "value"], rows, keys=3, note=note)


def _as_table(parameter: object) -> Mapping[str, object]:
    return parameter if isinstance(parameter, Mapping) else {"value": parameter}


def _shown(entry: object, most: int = _MOST_VALUES) -> str:
    match entry:
        case None:
            return MISSING
        case float():
            return number(entry, 10) if math.isfinite(entry) else MISSING
        case list() | tuple():
            more = f", … ({len(entry)} values)" if entry[most:] else ""
            return ", ".join(map(_shown, entry[:most])) + more
        case dict():
            return ", ".join(f"{key} {_shown(value, most)}" for key, value in entry.items())
    return str(entry)
