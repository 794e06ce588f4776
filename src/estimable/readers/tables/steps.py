"""The rows of a table as steps of discrete time."""

from collections.abc import Mapping, Sequence

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.errors import DataError
from estimable.limits import MAX_HORIZON, require_size
from estimable.model.order import uses
from estimable.model.structure import Structure
from estimable.model.system import STEP
from estimable.readers.model import Model
from estimable.readers.tables.clock import Clock
from estimable.readers.tables.observations import Layout, too_few
from estimable.readers.tables.table import Table
from estimable.results.fit import TimeColumn
from estimable.symbolic.expression import symbol


def order_matters(model: Model) -> bool:
    """Whether the equations use t, or anything that one step hands to the next."""
    equations = model.structure.equations
    return any(STEP in each.symbols for each in equations) or bool(_carried(model.structure))


def _carried(structure: Structure) -> set[str]:
    """The names that later steps depend on, but for values that last for a series."""
    moving = [each for each in structure.equations if each.value is not symbol(each.name, 1)]
    names = {lag.value[0] for lag in structure.initial} & {each.name for each in moving}
    for equation in reversed(moving):
        names |= uses(equation.symbols) if equation.name in names else set()
    return names


def rows_as_steps(
    model: Model,
    table: Table,
    series: Sequence[Indices],
    clock: Clock | None,
    inputs: Mapping[str, Floats],
) -> Layout:
    """`inputs` holds a value for each row. An input that it lacks keeps the model's values."""
    places, time = [np.arange(len(rows)) for rows in series], None
    if clock and "dt" in model.inputs:  # which says how far apart the rows are
        time = TimeColumn(column=clock.name)
    elif clock:
        calendar = clock.calendar(series)
        places = calendar.steps
        time = TimeColumn(column=clock.name, step=calendar.length, absent=calendar.absent)
    if (steps := max(int(own[-1]) + 1 for own in places)) > MAX_HORIZON and time:
        cause = f"In steps of {time.step}, '{time.column}' spans more than {MAX_HORIZON:,}."
        raise DataError(cause, "Check its values, or use --time none.", table.top)
    require_size(horizon=steps, series=len(series))
    rows = np.full((len(series), steps), -1)
    for i, own in enumerate(clock.in_order(series) if clock else series):
        rows[i, places[i]] = own
    shown = np.arange(steps) <= np.array([[own[-1]] for own in places])

    for name, values in model.inputs.items():
        if name not in inputs and np.less(values.shape, rows.shape[-values.ndim :]).any():
            raise too_few(table, name)
    given = {name: u[: len(rows)] for name, u in model.inputs.items() if u.ndim == 2}
    # A step without a row keeps the input of the last row before it.
    latest = np.maximum.accumulate(np.where(rows >= 0, np.arange(steps), 0), axis=1)
    filled, is_absent = np.take_along_axis(rows, latest, axis=1), (rows < 0) & shown
    for name, column in inputs.items():
        values = column[filled]
        unknown = is_absent & (np.ptp(values, axis=1, keepdims=True) > 0)
        if unknown.any() and name in _carried(model.structure):
            raise table.error(
                filled[unknown][0],
                table.find([name, *inputs])[name],
                "has no value for the absent step after this row, and later steps depend on it",
                "Add a row for each absent step, with its inputs. Or read the rows as they "
                "stand: --time none.",
            )
        given[name] = values[0] if (values == values[0]).all() else values
    model = model.with_inputs(given).with_series(len(rows))
    rows = np.repeat(rows[..., None], len(model.system.observed), axis=2)
    return Layout(model, rows, shown, time, clock.written if clock else ())
