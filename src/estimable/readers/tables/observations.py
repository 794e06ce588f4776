"""A user's table as arrays over series and steps, with the model under the table's experiment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from estimable.arrays import Flags, Floats, Indices
from estimable.errors import DataError
from estimable.model.structure import Structure
from estimable.model.system import Limits
from estimable.readers.model import Model
from estimable.readers.tables.table import Table
from estimable.results.fit import Panel, TimeColumn


@dataclass(frozen=True)
class Layout:
    """Where the rows of a table lie among a model's series and steps."""

    model: Model
    rows: Indices  # (series, steps, observed): the table's row, from 0; -1 where there is none
    shown: Flags  # (series, steps): False past the end of a series, and at steps that doses add
    time: TimeColumn | None = None
    times: Sequence[float | str | None] = ()  # of each row of the table, if it gives any


@dataclass(frozen=True)
class Observations:
    layout: Layout
    table: Table
    columns: Sequence[int]  # of each observed variable
    values: Floats  # (series, steps, observed); NaN where not measured, and the limit if censored
    sides: Floats  # likewise: -1 or 1 where the value lies below or above that limit, else 0
    labels: list[str]
    counts: Indices | None = None  # how many series share each history, if the table says
    notes: list[str] = field(default_factory=list)

    @property
    def model(self) -> Model:
        return self.layout.model

    @property
    def steps(self) -> int:
        return self.values.shape[1]

    @property
    def times(self) -> list[list[float | str | None]]:
        """Of each step that is reported, if the table gives any. None at an absent step."""
        if not self.layout.times:
            return []
        known, rows = [*self.layout.times, None], self.layout.rows.max(axis=2)
        return [
            [known[row] for row in own[shown]]
            for own, shown in zip(rows, self.layout.shown, strict=True)
        ]

    @property
    def size(self) -> int:
        """The number of values that are not missing."""
        each = np.isfinite(self.values).sum(axis=(1, 2))
        return int(each.sum() if self.counts is None else each @ self.counts)

    def panel(self, values: Floats) -> Panel:
        """Values shaped (series, steps), as they are reported."""
        return [own[shown].tolist() for own, shown in zip(values, self.layout.shown, strict=True)]

    @property
    def structure(self) -> Structure:
        """Measured where the table has values, whatever the model's own [times] say."""
        structure = self.model.structure
        present = ~np.isnan(self.values).transpose(2, 0, 1)
        masks = {n: m for n, m in zip(structure.observed, present, strict=True) if not m.all()}
        censoring = dict(structure.censoring)
        for name, values, sides in zip(
            structure.observed, self.values.T, self.sides.T, strict=True
        ):
            if sides.any() and name not in censoring:  # the verdict takes the table's usual limits
                ends = {"lower": values[sides < 0], "upper": values[sides > 0]}
                usual = {end: float(np.median(own)) for end, own in ends.items() if len(own)}
                censoring[name] = Limits(**usual)
        counts = None if self.counts is None else self.counts * 1.0
        return replace(structure, times={}, masks=masks, censoring=censoring, counts=counts)

    def fault(self, series: int, step: int, column: int, cause: str, fix: str) -> DataError:
        row, column = self.layout.rows[series, step, column], self.columns[column]
        return self.table.error(row, column, f"holds {self.table.rows[row][column]}, {cause}", fix)


def observations(
    table: Table, layout: Layout, columns: Mapping[str, int], labels: list[str], notes: list[str]
) -> Observations:
    """`columns` says where each observed variable stands."""
    values, sides = np.empty((2, *layout.rows.shape))
    for i, (name, column) in enumerate(columns.items()):
        rows, limits = layout.rows[..., i], layout.model.system.censoring.get(name, Limits())
        is_used = np.isin(np.arange(len(table)), rows)
        own = table.only(is_used)
        numbers, side = own.measurements(column)
        numbers[np.isnan(numbers) & (side < 0)] = limits.lower
        fix = f"Write it as in <0.1, or add to the model: [censoring] {name} = {{ lower = 0.1 }}."
        own.refuse((side != 0) & ~np.isfinite(numbers), column, "but no limit is known", fix)
        if np.isnan(numbers).all():
            fix = "Fill it in, or remove the variable from the model's `observed`."
            raise DataError(f"The table's '{name}' is empty in every row.", fix, table.top)
        if beyond := ((side == 0) & ((numbers <= limits.lower) | (numbers >= limits.upper))).sum():
            notes = [
                *notes,
                f"Of the values of {name}, {beyond} lie at or beyond a limit of [censoring], and "
                "were taken as exact. If they are censored, write them with < or >.",
            ]
        places = np.where(rows >= 0, np.cumsum(is_used)[rows] - 1, -1)
        values[..., i], sides[..., i] = (
            np.append(numbers, np.nan)[places],
            np.append(side, 0)[places],
        )
    return Observations(layout, table, list(columns.values()), values, sides, labels, notes=notes)


def too_few(table: Table, name: str) -> DataError:
    cause = f"The table has no column '{name}', and the model has too few values of this input."
    return DataError(cause, f"Add a column '{name}'.", table.top)
