"""Linear algebra on small arrays of expressions."""

from typing import Any

import numpy as np

from estimable.symbolic.expression import ZERO, absolute, sqrt, total, where

Array = Any  # a NumPy array of expressions


def dot_general(left: Array, right: Array, dimension_numbers: Any) -> Array:
    (left_summed, right_summed), (left_batch, right_batch) = dimension_numbers
    left = np.moveaxis(left, left_batch, range(len(left_batch)))
    right = np.moveaxis(right, right_batch, range(len(right_batch)))
    summed: Any = [
        [axis + sum(batch > axis for batch in batches) - len(batches) for axis in axes]
        for axes, batches in [(left_summed, left_batch), (right_summed, right_batch)]
    ]
    shape = left.shape[: len(left_batch)]
    parts = [np.tensordot(left[*at, ...], right[*at, ...], summed) for at in np.ndindex(shape)]
    return np.stack(parts).reshape(shape + parts[0].shape)


def cholesky(matrix: Array) -> Array:
    lower = np.full(matrix.shape, ZERO)
    for i, j in zip(*np.tril_indices(len(matrix)), strict=True):
        rest = matrix[i, j] - total(lower[i, :j] * lower[j, :j])
        lower[i, j] = sqrt(rest) if i == j else rest / lower[j, j]
    return lower


def solve(matrix: Array, right: Array) -> Array:
    """Gauss-Jordan elimination for a matrix of right sides. Pivots are chosen when evaluated."""
    size = len(matrix)
    rows = np.concatenate([matrix, right], axis=1)
    choose = np.frompyfunc(where, 3, 1)
    for k in range(size):
        for i in range(k + 1, size):
            if rows[i, k] is not ZERO:
                swap = np.array(absolute(rows[i, k]) > absolute(rows[k, k]))
                rows[[k, i]] = choose(swap, rows[[i, k]], rows[[k, i]])
        pivot = rows[k] / rows[k, k : k + 1]
        rows = rows - rows[:, k, None] * pivot
        rows[k] = pivot
    return rows[:, size:]


def triangular_solve(matrix: Array, right: Array, options: dict[str, Any]) -> Array:
    kept = np.tri(len(matrix), dtype=bool)
    matrix = np.where(kept if options["lower"] else kept.T, matrix, np.array(ZERO))
    if options["unit_diagonal"]:
        np.fill_diagonal(matrix, ZERO + 1)
    if options["transpose_a"]:
        matrix = matrix.T
    return solve(matrix, right) if options["left_side"] else solve(matrix.T, right.T).T
