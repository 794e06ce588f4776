"""The rows of a table as measurements at their own times."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import or_

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.errors import DataError
from estimable.model.experiment import Experiment, Measurement
from estimable.model.system import DURATION, TIME
from estimable.readers.model import Model
from estimable.readers.tables.clock import Clock
from estimable.readers.tables.observations import Layout, too_few
from estimable.readers.tables.table import Table
from estimable.results.fit import TimeColumn
from estimable.spelling import suggestion

ARM = "experiment"  # the column that says which of the model's experiments a series belongs to


def applies(model: Model) -> bool:
    """Whether the model lies on an axis of time that it does not cut into steps itself."""
    system = model.system
    is_continuous = bool(system.rates) or TIME in system.symbols
    return bool(model.structure.timeline) or (is_continuous and system.dt is DURATION)


def own_columns(model: Model) -> list[str]:
    """The further columns that are read for a model with experiments."""
    return [ARM, *model.system.constants] if model.structure.timeline else []


def per_series(
    table: Table, column: int, values: Floats, series: Collection[Indices], fix: str
) -> Floats:
    """The value that all rows of each series share."""
    differs = np.zeros(len(table), bool)
    for rows in series:
        first = values[rows[0]]
        differs[rows] = values[rows] != first
    table.refuse(differs, column, "but a series needs one value in all its rows", fix)
    return np.array([values[rows[0]] for rows in series])


def rows_in_time(
    model: Model,
    table: Table,
    groups: Mapping[str, Indices],
    clock: Clock | None,
    inputs: Mapping[str, Floats],
    columns: Mapping[str, int],
) -> Layout:
    """Each series gets the doses and constants of its experiment, and the table's own times."""
    series, observed = list(groups.values()), model.system.observed
    arms = _arms(model, table, groups, columns.get(ARM))
    if clock:
        times, counted = clock.elapsed(series)
        series, time = clock.in_order(series), TimeColumn(column=clock.name, counted=counted)
    else:
        times, time = _planned_times(table, series, arms), None
    constants = {
        name: per_series(
            table, columns[name], table.numbers(columns[name]), series, "Use an input."
        )
        for name in model.system.constants
        if name in columns
    }
    experiments, sources = [], []
    for i, (label, rows) in enumerate(zip(groups, series, strict=True)):
        at = [(row, {name: u[row] for name, u in inputs.items()}) for row in rows]
        measured = [
            Measurement(name, times[row], 0, given) for row, given in at for name in observed
        ]
        own = {**arms[i].constants, **{name: values[i] for name, values in constants.items()}}
        experiments.append(
            replace(arms[i], name=label or None, constants=own, measurements=tuple(measured))
        )
        sources.append(np.repeat(rows, len(observed)))
    layout = on_timeline(model, table, experiments, sources)
    return replace(layout, time=time, times=clock.written if clock else times.tolist())


def on_timeline(
    model: Model, table: Table, experiments: Sequence[Experiment], sources: Sequence[Indices]
) -> Layout:
    """One experiment is one series, and `sources` holds the row of each of its measurements."""
    model = model.with_experiments(
        [_with_inputs(model, table, each, i) for i, each in enumerate(experiments)]
    )
    return rows_on_timeline(model, sources)


def rows_on_timeline(model: Model, sources: Sequence[Indices]) -> Layout:
    line, observed, experiments = model.structure.timeline, model.system.observed, model.experiments
    assert line
    rows = np.full((len(experiments), line.steps, len(observed)), -1)
    for i, experiment in enumerate(experiments):
        variables = [observed.index(each.name) for each in experiment.measurements]
        rows[i, line.positions(i), variables] = sources[i]
    return Layout(model, rows, rows.max(axis=2) >= 0)


def _with_inputs(model: Model, table: Table, experiment: Experiment, series: int) -> Experiment:
    """Those of its measurements, at each distinct time, or else the model's own."""
    by_time, inputs = {each.time: each.values for each in experiment.measurements}, {}
    for name, own in model.inputs.items():
        if name in experiment.measurements[0].values:
            inputs[name] = np.array([values[name] for values in by_time.values()], float)
        elif own.shape[-1] >= len(by_time) and (own.ndim == 1 or series < len(own)):
            inputs[name] = own if own.ndim == 1 else own[series]
        else:
            raise too_few(table, name)
    return replace(experiment, series=1, inputs=inputs, times={}, horizons=())


def _arms(
    model: Model, table: Table, groups: Mapping[str, Indices], column: int | None
) -> list[Experiment]:
    """The model's experiment for each series."""
    if len(model.experiments) == 1:
        return [model.experiments[0]] * len(groups)
    named = {each.name: each for each in model.experiments if each.name}
    if column is None and named.keys() >= groups.keys():
        return [named[label] for label in groups]
    if column is None:
        raise DataError(
            "The model has several experiments, and the table does not say which one each series "
            "belongs to.",
            f"Give each experiment a name, and the table a column '{ARM}' with those names.",
            table.top,
        )
    cells = table.cells(column)
    for row, cell in enumerate(cells):
        if cell not in named:
            fix = suggestion(cell, named, f"The names are: {', '.join(named) or 'none'}.")
            raise table.error(row, column, f"holds {cell!r}, which names no experiment", fix)
    places = np.unique(cells, return_inverse=True)[1] * 1.0
    per_series(table, column, places, groups.values(), "Give each series a label of its own.")
    return [named[cells[rows[0]]] for rows in groups.values()]


def _planned_times(table: Table, series: Sequence[Indices], arms: Sequence[Experiment]) -> Floats:
    """For a table without times, whose rows are the experiment's times in order."""
    times = np.zeros(len(table))
    for rows, arm in zip(series, arms, strict=True):
        planned = sorted(reduce(or_, map(Counter, arm.at.values())).elements())
        if len(planned) != len(rows):
            raise DataError(
                f"This series has {len(rows)} rows, but its experiment has {len(planned)} times.",
                "Add a column 'time', or name the one that holds the times with --time.",
                table.place(rows[0]),
            )
        times[rows] = planned
    return times
