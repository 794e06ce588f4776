"""The files of a PEtab problem, with the rows of its tables as text.

The `petab` library lends its schema. Its readers take a second to import, fetch addresses and have
SymPy work out each formula, so they are not used.
"""

import csv
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from estimable.errors import ModelError, Place
from estimable.limits import MAX_TABLE_BYTES
from estimable.readers.formulas.tokens import MINUS_SIGNS
from estimable.spelling import suggestion

_MINUS = str.maketrans(dict.fromkeys(MINUS_SIGNS, "-"))
_SHOWN = 160  # characters of an offending row


@dataclass(frozen=True)
class Row:
    cells: Mapping[str, str]  # only those that are filled
    place: Place

    def get(self, column: str, default: str = "") -> str:
        return self.cells.get(column, default)

    def __getitem__(self, column: str) -> str:
        if column not in self.cells:
            raise self.fault(f"This row has no value in the column '{column}'.")
        return self.cells[column]

    def number(self, column: str, default: float | None = None) -> float:
        if default is not None and column not in self.cells:
            return default
        if (value := as_number(self[column])) is None:
            cause = f"The {column} {self[column]!r} is not a number."
            raise self.fault(cause, "Write it with a decimal point, and without a unit.")
        return value

    def listed(self, column: str) -> list[str]:
        return [part.strip() for part in self.get(column).split(";") if part.strip()]

    def choice[T](self, column: str, options: Mapping[str, T], default: str | None = None) -> T:
        written = self[column] if default is None else self.get(column, default)
        found = {name.lower(): value for name, value in options.items()}
        if written.lower() not in found:
            cause = f"The {column} '{written}' is not supported."
            raise self.fault(cause, f"Use one of {', '.join(options)}.")
        return found[written.lower()]

    def look_up[T](self, column: str, table: Mapping[str, T], kind: str) -> T:
        if (name := self[column]) not in table:
            raise self.fault(f"'{name}' is not in the {kind} table.", suggestion(name, table))
        return table[name]

    def fault(self, cause: str, fix: str | None = None) -> ModelError:
        return ModelError(cause, fix, self.place)


def as_number(text: str) -> float | None:
    try:
        value = float(text.translate(_MINUS))
    except ValueError:
        return None
    return None if math.isnan(value) else value


def by_id(rows: Iterable[Row], column: str) -> dict[str, Row]:
    found: dict[str, Row] = {}
    for row in rows:
        if found.setdefault(row[column], row) is not row:
            raise row.fault(f"The {column} '{row[column]}' is listed twice.", "List it once.")
    return found


@dataclass(frozen=True)
class Problem:
    version: int
    title: str | None
    model: Path
    parameters: list[Row]
    observables: list[Row]
    measurements: list[Row]
    conditions: list[Row]
    experiments: list[Row]
    mappings: list[Row]


def read_problem(path: Path) -> Problem:
    place = Place(str(path))
    keys, version = _checked_keys(path)
    for name, extension in (keys.get("extensions") or {}).items():
        if extension.get("required", True):
            raise ModelError(f"The PEtab extension '{name}' is not supported.", place=place)
    if version == 1:
        if len(keys["problems"]) != 1:
            raise ModelError("Several problems in one file are not supported.", place=place)
        keys = keys | keys["problems"][0] | {"parameter_files": keys["parameter_file"]}
        models = keys["sbml_files"]
    else:
        for entry in keys["model_files"].values():
            if entry["language"].lower() != "sbml":
                cause = f"The model language '{entry['language']}' is not supported."
                raise ModelError(cause, "Export the model as SBML.", place)
        models = [entry["location"] for entry in keys["model_files"].values()]
    if len(models) != 1:
        raise ModelError(f"A problem needs one model, but this has {len(models)}.", place=place)

    def located(name: str) -> Path:
        if "://" in name:
            fix = "Download it, and give its path."
            raise ModelError(f"The address {name} is not fetched.", fix, place)
        return path.parent / name

    def rows(kind: str) -> list[Row]:
        names = keys.get(f"{kind}_files") or []
        names = [names] if isinstance(names, str) else names
        return [row for name in names for row in _rows(located(name))]

    kinds = "parameter", "observable", "measurement", "condition", "experiment", "mapping"
    return Problem(version, keys.get("id"), located(models[0]), *map(rows, kinds))


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            cause = f"The file is larger than the limit of {MAX_TABLE_BYTES:,} bytes."
            raise ModelError(cause, place=Place(str(path)))
        content = path.read_bytes()
    except OSError as error:
        cause = f"The file cannot be read: {error.strerror}."
        raise ModelError(cause, place=Place(str(path))) from None
    # Only names for display can hold anything but ASCII, and those are not used.
    is_wide = content[:2] in (b"\xff\xfe", b"\xfe\xff")
    return content.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")


def _checked_keys(path: Path) -> tuple[dict[str, Any], int]:
    place = Place(str(path))
    try:
        keys = yaml.safe_load(read_text(path))
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = f"This is not valid YAML: {getattr(error, 'problem', 'it cannot be parsed')}."
        raise ModelError(cause, place=Place(str(path), mark and mark.line + 1)) from None
    if not isinstance(keys, dict) or not isinstance(keys.get("format_version"), str | int | float):
        fix = "Give the YAML file that lists the model and the tables."
        raise ModelError("This is no PEtab problem: it has no format_version.", fix, place)
    major = str(keys["format_version"]).partition(".")[0]
    if major not in ("1", "2"):
        cause = f"PEtab format {keys['format_version']} is not supported, only 1 and 2."
        raise ModelError(cause, place=place)
    schema = yaml.safe_load(
        (files("petab") / f"schemas/petab_schema.v{major}.0.0.yaml").read_text()
    )
    keys["format_version"] = int(major)
    if fault := best_match(Draft202012Validator(schema).iter_errors(keys)):
        where = "".join(f"{key}: " for key in fault.absolute_path)
        cause = f"The file does not follow PEtab format {major}: {where}{fault.message[:_SHOWN]}."
        raise ModelError(cause, place=place)
    return keys, int(major)


def _rows(path: Path) -> Iterator[Row]:
    reader = csv.reader(read_text(path).splitlines(), delimiter="\t")
    header: list[str] = []
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            place = Place(str(path), reader.line_num, "  ".join(cells)[:_SHOWN])
            if not header:
                header = _header(cells, place)
            elif any(cells[len(header) :]):
                raise ModelError("This row has more cells than the header.", place=place)
            elif any(cells):
                pairs = zip(header, cells, strict=False)
                yield Row({k: v for k, v in pairs if v.lower() not in ("", "nan")}, place)
    except csv.Error as error:
        raise ModelError(f"The table cannot be read: {error}.", place=Place(str(path))) from None


def _header(cells: list[str], place: Place) -> list[str]:
    if len(cells) == 1 and not cells[0].isidentifier() and cells[0]:
        raise ModelError("The columns are not separated by tabs.", "Save the table as TSV.", place)
    for name in filter(None, cells):
        if cells.count(name) > 1:
            raise ModelError(f"The column '{name}' is there twice.", "Keep one.", place)
    return cells if any(cells) else []
