"""List the states of the chain, and the ways from each to the next, once for all parameters.

A step is a row of *stages*, one for each factor. Between two stages, only what later factors need
is remembered: its distinct values are the *rows*. An *edge* leads from a row, by one value of the
stage's draw, to a row after it. So the sum of two hidden counts costs two squares, not a cube.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from estimable.arrays import Flags, Floats, Indices
from estimable.likelihood.discrete.chain import Factor, atoms
from estimable.likelihood.discrete.form import Form
from estimable.likelihood.step import Carry, reached, unknown
from estimable.symbolic.backend import Array
from estimable.symbolic.evaluate import Program
from estimable.symbolic.expression import ZERO, Expr, substitute

MOST_EDGES = 2**21  # of one stage: about a second to list, and to sum for one series of 50 steps
MOST_STATES = 2**15  # that the steps add to those of the start
DIGITS = 9  # values that agree so far are one state, however their sums were rounded

type Columns = dict[Expr, Floats]


class TooLarge(Exception):
    """There would be more than MOST_EDGES or MOST_STATES."""


class Stage:
    """What a factor needs and leaves, whatever the values are."""

    def __init__(
        self,
        form: Form,
        factor: Factor,
        states: dict[str, Expr],
        listed: set[Expr],
        live: list[Expr],
    ) -> None:
        roots = [factor.log, factor.vanishing, factor.chance or ZERO, *states.values()]
        self.draw, self.least, self.live = factor.draw, factor.least, live
        self.most = factor.most if factor.most and factor.most.symbols <= listed else None
        self.cells = {part: unknown("cell", part) for part in atoms(roots, listed)}
        self.log, self.vanishing, chance, *values = substitute(roots, self.cells)
        self.chance = factor.chance and chance
        self.states = dict(zip(states, values, strict=True))
        self.is_valued = any(c.symbol in root.symbols for c in form.valued for root in roots)

    @property
    def roots(self) -> list[Expr]:
        return [self.log, self.vanishing, self.chance or ZERO, *self.states.values()]


def stages(form: Form) -> tuple[list[Stage], list[Stage]]:
    """Those of the start, and those of a step."""
    starts, nexts = [c.start for c in form.counted], [c.next for c in form.counted]
    symbols = {carry.symbol for carry in form.counted}
    return _stages(form, form.opening, set(), starts, ()), _stages(
        form, form.factors, symbols, nexts, form.states
    )


def _stages(
    form: Form,
    factors: Sequence[Factor],
    listed: set[Expr],
    ends: list[Expr],
    states: Iterable[tuple[str, Expr]],
) -> list[Stage]:
    factors, waiting, found = factors or [Factor(ZERO)], dict(states), []
    for i, factor in enumerate(factors):
        listed = listed | ({factor.draw} if factor.draw else set())
        later = factors[i + 1 :]
        undrawn = {other.draw for other in later}
        ready = {k: waiting.pop(k) for k in [*waiting] if waiting[k].symbols.isdisjoint(undrawn)}
        needed = [*ends, *waiting.values(), *(root for other in later for root in other.roots)]
        for carry, keys in zip(form.valued, form.keys, strict=True):
            if any(carry.symbol in root.symbols for root in needed):
                needed += sorted(keys, key=repr)
        found.append(Stage(form, factor, ready, listed, atoms(needed, listed) if later else ends))
    return found


@dataclass(frozen=True, eq=False)
class Edges:
    """A stage's edges. Entry [e, j] is the e-th that leads to row j; the last may be padding."""

    stage: Stage
    size: int  # of the rows before
    source: Indices
    cell: Indices  # edges on which the factor is the same share a cell
    cells: Columns  # the value of each of the factor's atoms, in each cell
    real: Flags  # for each cell: not padding
    origin: Indices  # for each cell: a row that has its values of the valued carries
    border: Flags  # the rows that lie where a count is cut off
    is_cut: bool

    @cached_property
    def from_rows(self) -> Callable[[Array], Array]:
        return _picker(self.source, self.size)

    @cached_property
    def from_cells(self) -> Callable[[Array], Array]:
        return _picker(self.cell, len(self.real))

    @cached_property
    def matrix(self) -> tuple[Indices, Flags] | None:
        """The cell at [to, from] and whether there is one, if a matrix product would be quicker."""
        (depth, rows), real = self.source.shape, self.real[self.cell]
        if not self.stage.draw or depth < 4 or self.size > 4 * depth:
            return None
        cell = np.full((rows, self.size), -1)
        cell[np.nonzero(real)[1], self.source[real]] = self.cell[real]
        return (cell, cell >= 0) if (cell >= 0).sum() == real.sum() else None


