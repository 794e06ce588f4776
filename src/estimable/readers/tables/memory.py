"""A DataFrame or a dict of arrays as a table, so that it is read just as its file would be."""

from collections.abc import Collection, Mapping

import numpy as np

from estimable.errors import DataError
from estimable.readers.tables.table import Table, folded


def from_memory(given: object, needed: Collection[str]) -> Table:
    """An entry of a dict that is no column is left out, unless it is `needed`."""
    import pandas

    if isinstance(given, pandas.DataFrame):
        index = given.index
        levels = [(name, index.get_level_values(i)) for i, name in enumerate(index.names)]
        # An index counts if it has a name of its own, or holds dates.
        entries = [(name, level) for name, level in levels if name and name not in given]
        if not index.name and index.inferred_type in ("date", "datetime", "datetime64", "period"):
            entries = [("index", index)]
        entries += given.items()
    elif isinstance(given, Mapping):
        entries = list(given.items())
    else:
        raise DataError(
            f"Expected a CSV path, a DataFrame or a dict of arrays, not {type(given).__name__}.",
            'For example: {"y": values}.',
        )
    wanted, columns = set(map(folded, needed)), list[tuple[str, list[str]]]()
    for key, values in entries:
        array = values if np.ma.isMaskedArray(values) else np.asarray(values, dtype=object)
        name = str(key).strip()
        if array.ndim == 1 and len(array):
            # A Series turns None, NA, NaT and masked values alike into missing ones.
            cells = pandas.Series(values if np.ndim(values) == 1 else array)
            if isinstance(cells.dtype, pandas.PeriodDtype):
                cells = cells.dt.start_time
            elif cells.dtype.kind == "m":
                cells = cells / pandas.Timedelta(days=1)
            cells = cells.astype(object)
            columns.append((name, list(map(_text, cells.where(cells.notna(), "")))))
        elif folded(name) in wanted:
            fix = "Put several series one after another, with a column 'series' of labels."
            raise DataError(f"The column '{name}' should be one flat list of values.", fix)
    if not columns:
        raise DataError("The table is empty.")
    first, cells = next((c for c in columns if folded(c[0]) in wanted), columns[0])
    for name, other in columns:
        if len(other) != len(cells) and folded(name) in wanted:
            fix = "Give each column a value for every row, with NaN for a missing one."
            raise DataError(f"The columns '{first}' and '{name}' differ in length.", fix)
    header, kept = zip(*(column for column in columns if len(column[1]) == len(cells)), strict=True)
    return Table(
        list(header), list(map(list, zip(*kept, strict=True))), [*range(1, len(cells) + 1)]
    )


def _text(value: object) -> str:
    if isinstance(value, float | np.floating):
        return repr(float(value)).removesuffix(".0")  # which reads back exactly
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    return str(value).strip()
