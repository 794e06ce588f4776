"""A user's table, as arrays over series and steps and a model with the table's own inputs."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimable.arrays import Floats, Indices
from estimable.errors import DataError, Place
from estimable.limits import require_size
from estimable.model.structure import Structure
from estimable.readers.model import Model
from estimable.readers.tables.columns import read_columns
from estimable.spelling import suggestion

LABEL = "series"  # the column that tells series apart, unless another is named


@dataclass(frozen=True)
class Observations:
    model: Model
    values: Floats  # (series, steps, observed); NaN where not measured
    rows: Indices  # (series, steps): the table's row, from 0; -1 past the end of a short series
    labels: list[str]
    file: str | None

    @property
    def steps(self) -> int:
        return self.values.shape[1]

    @property
    def structure(self) -> Structure:
        """Measured where the table has values, whatever the model's own [times] say."""
        structure = self.model.structure
        present = ~np.isnan(self.values).transpose(2, 0, 1)
        masks = {n: m for n, m in zip(structure.observed, present, strict=True) if not m.all()}
        return replace(structure, times={}, masks=masks)

    def fault(self, series: int, step: int, column: int, cause: str, fix: str) -> DataError:
        name, value = self.model.structure.observed[column], self.values[series, step, column]
        where = _cell(self.rows[series, step], name)
        return DataError(f"{where} holds {value:.15g}, {cause}.", fix, Place(self.file))


def read_observations(model: Model, table: Any, series: str | None) -> Observations:
    """An input that the table lacks keeps the model's values."""
    observed, label = model.structure.observed, series or LABEL
    if label in (*observed, *model.inputs):
        if series:
            raise DataError(f"'{label}' is a variable of the model, so it cannot label series.")
        label = ""
    file = os.fspath(table) if isinstance(table, str | os.PathLike) else None
    if file is None:
        columns = _from_memory(table, observed, list(model.inputs), label)
    else:
        columns = read_columns(file, observed, list(model.inputs), label or None)
    place = Place(file)
    if label not in columns and (series or model.structure.series > 1):
        raise DataError(
            f"The table has no column '{label}' to say which series each row belongs to.",
            "Name the column that does, as in --series subject, or add one.",
            place,
        )
    labels, rows = _layout(columns.get(label), len(columns[observed[0]]))
    for name in observed:
        if np.isnan(columns[name]).all():
            fix = "Fill it in, or remove the variable from the model's `observed`."
            raise DataError(f"The column '{name}' is empty in every row.", fix, place)
    inputs = {n: _input(n, columns[n], rows, place) for n in model.inputs if n in columns}
    for name, own in model.inputs.items():
        needed = rows.shape[-own.ndim :]
        if name not in inputs and np.less(own.shape, needed).any():
            raise DataError(
                f"The table has no column '{name}', and the model's own values of this input "
                "are too few for it.",
                f"Add a column '{name}'.",
                place,
            )
    values = np.stack([np.append(columns[name], np.nan)[rows] for name in observed], axis=-1)
    kept = {name: each[: len(rows)] for name, each in model.inputs.items() if each.ndim == 2}
    model = model.with_inputs(kept | inputs).with_series(len(rows))
    return Observations(model, values, rows, labels, file)


def _cell(row: int, name: str) -> str:
    return f"Row {row + 1} of the column '{name}' (not counting the header)"


def _layout(column: NDArray[np.str_] | None, count: int) -> tuple[list[str], Indices]:
    """Series in order of first appearance, each with its rows in the table's order."""
    members: dict[str, list[int]] = {}
    for row, label in enumerate([""] * count if column is None else column.tolist()):
        members.setdefault(label, []).append(row)
    steps = max(map(len, members.values()))
    require_size(horizon=steps, series=len(members))
    rows = np.array([own + [-1] * (steps - len(own)) for own in members.values()])
    return [] if column is None else list(members), rows


def _input(name: str, column: Floats, rows: Indices, place: Place) -> Floats:
    if len(empty := np.flatnonzero(np.isnan(column))):
        fix = "An input must be known in every row, even where nothing was observed."
        raise DataError(f"{_cell(int(empty[0]), name)} is empty.", fix, place)
    # A short series keeps its last input, which no observation depends on.
    values = column[np.maximum.accumulate(rows, axis=1)]
    return values[0] if (values == values[0]).all() else values


def _from_memory(
    table: Any, observed: Sequence[str], inputs: Sequence[str], label: str
) -> dict[str, NDArray[Any]]:
    import pandas

    if not isinstance(table, Mapping | pandas.DataFrame):
        raise DataError(
            f"Expected a CSV path, a DataFrame or a dict of arrays, not {type(table).__name__}.",
            f'For example: {{"{observed[0]}": values}}.',
        )
    for name in observed:
        if name not in table:
            known = list(map(str, table))
            fix = suggestion(name, known, f"Its columns are: {', '.join(known)[:200]}.")
            raise DataError(f"The table has no column '{name}'.", fix)
    columns: dict[str, NDArray[Any]] = {}
    for name in (name for name in (*observed, *inputs, label) if name in table):
        # A Series of its own turns None, NA and masked values alike into missing ones.
        given = table[name]
        given = given if np.ma.isMaskedArray(given) else np.asarray(given, dtype=object)
        if given.ndim != 1 or not len(given):
            fix = f"Put several series one after another, with a column '{LABEL}' of labels."
            raise DataError(f"The column '{name}' should be one flat list of values.", fix)
        if len(given) != len(columns.get(observed[0], given)):
            fix = "Give each column a value for every row, with NaN for a missing one."
            raise DataError(f"The columns '{observed[0]}' and '{name}' differ in length.", fix)
        cells = pandas.Series(given)
        if name == label:
            bad, problem = cells.isna().to_numpy(), "has no label"
            columns[name] = cells.astype(str).to_numpy(str)
        else:
            columns[name] = pandas.to_numeric(cells, errors="coerce").to_numpy(
                float, na_value=np.nan
            )
            bad = cells.notna().to_numpy() & ~np.isfinite(columns[name])
            problem = "is not a finite number"
        if bad.any():
            raise DataError(f"{_cell(int(bad.argmax()), name)} {problem}.")
    return columns
