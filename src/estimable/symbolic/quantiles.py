"""Inverse distribution functions of a standard normal score, on NumPy only.

Each works from the nearer tail, so a score of 30 is as exact as a score of -30.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

Array = NDArray[np.float64]

# Above this score the upper tail's mass keeps enough digits to tell counts apart.
_FAR_LEFT = -5.0
# Beyond this, floats no longer hold every whole number.
_LARGEST_COUNT = 2.0**52


def gamma_quantile(score: Array, shape: Array) -> Array:
    tail = special.ndtr(-np.abs(score))
    return _either(score < 0, special.gammaincinv, special.gammainccinv, shape, tail)


def beta_score(score: Array, a: Array, b: Array) -> Array:
    """The logit of the quantile, which stays exact at both ends of (0, 1)."""
    sign = np.where(score < 0, 1.0, -1.0)
    near, far = np.where(score < 0, a, b), np.where(score < 0, b, a)
    tail = special.ndtr(-np.abs(score))
    return sign * _either(
        tail < special.betainc(near, far, 0.999),
        lambda near, far, tail: special.logit(special.betaincinv(near, far, tail)),
        lambda near, far, tail: -special.logit(special.betainccinv(far, near, tail)),
        near,
        far,
        tail,
    )


def student_quantile(score: Array, df: Array) -> Array:
    return np.copysign(special.stdtrit(df, special.ndtr(-np.abs(score))), score)


def student_score(value: Array, df: Array) -> Array:
    """The inverse of `student_quantile`."""
    return np.copysign(special.ndtri(special.stdtr(df, -np.abs(value))), value)


def von_mises_quantile(score: Array, concentration: Array) -> Array:
    """The angle from the mean, in (-pi, pi), by Newton's method on the log of the nearer tail."""
    shape = np.broadcast(score, concentration).shape
    z, kappa = (np.broadcast_to(a, shape).ravel() for a in (np.abs(score), concentration))
    kappa = np.where(kappa >= 0, np.maximum(kappa, 1e-300), np.nan)
    wanted = special.log_ndtr(-z) + np.log(2 * np.pi * special.i0e(kappa))
    # 2 sqrt(kappa) sin(angle / 2) is nearly a normal score that is cut off at the far point.
    reach = 2 * np.sqrt(kappa)
    cut = -special.ndtri(special.ndtr(-reach) + special.ndtr(-z) * special.erf(reach / 2**0.5))
    angle = np.clip(2 * np.arcsin(np.minimum(cut / reach, 1)), 0, np.pi * (1 - special.ndtr(-z)))
    nodes, weights = np.polynomial.legendre.leggauss(20)
    lanes = np.flatnonzero(np.isfinite(angle))
    for _ in range(50):
        here, k = angle[lanes], kappa[lanes]
        depth = np.sin(here / 2) ** 2
        width = 2 * np.arcsin(np.sqrt(np.minimum(depth + 12 / k, 1))) - here  # to exp(-24)
        beyond = (np.sin((here + width * (node + 1) / 2) / 2) ** 2 - depth for node in nodes)
        tail = width / 2 * sum(w * np.exp(-2 * k * b) for w, b in zip(weights, beyond, strict=True))
        step = np.nan_to_num(tail * (np.log(tail) - 2 * k * depth - wanted[lanes]))
        angle[lanes] = np.clip(here + step, here / 2, (here + np.pi) / 2)
        if not len(lanes := lanes[np.abs(step) > 1e-5 * tail]):  # the next would be its square
            break
    return np.copysign(angle.reshape(shape), score)


def poisson_quantile(score: Array, mean: Array) -> Array:
    guess = _cornish_fisher(score, mean, mean, 1.0)
    return _count(score, guess, special.pdtr, special.pdtrc, mean)


def binomial_quantile(score: Array, n: Array, p: Array) -> Array:
    valid = (n >= 0) & (n == np.floor(n)) & (p >= 0) & (p <= 1)
    guess = np.minimum(_cornish_fisher(score, n * p, n * p * (1 - p), 1 - 2 * p), n)
    return _count(
        score,
        np.where(valid, guess, np.nan),
        lambda k, n, p: np.where(k < n, special.betaincc(k + 1, n - k, p), 1.0),
        lambda k, n, p: np.where(k < n, special.betainc(k + 1, n - k, p), 0.0),
        n,
        p,
    )


def negative_binomial_quantile(score: Array, mean: Array, size: Array) -> Array:
    # Cornish and Fisher's expansion is poor for a small size; the cube root of a gamma is not.
    spread = (1 / mean + 1 / size) / 9
    guess = np.where(mean > 0, mean * np.maximum(1 - spread + score * np.sqrt(spread), 0) ** 3, 0)
    return _count(
        score,
        np.where((mean >= 0) & (size > 0), guess, np.nan),
        lambda k, size, p: special.betaincc(k + 1, size, p),
        lambda k, size, p: special.betainc(k + 1, size, p),
        size,
        mean / (mean + size),
    )


def gumbel_step(x: Array, excess: Array, target: Array) -> Array:
    """The d at which `x * expm1(d) + excess * d` meets `target`: the Gumbel copula's inverse."""
    # The left side is convex and both starts lie above the root, so Newton's steps never overshoot.
    d = np.minimum(np.log1p(target / x), target / (x + excess))
    for _ in range(50):
        grown = x * np.expm1(d)
        step = (grown + excess * d - target) / (grown + x + excess)
        d = d - step
        if not np.any(np.abs(step) > 1e-9 * d):
            break
    return d


def _either(
    test: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], *args: Any
) -> Array:
    """`where`, with each costly branch computed only where it is taken."""
    test, *arrays = np.broadcast_arrays(test, *args)
    result = np.empty(test.shape)
    for taken, branch in ((test, if_true), (~test, if_false)):
        result[taken] = branch(*(array[taken] for array in arrays))
    return result


def _cornish_fisher(score: Array, mean: Array, variance: Array, skew: Any) -> Array:
    """`skew` is the third central moment over the variance."""
    return mean + np.sqrt(variance) * score + skew * (score * score - 1) / 6


def _count(
    score: Array, guess: Array, below: Callable[..., Any], above: Callable[..., Any], *args: Array
) -> Array:
    """The least count k whose mass `below(k, *args)`, k included, reaches Phi(score).

    `above` is the rest of the mass. The search strides away from `guess`, then bisects.
    """
    shape = np.broadcast(score, guess).shape
    score, guess, *arguments = (np.broadcast_to(a, shape).ravel() for a in (score, guess, *args))
    left = score < _FAR_LEFT
    tail = special.ndtr(np.where(left, score, -score))
    result = np.maximum(np.round(guess), 0)
    lanes = np.flatnonzero(result < _LARGEST_COUNT)
    count, stride = result[lanes], 1.0
    short, enough = np.full(lanes.size, -1.0), np.full(lanes.size, 2 * _LARGEST_COUNT)
    while lanes.size:
        mass = _either(left[lanes], below, above, count, *(a[lanes] for a in arguments))
        reached = np.where(left[lanes], mass >= tail[lanes], mass <= tail[lanes])
        short, enough = np.where(reached, short, count), np.where(reached, count, enough)
        result[lanes] = enough
        half = np.floor((enough - short) / 2)
        count = count + np.where(reached, -1, 1) * np.minimum(stride, half)
        lanes, count, short, enough = (a[half > 0] for a in (lanes, count, short, enough))
        stride *= 2
    return result.reshape(shape)