class Layout:
    """Unbounded draws, and carries that build on their own past, are cut off above `cap`."""

    def __init__(self, form: Form, opening: list[Stage], steps: list[Stage], cap: int) -> None:
        self.cap, self._growing = cap, growing(form)
        self._symbols = [carry.symbol for carry in form.counted]
        self._rows: dict[tuple[float, ...], int] = {}
        start = list(self._unfolded(opening, {}, 1))
        done, most = 0, len(self._rows) + MOST_STATES
        while done < len(self._rows):
            if len(self._rows) > most:
                raise TooLarge
            new, done = np.array(list(self._rows)[done:]), len(self._rows)
            for _ in self._unfolded(steps, self._columns(new), len(new)):
                pass
        self.size, self.rows = len(self._rows), self._columns(np.array(list(self._rows)))
        step = list(self._unfolded(steps, self.rows, self.size))
        self.opening, self.step = (
            [*(make(None) for make in makers[:-1]), makers[-1](self.size)]
            for makers in (start, step)
        )
        self.is_cut = any(edges.is_cut for edges in (*self.opening, *self.step))
        self.edges = sum(edges.source.size for edges in self.step)

    def _columns(self, rows: Floats) -> Columns:
        return dict(zip(self._symbols, rows.T, strict=True))

    def _unfolded(
        self, stages: list[Stage], columns: Columns, size: int
    ) -> Iterator[Callable[[int | None], Edges]]:
        """Follow these rows through the stages, and list any new state of the chain. Yields what
        makes each stage's edges, once the number of rows after it is known."""
        for stage in stages:
            source, values, border, is_cut = self._branched(stage, columns, size)
            live = _evaluated(stage.live, values, len(source))
            target, first = distinct(live, len(source))
            columns = {part: x[first] for part, x in zip(stage.live, live, strict=True)}
            if stage is stages[-1]:
                rows = np.round([x[first] for x in live], DIGITS).reshape(len(live), len(first)).T
                found = [self._rows.setdefault(tuple(r), len(self._rows)) for r in rows.tolist()]
                target = np.array(found, np.intp)[target]
            yield partial(_padded, stage, size, source, target, values, border, is_cut)
            size = len(first)

    def _branched(
        self, stage: Stage, columns: Columns, size: int
    ) -> tuple[Indices, Columns, Flags, bool]:
        """Each edge's source and values, whether it lies on the border, and whether any is cut."""
        if not stage.draw:
            return np.arange(size), columns, np.zeros(size, bool), False
        most = _evaluated([stage.most], columns, size)[0] if stage.most else np.full(size, self.cap)
        counts = np.maximum(np.floor(np.nan_to_num(most)) - stage.least + 1, 0)
        if counts.sum() > MOST_EDGES:
            raise TooLarge
        source = np.repeat(np.arange(size), counts.astype(np.intp))
        drawn = stage.least + np.arange(len(source)) - (np.cumsum(counts) - counts)[source]
        values = {part: x[source] for part, x in columns.items()} | {stage.draw: drawn}
        watched = [part for part in stage.live if part in self._growing]
        sizes = _evaluated([*watched, ZERO if stage.most else stage.draw], values, len(source))
        highest = np.abs(sizes).max(axis=0)
        kept = highest <= self.cap
        values = {part: x[kept] for part, x in values.items()}
        return source[kept], values, highest[kept] > self.cap - 1, not (stage.most and kept.all())


def growing(form: Form) -> set[Expr]:
    """The next values of the counted carries that have no evident bound."""
    bounds = [Carry(f.draw, ZERO, f.most or ZERO) for f in form.factors if f.draw]
    links = [*form.counted, *bounds]
    return {
        c.next
        for c in form.counted
        if c.next is not c.symbol and c.symbol in reached([c.next], links)
    }


def _padded(
    stage: Stage,
    size: int,
    source: Indices,
    target: Indices,
    values: Columns,
    border: Flags,
    is_cut: bool,
    rows: int | None,
) -> Edges:
    counts = np.bincount(target, minlength=rows or 0)
    if counts.max() * len(counts) > MOST_EDGES:
        raise TooLarge
    depth = np.arange(counts.max())[:, None]
    real = depth < counts
    places = np.where(real, np.cumsum(counts) - counts + depth, 0)
    edge = np.argsort(target, kind="stable")[places].ravel()
    parts = [x[edge] for x in _evaluated(list(stage.cells), values, len(source))]
    cell, first = distinct([*parts, real.ravel(), source[edge] * stage.is_valued], len(edge))
    return Edges(
        stage,
        size,
        source[edge].reshape(real.shape),
        cell.reshape(real.shape),
        {name: x[first] for name, x in zip(stage.cells.values(), parts, strict=True)},
        real.ravel()[first],
        source[edge[first]],
        (np.bincount(target, border, len(counts)) == counts) & (counts > 0),
        is_cut,
    )


def _evaluated(roots: Sequence[Expr], values: Columns, size: int) -> list[Floats]:
    return [np.broadcast_to(x, size) for x in Program(roots, given=values)(values)]


def distinct(columns: Sequence[Array], size: int, rounded: bool = True) -> tuple[Indices, Indices]:
    """A number for each distinct row, in their order, and where each first stands."""
    codes = np.zeros(size, np.intp)
    for column in columns:
        levels, own = np.unique(
            np.round(column * 1.0, DIGITS) if rounded else column, return_inverse=True
        )
        codes = codes * len(levels) + own
        if codes.max(initial=0) > size:
            codes = np.unique(codes, return_inverse=True)[1]
    _, first, codes = np.unique(codes, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return np.argsort(order)[codes], first[order]


def _picker(index: Indices, size: int) -> Callable[[Array], Array]:
    """Takes these entries along the first axis, without copying where their order allows."""
    if index.size == size and (index.ravel() == np.arange(size)).all():
        return lambda x: x.reshape(*index.shape, *x.shape[1:])
    if len(index) == size and (index == np.arange(size)[:, None]).all():
        return lambda x: x[:, None]
    return lambda x: x[index]
