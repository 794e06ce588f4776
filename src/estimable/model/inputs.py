"""Known series: reading them, and the clock that uneven steps imply."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimable.errors import DataError, ModelError
from estimable.model.schema import InputEntry, example

Array = NDArray[np.float64]

# The internal input that holds the continuous time at the start of each step. Like every internal
# name, it is one that no user can write.
CLOCK = "(clock)"


def read_input(name: str, entry: InputEntry, folder: Path) -> Array:
    if (entry.file is None) == (entry.values is None):
        raise ModelError(f"The input '{name}' needs numbers or a file.", example("inputs"))
    if entry.file is None:
        return input_array(name, entry.values)
    from estimable.model.tables import read_columns

    column = entry.column or name
    try:
        values = read_columns(folder / entry.file, [column])[column]
    except DataError as error:
        # Point at the model's line, and keep the table's own place in the message.
        inner = DataError(error.cause, place=error.place)
        raise DataError(f"The input '{name}' cannot be read. {inner}", error.fix) from None
    # A column may end before its neighbours do.
    return input_array(name, values[: np.flatnonzero(~np.isnan(values)).max(initial=0) + 1])


def input_array(name: str, values: Any) -> Array:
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


def with_clock(inputs: Mapping[str, Array]) -> dict[str, Array]:
    """The inputs and `CLOCK`, summed from the input `dt`."""
    ends = np.cumsum(inputs["dt"], axis=-1)
    starts = np.concatenate([np.zeros_like(ends[..., :1]), ends[..., :-1]], axis=-1)
    return {**inputs, CLOCK: starts}
