"""The data of `fit`: a row for each step or time of measurement, or else an event table."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.errors import DataError, SettingsError
from estimable.readers.model import Model
from estimable.readers.tables import events, steps, timed
from estimable.readers.tables.clock import read_clock, time_columns
from estimable.readers.tables.file import from_file
from estimable.readers.tables.memory import from_memory
from estimable.readers.tables.observations import Observations, observations
from estimable.readers.tables.own import has_own_data, own_observations
from estimable.readers.tables.table import Table, folded
from estimable.spelling import suggestion

LABEL = "series"  # the column that tells series apart, unless another is named


def read_observations(
    model: Model,
    data: object,
    series: str | None = None,
    time: str | None = None,
    count: str | None = None,
) -> Observations:
    """`data` is a path, a DataFrame or a dict of arrays. The other arguments name its columns."""
    if has_own_data(model):
        if data is not None or series or time or count:
            cause = "A PEtab problem takes its data from its own measurement table."
            raise SettingsError(cause, "Give no other table, and name no column.")
        return own_observations(model)
    if data is None:
        raise SettingsError("There are no data to fit.", "Give a table: fit MODEL DATA.csv.")
    observed = model.structure.observed
    variables = [*observed, *model.inputs]
    for option, name in [("series", series), ("count", count)]:
        if name in variables:
            raise SettingsError(f"'{name}' is a variable of the model, so it cannot be --{option}.")
    if isinstance(data, str | os.PathLike):
        table = from_file(data, [observed, events.KEYS], variables)
    else:
        named = filter(None, [series or LABEL, time, count])
        table = from_memory(data, [*variables, *events.KEYS, *named])
    if set(map(folded, events.KEYS)) <= set(map(folded, table.header)):
        if count or (time and folded(time) != "time"):
            raise SettingsError("An event table has its own TIME, and takes no --time or --count.")
        return events.read_events(model, table, series)
    return _read_rows(model, table, series, time, count)


def _read_rows(
    model: Model, table: Table, series: str | None, time: str | None, count: str | None
) -> Observations:
    observed, label = model.structure.observed, series or LABEL
    variables = [*observed, *model.inputs]
    own = timed.own_columns(model)
    names = [*variables, label, *own, *filter(None, [count])]
    columns = table.find(names, [*observed, *filter(None, [count])])
    table.require_no_summary([columns[name] for name in variables if name in columns])
    labelled = None if label in variables else columns.get(label)
    if labelled is None and not count and (series or model.structure.series > 1):
        raise DataError(
            f"The table has no column '{label}' to say which series each row belongs to.",
            "Name the column that does, as in --series subject, or add one.",
            table.top,
        )
    is_ordered = steps.order_matters(model) or not columns.keys() >= model.inputs.keys()
    is_timed = timed.applies(model)
    groups = table.groups(labelled)
    if count and labelled is None and not (is_ordered or is_timed):  # a table of frequencies
        groups = {str(row + 1): np.array([row]) for row in range(len(table))}
    counts = None if count is None else _counts(table, columns[count], groups.values())
    if counts is not None:
        groups = {name: rows for (name, rows), n in zip(groups.items(), counts, strict=True) if n}
    members = list(groups.values())

    candidates = time_columns(table, time, columns.values())
    _require_inputs(model, table, columns, [c for parts in candidates for c in parts])
    clock = None
    if candidates and (is_ordered or is_timed):
        clock = read_clock(table, candidates, members, regular=not is_timed)
    elif labelled is None and (is_ordered or is_timed or len(table.header) == 1):
        table.require_no_blanks()
    inputs = {name: _input(table, columns[name]) for name in model.inputs if name in columns}
    if is_timed and (clock or model.structure.timeline):
        layout = timed.rows_in_time(model, table, groups, clock, inputs, columns)
    else:
        layout = steps.rows_as_steps(model, table, members, clock, inputs)
    labels = [name for name in groups if name]
    found = observations(table, layout, {name: columns[name] for name in observed}, labels, [])
    return found if counts is None else replace(found, counts=counts[counts > 0])


def _counts(table: Table, column: int, series: Collection[Indices]) -> Indices:
    values = table.numbers(column)
    is_count = (values >= 0) & (values == np.floor(values)) & (values < 2**53)
    table.refuse(~is_count, column, "which is not a number of series", "Write a whole number.")
    fix = "Give all rows of a history the same count, and a label in the column 'series'."
    counts = timed.per_series(table, column, values, series, fix).astype(int)
    table.refuse(np.full(1, not counts.any()), column, "and so does every row")
    return counts


def _input(table: Table, column: int) -> Floats:
    values = table.numbers(column)
    fix = "An input must be known in every row, even where nothing was observed."
    table.refuse(np.isnan(values), column, "but it is an input", fix)
    return values


def _require_inputs(
    model: Model, table: Table, columns: Mapping[str, int], of_time: Sequence[int]
) -> None:
    """The model's own values stand in for an input only if no other column could be meant."""
    for name, own in model.inputs.items():
        if name in columns:
            continue
        rivals = [
            header
            for column, header in enumerate(table.header)
            if column not in (*columns.values(), *of_time)
            and table.holds_numbers(column)
            and _may_be_meant(header, table.numbers(column), name, own)
        ]
        if rivals:
            raise DataError(
                f"The table has no column for the input '{name}', but it has unused ones: "
                f"{', '.join(map(repr, rivals))[:200]}.",
                f"Name the right one '{name}'. To use the model's own values, delete the unused "
                "columns.",
                table.top,
            )


def _may_be_meant(header: str, values: Floats, name: str, own: Floats) -> bool:
    """Not if it repeats the model's values, or numbers the rows under a name of its own."""
    if any(
        np.array_equal(values, same) for same in (own[: len(values)], np.resize(own, len(values)))
    ):
        return False
    is_alike = folded(name) in re.split(r"[\W_]+", folded(header)) or suggestion(name, [header])
    return bool(is_alike) or not (values[0] in (0, 1) and (np.diff(values) == 1).all())
