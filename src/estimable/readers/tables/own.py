"""Data that come with a model, as those of a PEtab problem do."""

import math
from dataclasses import replace

import numpy as np

from estimable.errors import Place
from estimable.readers.model import Model
from estimable.readers.tables.observations import Observations
from estimable.readers.tables.table import Table
from estimable.readers.tables.timed import rows_on_timeline
from estimable.results.fit import TimeColumn


def has_own_data(model: Model) -> bool:
    return any(not math.isnan(m.found) for each in model.experiments for m in each.measurements)


def own_observations(model: Model) -> Observations:
    """The experiments' measurements, as a table with one row for each."""
    listed = [measurement for each in model.experiments for measurement in each.measurements]
    ends = np.cumsum([len(each.measurements) for each in model.experiments])
    times = [each.time if math.isfinite(each.time) else None for each in listed]
    layout = rows_on_timeline(model, np.split(np.arange(len(listed)), ends[:-1]))
    layout = replace(
        layout, time=TimeColumn(column="time", counted="as in the measurement table"), times=times
    )
    table = Table(
        ["measurement"],
        [[f"{each.found:.15g}"] for each in listed],
        [each.place.line or 0 for each in listed],
        Place(listed[0].place.file),
    )
    values = np.array([*(each.found for each in listed), np.nan])[layout.rows]
    labels = [each.name or "default" for each in model.experiments] * (len(ends) > 1)
    columns = [0] * len(model.system.observed)
    return Observations(layout, table, columns, values, np.zeros_like(values), labels)
