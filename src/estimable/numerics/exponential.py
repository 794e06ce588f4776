"""The matrix exponential of expressions, with its derivatives of any order."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from itertools import combinations
from operator import add
from typing import Any

import numpy as np

from estimable.arrays import Flags
from estimable.numerics.sensitive import solve_differentiably, with_lower_orders
from estimable.numerics.spectral import Spectral
from estimable.symbolic.backend import Array, Backend
from estimable.symbolic.derivative import derivatives
from estimable.symbolic.evaluate import Program
from estimable.symbolic.expression import ONE, ZERO, Expr, component
from estimable.symbolic.matrix import vector_of
from estimable.symbolic.tangents import directions_of, value_of

type Order = tuple[int, ...]
type Key = tuple[int, int, Order]  # row, column, and the entries in which to differentiate

# Taylor's series of this degree is exact to rounding on a matrix of norm 2 ** -_HALVINGS.
_DEGREE, _HALVINGS = 8, 5
_LARGEST_NORM = 1e40
_SMALL = 5  # rows, up to which formulas for the entries are quicker than products of matrices
_LEAST_KEPT = 1e-4  # of the precision, for the closed form to be used


def exponential(matrix: Sequence[Sequence[Expr]]) -> list[list[Expr]]:
    indices = range(len(matrix))
    places = tuple((i, j) for i in indices for j in indices if matrix[i][j] is not ZERO)
    block, args = Exponential(len(matrix), places), [matrix[i][j] for i, j in places]

    def entry(i: int, j: int) -> Expr:
        if any(block.partial((i, j, ()), position) for position in range(len(places))):
            return component(block, args, (i, j, ()))
        return ONE if i == j else ZERO

    return [[entry(i, j) for j in indices] for i in indices]


@dataclass(frozen=True)
class Exponential:
    """The arguments are the entries at `places`; all others are zero."""

    size: int
    places: tuple[tuple[int, int], ...]

    @cached_property
    def linked(self) -> Flags:
        """Whether a chain of entries leads from a row to a column."""
        linked = np.eye(self.size, dtype=bool)
        for place in self.places:
            linked[place] = True
        return np.linalg.matrix_power(linked, self.size)

    def partial(self, key: Key, position: int) -> Key | None:
        (row, column, order), (i, j) = key, self.places[position]
        if self.linked[row, i] and self.linked[j, column]:
            return row, column, tuple(sorted((*order, position)))
        return None

    def evaluate(
        self, backend: Backend, args: Sequence[Array], keys: Sequence[Key]
    ) -> Sequence[Array]:
        if self.size > _SMALL and directions_of(args):  # too many entries to give each a key
            return self._by_series(backend, np.broadcast_arrays(*args), keys)
        return solve_differentiably(self, self._solve, backend, args, keys)

    def _solve(self, backend: Backend, args: Sequence[Array], keys: Sequence[Key]) -> list[Array]:
        if backend.xp is not np or (formulas := _formulas(self, tuple(keys))) is None:
            return self._by_series(backend, args, keys)
        kept, *found = formulas(dict(zip(vector_of("entry", len(args)), args, strict=True)))
        table = np.empty((len(keys), *args[0].shape))
        for row, values in enumerate(found):
            table[row] = values
        doubtful = ~((kept > _LEAST_KEPT) & np.isfinite(table).all(axis=0))
        if doubtful.any():
            table[:, doubtful] = self._by_series(backend, [arg[doubtful] for arg in args], keys)
        return list(table)

    @np.errstate(all="ignore")
    def _by_series(
        self, backend: Backend, args: Sequence[Array], keys: Sequence[Key]
    ) -> list[Array]:
        """Scaling and squaring, on arrays indexed by derivative, row, column and lane."""
        xp, shape = backend.xp, args[0].shape
        orders = with_lower_orders([order for _, _, order in keys])
        entries = xp.stack([*args, xp.zeros(shape), xp.ones(shape)]).reshape(len(args) + 2, -1)
        norm = abs(value_of(entries)[:-2]).sum(axis=0)
        usable = norm < _LARGEST_NORM
        squarings = _HALVINGS + xp.ceil(xp.log2(xp.where(usable, xp.maximum(norm, 1.0), 1.0)))
        sources = np.full((len(orders), self.size, self.size), len(args))
        for position, place in enumerate(self.places):
            sources[0, *place] = position
            if (position,) in orders:
                sources[orders.index((position,)), *place] = len(args) + 1
        result = _scale_and_square(backend, _Leibniz(orders), entries[sources], squarings)
        result = xp.where(usable, result, np.nan)
        return [result[orders.index(order), i, j].reshape(shape) for i, j, order in keys]


@lru_cache(maxsize=256)
def _formulas(block: Exponential, keys: tuple[Key, ...]) -> Program | None:
    """The share of precision that is kept, then each output in closed form; None if it has none."""
    if block.size > _SMALL or not Spectral.applies(block.linked):
        return None
    args, indices = vector_of("entry", len(block.places)), range(block.size)
    entries = dict(zip(block.places, args, strict=True))
    matrix = [[entries.get((i, j), ZERO) for j in indices] for i in indices]
    spectral, places = Spectral(matrix, block.linked), list({key[:2]: None for key in keys})
    orders = with_lower_orders([order for _, _, order in keys])
    found = {orders[0]: [spectral.entry(*place) for place in places]}
    for order in orders[1:]:
        found[order] = derivatives(found[order[:-1]], args[order[-1]])
    kept = spectral.digits_kept(places, len(orders[-1]))
    outputs = [found[order][places.index((i, j))] for i, j, order in keys]
    return None if kept is ZERO else Program([kept, *outputs])


class _Leibniz:
    """The product of two matrices that each carry their derivatives along the first axis."""

    def __init__(self, orders: list[Order]) -> None:
        self._pairs = [
            [
                (orders.index(_at(order, left)), orders.index(_at(order, {*slots} - {*left})))
                for slots in [range(len(order))]
                for size in range(len(order) + 1)
                for left in combinations(slots, size)
            ]
            for order in orders
        ]

    def __call__(self, xp: Any, a: Array, b: Array) -> Array:
        return xp.stack(
            [reduce(add, (_product(xp, a[i], b[j]) for i, j in pairs)) for pairs in self._pairs]
        )


def _product(xp: Any, a: Array, b: Array) -> Array:
    """Of matrices with their lanes on the last axis."""
    if xp is not np:
        return sum(a[:, k, None] * b[None, k] for k in range(len(a)))
    if len(a) <= _SMALL:
        return np.einsum("ikl,kjl->ijl", a, b)
    return (a.transpose(2, 0, 1) @ b.transpose(2, 0, 1)).transpose(1, 2, 0)


def _at(order: Order, slots: Iterable[int]) -> Order:
    return tuple(order[slot] for slot in sorted(slots))


def _scale_and_square(
    backend: Backend, product: _Leibniz, matrix: Array, squarings: Array
) -> Array:
    xp = backend.xp
    small = matrix * 0.5**squarings
    identity = np.zeros((*matrix.shape[:3], 1))
    identity[0, :, :, 0] = np.eye(matrix.shape[1])

    def horner(state: tuple[Array, ...]) -> tuple[Array, ...]:
        degree, excess = state
        return degree - 1, (small + product(xp, small, excess)) / degree

    _, excess = backend.while_loop(lambda s: s[0] > 0, horner, (_DEGREE - 1, small / _DEGREE))

    # A diagonal entry is held as its excess over 1 while it is near 1, and as itself once it has
    # decayed. So slow rates beside fast ones, and decay by many orders, both keep their digits.
    def square(state: tuple[Array, ...]) -> tuple[Array, ...]:
        done, ones, rest = state
        twice = product(xp, rest, rest) + rest * (ones[:, None] + ones[None, :])
        diagonal = xp.diagonal(value_of(twice)[0]).T
        dropped = xp.where(diagonal < -0.5, ones, 0.0)
        wanted = done < squarings
        twice = xp.where(wanted, twice + identity * dropped, rest)
        return done + 1, xp.where(wanted, ones - dropped, ones), twice

    start = (0, xp.ones(matrix.shape[2:]), excess)
    _, ones, rest = backend.while_loop(lambda s: xp.any(s[0] < squarings), square, start)
    return rest + identity * ones
