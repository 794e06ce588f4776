"""The data of `fit`: a row for each step or time of measurement, or else an event table."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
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
_SUBJECTS = ("id", "subject", "patient", "individual", "animal", "site")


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
    if labelled is None and (series or (model.structure.series > 1 and not count)):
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
    notes = list(_own_inputs(model, table, columns, time))
    clock = None
    if candidates and (is_ordered or is_timed):
        clock = read_clock(table, candidates, members, regular=not is_timed)
        if is_timed and labelled is None and clock.repeat(members):
            _require_one_subject(table)
    elif labelled is None and (is_ordered or is_timed or len(table.header) == 1):
        table.require_no_blanks()
    inputs = {name: _input(table, columns[name]) for name in model.inputs if name in columns}
    if is_timed and (clock or model.structure.timeline):
        layout = timed.rows_in_time(model, table, groups, clock, inputs, columns)
    else:
        layout = steps.rows_as_steps(model, table, members, clock, inputs)
    labels = [name for name in groups if name]
    found = observations(table, layout, {name: columns[name] for name in observed}, labels, notes)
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


def _own_inputs(
    model: Model, table: Table, columns: Mapping[str, int], time: str | None
) -> Iterator[str]:
    """A note for each input that keeps the model's values. If a column could be meant, an error."""
    unused = [column for column in range(len(table.header)) if column not in columns.values()]
    for name in (name for name in model.inputs if name not in columns and unused):
        options = [time_columns(table, choice, columns.values()) for choice in (time, None)]
        of_time = {column for candidates in options for parts in candidates for column in parts}
        own = model.inputs[name]
        if rivals := [c for c in unused if _may_be_meant(table, c, name, own, c in of_time)]:
            listed = ", ".join(repr(table.header[column]) for column in rivals)[:200]
            raise DataError(
                f"The table has no column for the input '{name}', but unused ones: {listed}.",
                f"Name the right one '{name}'. To use the model's own values, delete these.",
                table.top,
            )
        yield f"The table has no column '{name}', so this input has the model's own values."


def _may_be_meant(table: Table, column: int, name: str, own: Floats, is_time: bool) -> bool:
    """A column of a like name, or one of numbers that neither count the rows nor give the time.
    One that repeats the model's values changes nothing."""
    header = table.header[column]
    is_alike = folded(name) in re.split(r"[\W_]+", folded(header)) or suggestion(name, [header])
    if not table.holds_numbers(column):
        return bool(is_alike)
    values = table.numbers(column)
    if np.array_equal(values, np.resize(own[..., : len(values)], len(values))):
        return False
    counts_rows = values[0] in (0, 1) and (np.diff(values) == 1).all()
    return bool(is_alike) or not (is_time or counts_rows)


def _require_one_subject(table: Table) -> None:
    """Times may repeat in continuous time, so repeats alone do not show a forgotten label."""
    for column, header in enumerate(table.header):
        if folded(header) in _SUBJECTS and 1 < len(set(table.cells(column))) < len(table):
            raise DataError(
                f"The table has several values of '{header}', but would be read as one series.",
                f"Add --series {header}, or delete that column.",
                table.top,
            )
