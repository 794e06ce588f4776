"""The distance between localised cumulative distributions (LCD), and the points that minimise it.

The distance of M equally weighted points from N(0, I) is a constant, plus an attraction of each
point to the origin, plus a repulsion within each pair, all integrated over kernel widths b.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable

import numpy as np
from scipy.special import expi

from estimable.points.corrections import (
    correct_symmetric,
    mirror,
    normal_strata,
    squared_norms,
)

PAIRS_AT_ONCE = 2**16  # a block that stays in the processor's cache
NEWTON_LIMIT = 400  # points on a line; beyond it the normal strata stand in for the optimum


def widest_kernel(dimension: int) -> float:
    """The upper end of the integral, as the papers' authors choose it."""
    return (5.0, 10.0, 50.0, 100.0, 200.0)[bisect_left([1, 10, 100, 1000], dimension)]


def distance(points: np.ndarray) -> float:
    """The LCD distance of `points`, one a row, from N(0, I)."""
    count, dimension = points.shape
    widths, weights = _quadrature(dimension)
    constant = weights @ (widths**2 / (1 + widths**2)) ** (dimension / 2)
    squares, limit = squared_norms(points), widest_kernel(dimension) ** 2
    repulsion, rows = 0.0, max(1, PAIRS_AT_ONCE // count)
    for start in range(0, count, rows):
        block = slice(start, start + rows)
        gaps = squares[block, None] + squares - 2 * points[block] @ points.T
        x = np.maximum(gaps / (4 * limit), 1e-300)
        repulsion += limit / 2 * np.sum(np.exp(-x) + x * expi(-x))
    return float(constant + _attraction(squares, dimension).mean() + repulsion / count**2)


def optimal_points(dimension: int, count: int, random: np.random.Generator) -> np.ndarray:
    """At least two point-symmetric points that minimise the distance, not yet whitened."""
    if dimension == 1:
        return mirror(random.permutation(optimal_line(count)[: count // 2])[:, None], count)
    # A random start has no preferred axes, so the result is in a generic rotation already.
    start = correct_symmetric(mirror(random.standard_normal((count // 2, dimension)), count))
    # Large sets get fewer steps: most of the gain comes in the first few dozen.
    steps = int(np.clip(3e10 / (count**2 * (dimension + 40)), 10, 150))
    return mirror(_descend(lambda half: _gradient(half, count), start[0:-1:2], steps), count)


def optimal_line(count: int) -> np.ndarray:
    """The optimal points in one dimension, ascending, not yet whitened. Newton's method."""
    line = normal_strata(count)
    if count > NEWTON_LIMIT:
        return line
    for _ in range(8):
        gaps = line[:, None] - line
        x = (gaps / (2 * widest_kernel(1))) ** 2 + np.eye(count)
        integral = expi(-x)
        slope, curve = (_attraction(line**2, 1, order) for order in (1, 2))
        gradient = 2 * line * slope + (gaps * integral).sum(axis=1) / (2 * count)
        coupling = (integral / 2 + np.exp(-x)) / count
        hessian = np.diag(2 * slope + 4 * line**2 * curve + coupling.sum(axis=1)) - coupling
        line = line - np.linalg.solve(hessian, gradient)
    return (line - line[::-1]) / 2


_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(64)


def _quadrature(dimension: int) -> tuple[np.ndarray, np.ndarray]:
    """Widths b and weights for an integral of b f(b), spaced by b = sinh(u)."""
    half = np.arcsinh(widest_kernel(dimension)) / 2
    u = half * (_NODES + 1)
    return np.sinh(u), half * _WEIGHTS * np.cosh(u) * np.sinh(u)


def _attraction(squares: np.ndarray, dimension: int, order: int = 0) -> np.ndarray:
    """Each point's own term, or its derivative of that order in the squared radius."""
    widths, weights = _quadrature(dimension)
    spread = 1 + 2 * widths**2
    rates = -0.5 / spread
    heights = -2 * weights * (1 - 1 / spread) ** (dimension / 2) * rates**order
    return np.exp(squares[:, None] * rates) @ heights


def _gradient(half: np.ndarray, count: int) -> np.ndarray:
    """`count` times the gradient of the distance at each point of `half`, once mirrored.

    A pair pulls with Ei(-x), where x is its squared gap over 4 bmax². That x is small, so
    Ei(-x) is close to Euler's constant + log x - x / (1 + x / 4). Single precision suffices.
    """
    size, dimension = half.shape
    scale = 1 / (4 * widest_kernel(dimension) ** 2)
    squares, ones = squared_norms(half), np.ones(size)
    # Left times right gives x for a block of pairs in one product.
    left = (scale * np.column_stack([-2 * half, squares, ones])).astype(np.float32)
    right = np.column_stack([half, ones, squares]).astype(np.float32)
    # Taking out the typical logarithm keeps the sums small, and with them their rounding.
    typical = 2 * dimension * scale
    sums = np.zeros(right.shape)
    rows = max(PAIRS_AT_ONCE // size, min(dimension, 256))
    for sign in (1, -1):
        flip = np.append(np.full(dimension, sign), [1, 1]).astype(np.float32)
        others = right * flip
        for start in range(0, size, rows):
            stop = start + rows
            pull = _pull(left[start:stop] @ others[start:].T, typical)
            if sign == 1:
                np.fill_diagonal(pull, 0)
            sums[start:stop] += pull @ others[start:]
            sums[stop:] += pull[:, rows:].T @ others[start:stop]
    total = sums[:, dimension] + count * (np.euler_gamma + np.log(typical))
    if count % 2:
        total += _pull(scale * squares, typical)
    repulsion = (half * total[:, None] - sums[:, :dimension]) / (2 * count)
    return 2 * half * _attraction(squares, dimension, 1)[:, None] + repulsion


def _pull(x: np.ndarray, typical: float) -> np.ndarray:
    """log(x / typical) - x / (1 + x / 4), in place. Rounding may have left x at or below zero."""
    np.abs(x, out=x)
    x += 1e-12
    tail = x * 0.25
    tail += 1
    np.divide(x, tail, out=tail)
    x *= 1 / typical
    np.log(x, out=x)
    x -= tail
    return x


def _descend(gradient: Callable[[np.ndarray], np.ndarray], x: np.ndarray, steps: int) -> np.ndarray:
    """L-BFGS on gradients alone: the distance is too small a difference to search along a line."""
    history: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=min(20, steps // 2))
    slope, scale = gradient(x), 1.0
    for _ in range(steps):
        if np.abs(slope).max() < 1e-7:
            break
        move, shares = -slope, []
        for step, change, curvature in reversed(history):
            shares.append(np.vdot(step, move) / curvature)
            move -= shares[-1] * change
        move *= scale
        for step, change, curvature in history:
            move += (shares.pop() - np.vdot(change, move) / curvature) * step
        move /= max(1.0, np.sqrt(np.mean(move**2)) / 0.05)
        x = x + move
        previous, slope = slope, gradient(x)
        change = slope - previous
        curvature = float(np.vdot(move, change))
        if curvature > 0:
            history.append((move, change, curvature))
            scale = curvature / float(np.vdot(change, change))
        else:
            history.clear()
    return x
