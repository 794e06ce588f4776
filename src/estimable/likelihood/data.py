"""A batch of data sets."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.model.simulate import Paths, simulate
from estimable.model.structure import STEP, Structure
from estimable.symbolic.evaluate import evaluate
from estimable.symbolic.expression import ONE, Expr, symbol, where

ONLY = np.zeros(1, dtype=np.intp)  # selects the data set of a batch of one


def measured(name: str) -> Expr:
    """1 at the steps where this observed variable was measured, else 0."""
    return symbol(name, "measured")


def censored(name: str) -> Expr:
    """-1 where this observed variable lies below the value that stands for it, 1 above, else 0."""
    return symbol(name, "censored")


@dataclass(frozen=True, eq=False)
class Data:
    """Observations, inputs and masks. Its hidden paths serve solvers only as a first guess."""

    structure: Structure
    paths: Paths
    steps: int
    count: int
    # Compiled code has room for this many steps, so that all horizons of a study share it.
    longest: int = 0
    _columns: dict[Expr, Floats] = field(default_factory=dict, init=False)

    @classmethod
    def simulated(cls, structure: Structure, points: Floats, steps: int, longest: int = 0) -> Data:
        paths = simulate(structure, points, steps)
        for name in structure.observed:
            if (mask := structure.mask(name, steps)) is not None:
                paths[measured(name)] = np.tile(mask, len(points) if mask.shape[1] > 1 else 1) * 1.0
        for name, limits in structure.censoring.items():
            values = paths[symbol(name, 0)]
            sides = (values > limits.upper) * 1.0 - (values < limits.lower)
            paths[censored(name)] = sides * paths.get(measured(name), 1.0)
            paths[symbol(name, 0)] = np.clip(values, limits.lower, limits.upper)
        return cls(structure, paths, steps, len(points), longest)

    @classmethod
    def observed(cls, guess: Data, values: Floats, sides: Floats | None = None) -> Data:
        """One real data set, shaped (series, steps, observed), with NaN where not measured.

        `sides` is -1 or 1 where the value is a limit, and the measurement lay below or above it.
        """
        paths, sides = dict(guess.paths), np.zeros_like(values) if sides is None else sides
        for name, side in zip(guess.structure.observed, sides.T, strict=True):
            if name in guess.censored:
                paths[censored(name)] = side * 1.0
        for name, column in zip(guess.structure.observed, values.T, strict=True):
            present = ~np.isnan(column)
            filler = column[present][0] if present.any() else paths[symbol(name, 0)]
            paths[symbol(name, 0)] = np.where(present, column, filler)
            paths.pop(measured(name), None)
            if not present.all():
                paths[measured(name)] = present.astype(float)
        return replace(guess, paths=paths)

    @property
    def gaps(self) -> frozenset[str]:
        """The observed variables that are missing at some steps."""
        return frozenset(name for name in self.structure.observed if measured(name) in self.paths)

    @property
    def censored(self) -> frozenset[str]:
        """The observed variables of which some values may be censored."""
        return frozenset(self.structure.censoring)

    def is_exact(self, name: str) -> Expr:
        """1 where this observed variable's value is known: measured, and not censored."""
        known = measured(name) if name in self.gaps else ONE
        return where(censored(name), 0, known) if name in self.censored else known

    def column(self, node: Expr) -> Floats:
        """An expression of the data and constants, shaped (steps, lanes) or (steps, 1)."""
        if node not in self._columns:
            constants = {symbol(name): value for name, value in self.structure.constants.items()}
            self._columns[node] = evaluate([node], self.paths | constants)[0]
        return self._columns[node]

    def is_shared(self, node: Expr) -> bool:
        """Whether such an expression is the same in every lane."""
        return node.symbols <= self._shared

    @cached_property
    def _shared(self) -> set[Expr]:
        inputs = self.structure.inputs
        return {STEP, *(symbol(name, 0) for name in inputs if inputs[name].ndim == 1)}

    def lanes(self, which: Indices) -> Indices:
        """The lanes of these data sets: one for each of their series."""
        series = self.structure.series
        return which if series == 1 else (which[:, None] * series + np.arange(series)).ravel()

    def subset(self, count: int, steps: int | None = None) -> Data:
        """The first data sets, up to some step."""
        count, steps = min(count, self.count), min(steps or self.steps, self.steps)
        lanes = count * self.structure.series
        paths = {name: path[:steps, :lanes] for name, path in self.paths.items()}
        return replace(self, paths=paths, steps=steps, count=count)

    def table(self, names: Iterable[str]) -> Floats:
        """Variables as (data sets, series, steps, names), NaN where not measured."""
        names = list(names)
        table = np.empty((self.count * self.structure.series, self.steps, len(names)))
        for i, name in enumerate(names):
            present = self.paths.get(measured(name), 1.0)
            table[..., i] = np.where(present, self.paths[symbol(name, 0)], np.nan).T
        return table.reshape(self.count, self.structure.series, *table.shape[1:])
