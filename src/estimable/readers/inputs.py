"""Known series, from a list or a column of a table."""

from pathlib import Path
from typing import Any

import numpy as np

from estimable.arrays import Floats
from estimable.errors import DataError, ModelError
from estimable.readers.schema import InputEntry, example


def read_input(name: str, entry: InputEntry, folder: Path) -> Floats:
    if (entry.file is None) == (entry.values is None):
        raise ModelError(f"The input '{name}' needs numbers or a file.", example("inputs"))
    if entry.file is None:
        return input_array(name, entry.values)
    from estimable.readers.tables.file import read_column

    column = entry.column or name
    try:
        values = read_column(folder / entry.file, column)
    except DataError as error:
        # Point at the model's line, and keep the table's own place in the message.
        inner = DataError(error.cause, place=error.place)
        raise DataError(f"The input '{name}' cannot be read. {inner}", error.fix) from None
    # A column may end before its neighbours do.
    return input_array(name, values[: np.flatnonzero(~np.isnan(values)).max(initial=0) + 1])


def input_array(name: str, values: Any) -> Floats:
    """A read-only copy, of shape (steps,) or (series, steps)."""
    try:
        array = np.array(values)
    except ValueError:  # rows of different lengths
        array = np.array([])
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2) or not array.size:
        raise ModelError(
            f"The input '{name}' should be a list of numbers, or one equally long list a series.",
            "A single known number goes in [constants]." if array.ndim == 0 else example("inputs"),
        )
    array = array.astype(np.float64)
    if not np.isfinite(array).all():
        step = np.argwhere(~np.isfinite(array))[0][-1] + 1
        raise ModelError(
            f"The input '{name}' has no finite value at step {step}.",
            "An input must be known at every step: fill the gap.",
        )
    array.flags.writeable = False
    return array
