"""A linear Gaussian model as matrices, evaluated for all steps at once.

One step maps the state before it, x, and standard normal noise, e, to rows:

    slope @ x + loading @ e + offset

The first rows are what is observed, less the data, and the last are the next state. Several steps
in a row have the same form, so a filter can take a block of them at the price of one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from estimable.arrays import Flags, Indices
from estimable.likelihood.alike import opens_a_run
from estimable.likelihood.kalman.form import Linear
from estimable.likelihood.kernel import Lanes, Recursion, is_coefficient, is_data
from estimable.likelihood.step import Carry, reached
from estimable.likelihood.terms import stored
from estimable.symbolic.backend import Array
from estimable.symbolic.derivative import jacobian
from estimable.symbolic.evaluate import Program
from estimable.symbolic.expression import ZERO, Expr, substitute
from estimable.symbolic.matrix import Matrix
from estimable.symbolic.tangents import value_of

# A block has at least room for this many observations: below it, Python's overhead sets the pace.
_BLOCK_ROWS = 16
# A block loses as many digits as its variances grow, so it is doubled only below this growth.
_GROWTH = 1e3


class Table:
    """A matrix of expressions. Its values are shaped (lanes, steps or 1, rows, columns)."""

    def __init__(self, rows: Matrix, known: Sequence[Carry] = (), columns: int = 1) -> None:
        entries = dict.fromkeys([ZERO, *(entry for row in rows for entry in row)])
        fixed = [entry for entry in entries if all(map(is_coefficient, entry.symbols))]
        moving = [entry for entry in entries if not all(map(is_coefficient, entry.symbols))]
        place = {entry: i for i, entry in enumerate(fixed + moving)}
        self._index = np.array([[place[entry] for entry in row] for row in rows], dtype=np.intp)
        self._index = self._index.reshape(len(rows), len(rows[0]) if rows else columns)
        self._fixed = Program(fixed)
        self._moving = stored(Recursion(known, moving)) if moving else None
        self.symbols = reached(entries, known)
        self.size = self._index.size

    @property
    def varies(self) -> bool:
        return self._moving is not None

    def __call__(self, lanes: Lanes) -> Array:
        values = self._fixed(lanes.bound()) + (self._moving(lanes) if self._moving else [])
        shape = lanes.data.steps if self._moving else 1, len(lanes.index)
        stacked = np.stack([np.broadcast_to(value, shape) for value in values], axis=-1)
        return stacked.swapaxes(0, 1)[..., self._index]


@dataclass(frozen=True)
class Groups:
    """Lanes that share one covariance recursion, laid out as (groups, members)."""

    members: Indices  # a short group repeats its first lane
    place: Indices  # of each lane in `members.ravel()`

    @classmethod
    def of(cls, labels: Indices) -> Self:
        order = np.argsort(labels, kind="stable")
        _, first, counts = np.unique(labels[order], return_index=True, return_counts=True)
        width = -(-len(labels) // len(counts))  # larger groups are split, to bound the padding
        column = (np.arange(len(labels)) - np.repeat(first, counts)) % width
        row = np.cumsum(column == 0) - 1
        members = np.repeat(order[column == 0, None], width, axis=1)
        members[row, column] = order
        place = np.empty_like(order)
        place[order] = row * width + column
        return cls(members, place)


class Blocks(NamedTuple):
    """Each array is shaped (groups, blocks or 1, rows, ...)."""

    slope: Array
    loading: Array
    offset: Array  # a column for each member, or one for all
    length: int = 1  # steps in a block

    def doubled(self) -> Blocks:
        """Each pair of blocks as one."""
        first, second = zip(*map(_pairs, self[:3]), strict=True)
        split = self.slope.shape[-2] - self.slope.shape[-1]
        slope, loading, offset = (second[0] @ each[..., split:, :] for each in first)
        early = [each[..., :split, :] for each in first]
        later_noise = joined([np.zeros((1, 1, split, loading.shape[-1])), second[1]])
        return Blocks(
            joined([early[0], slope]),
            joined([joined([early[1], loading]), later_noise], axis=-1),
            joined([early[2], offset + second[2]]),
            2 * self.length,
        )

    def lengthened(self, steps: int) -> Blocks:
        """As long as is quick, and keeps its digits."""
        blocks, size = self, self.slope.shape[-1]
        while blocks.length < steps:
            split = blocks.slope.shape[-2] - size
            transition = value_of(blocks.slope)[..., split:, :]
            # Unlike a norm, this product does not depend on the units of the states.
            growth = np.abs(transition * transition.mT).sum(axis=-1)
            if 2 * split > max(_BLOCK_ROWS, size) or np.any(growth > _GROWTH):
                break
            blocks = blocks.doubled()
        return blocks

    def cut(self, rows: Array) -> Array:
        """Rows for each step, (groups, steps or 1, rows, ...), as rows for each block."""
        groups, steps, count, *rest = rows.shape
        blocks = -(-steps // self.length)
        if steps % self.length:
            rows = rows[:, np.minimum(np.arange(blocks * self.length), steps - 1)]
        return rows.reshape(groups, blocks, self.length * count, *rest)


def _pairs(blocks: Array) -> tuple[Array, Array]:
    """A last block without a partner is repeated. Nothing before it depends on that."""
    if blocks.shape[1] == 1:
        return blocks, blocks
    if blocks.shape[1] % 2:
        blocks = np.concatenate([blocks, blocks[:, -1:]], axis=1)
    return blocks[:, ::2], blocks[:, 1::2]


def joined(parts: Sequence[Array], axis: int = -2) -> Array:
    """Concatenate along one axis, and broadcast along the others."""

    def resized(shape: Sequence[int], size: int) -> tuple[int, ...]:
        return (*shape[:axis], size, *shape[len(shape) + axis + 1 :])

    shape = np.broadcast_shapes(*(resized(part.shape, 1) for part in parts))
    return np.concatenate([np.broadcast_to(p, resized(shape, p.shape[axis])) for p in parts], axis)


class Belief(NamedTuple):
    """The state is Gaussian, plus `diffuse` times values of which nothing is known."""

    mean: Array  # (groups, states, members)
    root: Array  # (groups, states, columns): of its covariance
    diffuse: Array  # (groups, states, unknown values)


class Evaluated(NamedTuple):
    """A system at given parameters, on given data."""

    start: Belief
    blocks: Blocks
    surplus: Array  # (groups, blocks, observed, members): each line at zero, less its data
    measured: Flags  # (groups, blocks, observed)
    steps: int
    tolerance: float

    @property
    def block_count(self) -> int:
        return self.measured.shape[1]

    def rows(self, block: int, mean: Array) -> Array:
        """The mean of a block's rows, from that of the state before it."""
        rows = at(self.blocks.slope, block) @ mean + at(self.blocks.offset, block)
        split = self.measured.shape[-1]
        return joined([rows[:, :split] + at(self.surplus, block), rows[:, split:]])

    def by_step(self, rows: Array) -> Array:
        """From (groups, blocks, rows, members) to (groups, steps, rows of one step, members)."""
        groups, blocks, count, members = rows.shape
        length = self.blocks.length
        return rows.reshape(groups, blocks * length, count // length, members)[:, : self.steps]


def at(blocks: Array, block: int) -> Array:
    return blocks[:, min(block, blocks.shape[1] - 1)]


class System:
    """The matrices of a linear form, as expressions. `extra` rows follow the observed ones."""

    def __init__(self, form: Linear, extra: Sequence[Expr] = ()) -> None:
        states = [carry.symbol for carry in form.latent]
        lines = [reading.line for reading in form.readings]
        rows = [*lines, *extra, *(carry.next for carry in form.latent)]
        starts = [carry.start for carry in form.latent]
        proper = [noise for noise in form.start_noises if noise not in form.diffuse]
        quiet = dict.fromkeys([*states, *form.noises, *form.start_noises], ZERO)

        def slopes(rows: Sequence[Expr], unknowns: Sequence[Expr]) -> Table:
            return Table(jacobian(rows, unknowns), form.known, len(unknowns))

        def column(entries: Sequence[Expr]) -> Table:
            return Table([[entry] for entry in substitute(entries, quiet)], form.known)

        self._slope, self._loading = slopes(rows, states), slopes(rows, form.noises)
        self._offset = column([ZERO] * len(lines) + rows[len(lines) :])
        self._surplus = column([r.line - r.level for r in form.readings] + [ZERO] * len(extra))
        self._measured = column([r.mask for r in form.readings] + [ZERO] * len(extra))
        self._start = column(starts), slopes(starts, proper), slopes(starts, form.diffuse)
        shaping = self._slope, self._loading, self._measured, *self._start[1:]
        self._shaping = {leaf for table in shaping for leaf in table.symbols if is_data(leaf)}
        self.varies = self._slope.varies or self._loading.varies
        self.is_invariant = all(map(is_coefficient, reached(rows, form.known) - quiet.keys()))
        self.width = len(rows) * (len(states) + len(form.noises))  # values in one step's matrices

    def groups(self, lanes: Lanes) -> Groups:
        """Lanes in a run of equal parameters, with the same gaps and the same varying matrices."""
        labels = np.cumsum(opens_a_run(lanes.theta))
        own = [lanes.data.column(leaf) for leaf in self._shaping]
        if own := [column[:, lanes.index] for column in own if column.shape[1] > 1]:
            kinds: dict[bytes, int] = {}
            kind = [kinds.setdefault(lane.tobytes(), len(kinds)) for lane in np.vstack(own).T]
            labels = labels * len(kinds) + kind
        return Groups.of(labels)

    def __call__(self, lanes: Lanes, members: Indices, stepwise: bool = False) -> Evaluated:
        first, steps = _chosen(lanes, members[:, 0]), lanes.data.steps

        def each(table: Table) -> Array:
            if not table.varies:
                return table(first)
            values = table(_chosen(lanes, members.ravel()))[..., 0]
            return np.moveaxis(values.reshape(*members.shape, *values.shape[1:]), 1, -1)

        root, diffuse = (table(first)[:, 0] for table in self._start[1:])
        start = Belief(each(self._start[0])[:, 0], root, diffuse)
        blocks = Blocks(self._slope(first), self._loading(first), each(self._offset))
        blocks = blocks if stepwise else blocks.lengthened(steps)
        measured = self._measured(first)[..., 0] != 0
        measured = np.broadcast_to(measured, (len(members), steps, measured.shape[-1]))
        return Evaluated(
            start,
            blocks,
            blocks.cut(each(self._surplus)),
            blocks.cut(measured),
            steps,
            lanes.tolerance,
        )


def _chosen(lanes: Lanes, which: Indices) -> Lanes:
    return replace(lanes, theta=lanes.theta[which], index=lanes.index[which], compiled=False)
