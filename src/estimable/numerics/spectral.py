"""The exponential of a small matrix in closed form, by Sylvester's formula.

Most compartment models are triangular but for blocks of two, so their eigenvalues are formulas.
"""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np

from estimable.arrays import Flags
from estimable.symbolic.expression import (
    ONE,
    ZERO,
    Expr,
    absolute,
    exp,
    minimum,
    sqrt,
    total,
    where,
)
from estimable.symbolic.matrix import Matrix


class _Eigenvalue(NamedTuple):
    """A diagonal entry and a shift, kept apart so that differences lose no digits."""

    entry: Expr
    shift: Expr = ZERO

    def less(self, other: _Eigenvalue) -> Expr:
        return (self.entry - other.entry) + (self.shift - other.shift)


class Spectral:
    """`linked[i, j]` says whether a chain of entries leads from row i to column j."""

    def __init__(self, matrix: Matrix, linked: Flags) -> None:
        self._matrix, self._linked = matrix, linked
        self._values = [self._eigenvalue(i) for i in range(len(matrix))]

    @staticmethod
    def applies(linked: Flags) -> bool:
        return bool((linked & linked.T).sum(axis=1).max() <= 2)

    def entry(self, row: int, column: int) -> Expr:
        path = self._path(row, column)
        terms = []
        for k in path:
            vector, own = {i: ONE if i == row else ZERO for i in path}, self._values[k]
            others = [self._values[i] for i in path if i != k]
            for other in others:
                vector = {j: total(vector[i] * self._less(i, j, other) for i in path) for j in path}
            gaps = math.prod((own.less(other) for other in others), start=ONE)
            terms.append(vector[column] / gaps * exp(own.entry + own.shift))
        return total(terms)

    def digits_kept(self, places: Sequence[tuple[int, int]], order: int) -> Expr:
        """The share of precision that these entries' derivatives keep, as eigenvalues draw close.

        It is NaN where they are complex.
        """
        shares = [ONE]
        for path in dict.fromkeys(self._path(*place) for place in places):
            pairs = combinations([self._values[i] for i in path], 2)
            if gaps := [minimum(absolute(a.less(b)), 1) for a, b in pairs]:
                shares.append(math.prod([*gaps, *[reduce(minimum, gaps)] * order], start=ONE))
        return reduce(minimum, shares)

    def _path(self, row: int, column: int) -> tuple[int, ...]:
        """Only the states between a row and a column bear on their entry."""
        return tuple(np.flatnonzero(self._linked[row] & self._linked[:, column]).tolist())

    def _less(self, i: int, j: int, value: _Eigenvalue) -> Expr:
        return _Eigenvalue(self._matrix[i][i]).less(value) if i == j else self._matrix[i][j]

    def _eigenvalue(self, i: int) -> _Eigenvalue:
        matrix, block = self._matrix, self._path(i, i)
        if len(block) == 1:
            return _Eigenvalue(matrix[i][i])
        a, b = block
        half, loop = (matrix[a][a] - matrix[b][b]) / 2, matrix[a][b] * matrix[b][a]
        root = sqrt(half * half + loop)
        shift = loop / (half + where(half < 0, -root, root))
        return _Eigenvalue(matrix[i][i], shift if i == a else -shift)
