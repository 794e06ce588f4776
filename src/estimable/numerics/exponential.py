"""The matrix exponential of expressions, with its derivatives of any order."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from estimable.numerics.sensitive import solve_differentiably, with_lower_orders
from estimable.symbolic.backend import Backend
from estimable.symbolic.expression import ONE, ZERO, Expr, component

Order = tuple[int, ...]
Key = tuple[int, int, Order]  # row, column, and the entries in which to differentiate

# Taylor's series of this degree is exact to rounding on a matrix of norm 2 ** -_HALVINGS.
_DEGREE, _HALVINGS = 8, 5
_LARGEST_NORM = 1e40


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
    def _linked(self) -> Any:
        """Whether a chain of entries leads from a row to a column."""
        linked = np.eye(self.size, dtype=bool)
        for place in self.places:
            linked[place] = True
        return np.linalg.matrix_power(linked, self.size)

    def partial(self, key: Key, position: int) -> Key | None:
        (row, column, order), (i, j) = key, self.places[position]
        if self._linked[row, i] and self._linked[j, column]:
            return row, column, tuple(sorted((*order, position)))
        return None

    def evaluate(self, backend: Backend, args: Sequence[Any], keys: Sequence[Key]) -> Sequence[Any]:
        return solve_differentiably(self, self._solve, backend, args, keys)

    def _solve(self, backend: Backend, args: Sequence[Any], keys: tuple[Key, ...]) -> list[Any]:
        """Scaling and squaring, on arrays indexed by derivative, row, column and lane."""
        xp, shape = backend.xp, args[0].shape
        orders = with_lower_orders([order for _, _, order in keys])
        entries = [arg.reshape(-1) for arg in args]
        norm = sum(abs(entry) for entry in entries)
        usable = norm < _LARGEST_NORM
        squarings = _HALVINGS + xp.ceil(xp.log2(xp.where(usable, xp.maximum(norm, 1.0), 1.0)))
        matrix = xp.zeros((len(orders), self.size, self.size, args[0].size))
        for position, entry in enumerate(entries):
            matrix = matrix + self._unit(orders, (), position) * entry
            matrix = matrix + self._unit(orders, (position,), position)
        result = _scale_and_square(backend, _Leibniz(orders), matrix, squarings)
        result = xp.where(usable, result, np.nan)
        return [result[orders.index(order), i, j].reshape(shape) for i, j, order in keys]

    def _unit(self, orders: list[Order], order: Order, position: int) -> Any:
        unit = np.zeros((len(orders), self.size, self.size, 1))
        if order in orders:
            unit[orders.index(order), *self.places[position]] = 1
        return unit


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

    def __call__(self, xp: Any, a: Any, b: Any) -> Any:
        inner = range(a.shape[1])
        return xp.stack(
            [
                sum(a[left, :, k, None] * b[right, None, k] for left, right in pairs for k in inner)
                for pairs in self._pairs
            ]
        )


def _at(order: Order, slots: Any) -> Order:
    return tuple(order[slot] for slot in sorted(slots))


def _scale_and_square(backend: Backend, product: _Leibniz, matrix: Any, squarings: Any) -> Any:
    xp = backend.xp
    small = matrix * 0.5**squarings
    identity = np.zeros((*matrix.shape[:3], 1))
    identity[0, :, :, 0] = np.eye(matrix.shape[1])

    def horner(state: Any) -> Any:
        degree, excess = state
        return degree - 1, (small + product(xp, small, excess)) / degree

    _, excess = backend.while_loop(lambda s: s[0] > 0, horner, (_DEGREE - 1, small / _DEGREE))

    # A diagonal entry is held as its excess over 1 while it is near 1, and as itself once it has
    # decayed. So slow rates beside fast ones, and decay by many orders, both keep their digits.
    def square(state: Any) -> Any:
        done, ones, rest = state
        twice = product(xp, rest, rest) + rest * (ones[:, None] + ones[None, :])
        diagonal = xp.stack([twice[0, i, i] for i in range(len(ones))])
        dropped = xp.where(diagonal < -0.5, ones, 0.0)
        wanted = done < squarings
        twice = xp.where(wanted, twice + identity * dropped, rest)
        return done + 1, xp.where(wanted, ones - dropped, ones), twice

    start = (0, xp.ones(matrix.shape[2:]), excess)
    _, ones, rest = backend.while_loop(lambda s: xp.any(s[0] < squarings), square, start)
    return rest + identity * ones
