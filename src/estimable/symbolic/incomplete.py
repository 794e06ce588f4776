"""The incomplete gamma and beta functions, and Bessel's I0, with derivatives in every argument.

No array library differentiates these in their shapes, so they are written as plain formulas: the
continued fractions 8.9.1, 8.9.2 and 8.17.22 of the DLMF, cut off at a fixed depth.
"""

from functools import cache

import numpy as np
from scipy.special import i0e

from estimable.symbolic.expression import ONE, Expr, exp, log, minimum, sqrt, where
from estimable.symbolic.special import (
    chebyshev,
    expm1,
    log1p,
    log_gamma,
    log_gamma_ratio,
    log_Phi,
    only_if,
)

type Tails = tuple[Expr, Expr]  # the log probabilities below and above

_DEPTH = 76
# Up to here that depth gives six digits. Beyond, the cube roots of gamma draws are so nearly normal
# (Wilson and Hilferty) that they give five.
_LARGE_SHAPE = 500
_BESSEL_TERMS, _BESSEL_MIDDLE = 56, 6.0  # the series runs in (x - middle) / (x + middle)


def log_rest(log_p: Expr) -> Expr:
    """log(1 - p), from log(p)."""
    return where(log_p < -1, log1p(-exp(log_p)), log(-expm1(log_p)))


def tails(is_below: Expr, log_p: Expr) -> Tails:
    """Both tails from one, which is the lower where `is_below` holds."""
    rest = log_rest(log_p)
    return where(is_below, log_p, rest), where(is_below, rest, log_p)


def gamma_tails(shape: Expr, x: Expr) -> Tails:
    lower, upper = shape + _DEPTH, x + 2 * _DEPTH + 1 - shape
    for k in range(_DEPTH, 0, -1):
        lower = shape + (k - 1) + (-(shape + k // 2) if k % 2 else k // 2) * x / lower
        upper = x + (2 * k - 1) - shape - k * (k - shape) / upper
    is_below = x < shape + 1
    log_p = shape * log(x) - x - log_gamma(shape) - log(where(is_below, lower, upper))
    score = ((x / shape) ** (1 / 3) - 1 + 1 / (9 * shape)) * sqrt(9 * shape)
    return _joined(is_below, x, log_p, shape > _LARGE_SHAPE, score)


def beta_tails(a: Expr, b: Expr, x: Expr, rest: Expr) -> Tails:
    """`rest` is 1 - x, which the caller can often give without rounding."""
    is_below, small = x * (a + b + 2) < a + 1, minimum(a, b)
    a, b, x, rest = (where(is_below, *pair) for pair in [(a, b), (b, a), (x, rest), (rest, x)])
    fraction = ONE
    for k in range(_DEPTH, 0, -1):
        m = k // 2
        top = -(a + m) * (a + b + m) if k % 2 else m * (b - m)
        fraction = 1 + top * x / ((a + (k - 1)) * (a + k) * fraction)
    large = a + b - small
    log_beta = log_gamma(small) - small * log(large) - log_gamma_ratio(large, small)
    log_p = a * log(x) + b * log(rest) - log_beta - log(a * fraction)
    root = (x * b / (rest * a)) ** (1 / 3)
    score = (root * (1 - 1 / (9 * b)) - 1 + 1 / (9 * a)) / sqrt(root**2 / (9 * b) + 1 / (9 * a))
    return _joined(is_below, x, log_p, small > _LARGE_SHAPE, where(is_below, score, -score))


def _joined(is_below: Expr, x: Expr, log_p: Expr, is_large: Expr, score: Expr) -> Tails:
    log_p = where(is_large, log_Phi(where(is_below, score, -score)), log_p)
    return tails(is_below, where(x > 0, log_p, only_if(x >= 0, -np.inf)))


def log_scaled_bessel(x: Expr) -> Expr:
    """log(I0(x)) - x, for x >= 0."""
    series = chebyshev((x - _BESSEL_MIDDLE) / (x + _BESSEL_MIDDLE), _bessel_coefficients())
    return series - 0.5 * log(x + _BESSEL_MIDDLE)


@cache
def _bessel_coefficients() -> list[float]:
    def smooth(position: np.ndarray) -> np.ndarray:
        x = _BESSEL_MIDDLE * (1 + position) / (1 - position)
        return np.log(i0e(x)) + 0.5 * np.log(x + _BESSEL_MIDDLE)

    return np.polynomial.chebyshev.chebinterpolate(smooth, _BESSEL_TERMS).tolist()
