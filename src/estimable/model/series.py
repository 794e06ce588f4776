"""Series that are treated alike, and so can share their work."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.model.structure import Structure
from estimable.symbolic.expression import symbol


def kinds_of(tables: Iterable[Floats], series: int) -> tuple[Indices, Indices]:
    """The first series of each kind, and the kind of each series. Tables have a row a series."""
    kinds: dict[bytes, int] = {}
    rows = np.hstack([np.empty((series, 0)), *tables])
    each = np.array([kinds.setdefault(row.tobytes(), len(kinds)) for row in rows])
    return np.unique(each, return_index=True)[1], each


def distinct_series(structure: Structure) -> tuple[Structure, Indices]:
    """The structure with one series of each kind, and how many series each stands for."""
    given = [*structure.inputs.values(), *structure.masks.values()]
    tables = [values * 1.0 for values in given if values.ndim == 2]
    first, kinds = kinds_of(tables, structure.series)
    repeats = np.bincount(kinds, structure.counts).astype(np.intp)
    if len(first) < structure.series or structure.counts is not None:
        structure = of_series(structure, first)
    return structure, repeats


def of_series(structure: Structure, index: Indices) -> Structure:
    """With only these series, in this order, each counted once."""
    inputs = {n: u[index] if u.ndim == 2 else u for n, u in structure.inputs.items()}
    masks = {n: m[index] if m.ndim == 2 else m for n, m in structure.masks.items()}
    return replace(structure, inputs=inputs, masks=masks, series=len(index), counts=None)


def shifted(structure: Structure, shifts: Mapping[str, Floats], steps: int) -> Structure:
    """Each series several times in turn, with these amounts added to some parameters."""
    if not shifts:
        return structure
    series, copies = structure.series, max(map(len, shifts.values()))
    structure = of_series(structure, np.arange(series).repeat(copies))
    inputs = {
        f"(shift of {name})": np.tile(amounts[:, None], (series, steps))
        for name, amounts in shifts.items()
    }
    moved = {symbol(name): symbol(name) + symbol(f"(shift of {name})", 0) for name in shifts}
    return replace(structure.substituted(moved), inputs={**structure.inputs, **inputs})
