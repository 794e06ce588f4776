"""Small matrices of expressions. Zeros fold away, so sparse models cost only what they use."""

from collections.abc import Callable, Sequence

from estimable.symbolic.expression import ONE, ZERO, Expr, symbol, total

Vector = Sequence[Expr]
Matrix = Sequence[Sequence[Expr]]


def dot(left: Vector, right: Vector) -> Expr:
    return total(a * b for a, b in zip(left, right, strict=True))


def times(matrix: Matrix, vector: Vector) -> list[Expr]:
    return [dot(row, vector) for row in matrix]


def symmetric(size: int, entry: Callable[[int, int], Expr]) -> list[list[Expr]]:
    """Built from the lower triangle, so that mirrored entries are one node."""
    lower = [[entry(i, j) for j in range(i + 1)] for i in range(size)]
    return [[lower[max(i, j)][min(i, j)] for j in range(size)] for i in range(size)]


def triangle(matrix: Matrix) -> list[Expr]:
    return [entry for i, row in enumerate(matrix) for entry in row[: i + 1]]


def sandwich(outer: Matrix, inner: Matrix) -> list[list[Expr]]:
    """outer @ inner @ outer.T, for a symmetric inner."""
    half = [times(inner, row) for row in outer]
    return symmetric(len(outer), lambda i, j: dot(half[i], outer[j]))


def identity(size: int) -> list[list[Expr]]:
    return symmetric(size, lambda i, j: ONE if i == j else ZERO)


def plus(left: Matrix, right: Matrix) -> list[list[Expr]]:
    return symmetric(len(left), lambda i, j: left[i][j] + right[i][j])


def vector_of(name: str, size: int) -> list[Expr]:
    """Fresh symbols. No user's name can clash, since their index is a tuple of this form."""
    return [symbol(name, ("entry", i)) for i in range(size)]


def symmetric_of(name: str, size: int) -> list[list[Expr]]:
    return symmetric(size, lambda i, j: symbol(name, ("entry", i, j)))
