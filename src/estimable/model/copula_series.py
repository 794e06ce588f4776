"""Two inverses that copula densities need and JAX lacks, each as a Chebyshev series."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev as numpy_chebyshev
from numpy.polynomial import legendre
from numpy.typing import NDArray
from scipy.special import log_ndtr

from estimable.symbolic.backend import Backend
from estimable.symbolic.expression import Expr, component, minimum
from estimable.symbolic.special import LOG_ROOT_TWO_PI, chebyshev, log1p, log_gamma_ratio

Array = NDArray[np.float64]

_FRANK_TERMS = 72
_STUDENT_TERMS = 40
# The Student series runs in log1p(score^2 / _BEND), for scores up to 40.
_BEND = 8.0
_REACH = float(np.log1p(40**2 / _BEND))


def frank_theta(tau: Expr) -> Expr:
    """The Frank copula's parameter, for Kendall's tau in [0, 1)."""
    return tau / (1 - tau) * chebyshev(2 * tau - 1, _frank_coefficients())


def student_radius(score: Expr, df: Expr) -> Expr:
    """sign(t) sqrt(df log1p(t^2 / df)), where t is Student's quantile at Phi(score).

    Unlike t, the radius stays close to the score however heavy the tails are. It is exact to
    1e-10 for df >= 1, and to about 1e-7 at df = 0.5.
    """
    args = [df, log_gamma_ratio(df / 2, 0.5)]
    coefficients = [component(_StudentSeries(), args, k) for k in range(_STUDENT_TERMS)]
    position = minimum(log1p(score * score / _BEND) * (2 / _REACH) - 1, 1)
    return score * chebyshev(position, coefficients)


@cache
def _quadrature() -> tuple[Array, Array]:
    """Gauss and Legendre's nodes and weights on [0, 1]."""
    nodes, weights = legendre.leggauss(48)
    return (nodes + 1) / 2, weights / 2


@cache
def _interpolation(terms: int) -> tuple[Array, Array]:
    """Positions in [-1, 1], and the matrix that turns values there into a series."""
    positions = numpy_chebyshev.chebpts1(terms)
    return positions, np.linalg.inv(numpy_chebyshev.chebvander(positions, terms - 1)).astype(float)


@cache
def _frank_coefficients() -> list[float]:
    def scaled_theta(position: Array) -> Array:
        tau = (position + 1) / 2
        low, high = np.full_like(tau, 3.0), np.full_like(tau, 10.0)
        for _ in range(55):
            middle = (low + high) / 2
            short = _frank_odds(middle * tau / (1 - tau)) < tau / (1 - tau)
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return low

    positions, fit = _interpolation(_FRANK_TERMS)
    return (fit @ scaled_theta(positions)).tolist()


def _frank_odds(theta: Array) -> Array:
    """tau / (1 - tau), where tau = 4 / theta^2 times the integral of s/2 coth(s/2) - 1."""
    nodes, weights = _quadrature()
    half = np.minimum(theta, 40)[:, None] * nodes / 2
    fraction = np.zeros_like(half)
    for odd in range(121, 1, -2):  # Lambert's continued fraction, which does not cancel near 0
        fraction = half * half / (odd + fraction)
    tau = 4 / theta * (fraction @ weights)
    rest = 4 / theta * (1 - np.pi**2 / 6 / theta)  # 1 - tau, but for terms in exp(-theta)
    return np.where(theta < 40, tau / (1 - tau), (1 - rest) / rest)


@dataclass(frozen=True)
class _StudentSeries:
    """The coefficients of radius / score, from df and the log of the density's constant.

    The radius r has the density: constant * phi(r) * sqrt(v / (1 - exp(-v))), with v = r^2 / df.
    """

    def evaluate(self, backend: Backend, args: Sequence[Any], keys: Sequence[int]) -> list[Any]:
        xp = backend.xp
        df, log_constant = (xp.asarray(arg)[..., None] for arg in args)
        positions, fit = _interpolation(_STUDENT_TERMS)
        scores = np.sqrt(_BEND * np.expm1((positions + 1) / 2 * _REACH))
        target = log_ndtr(-scores) + LOG_ROOT_TWO_PI - log_constant
        nodes, weights = _quadrature()

        def stretch(v: Any) -> Any:
            return xp.sqrt(-v / xp.expm1(-v))

        def newton(state: tuple[Any, Any]) -> tuple[Any, Any]:
            step, radius = state
            width = xp.sqrt(radius * radius + 76) - radius  # phi falls by exp(-38) over it
            beyond = width[..., None] * nodes
            r = radius[..., None] + beyond
            density = xp.exp(-beyond * (r - beyond / 2)) * stretch(r * r / df[..., None])
            tail = width * (density @ weights)
            miss = xp.log(tail) - radius * radius / 2 - target
            return step + 1, radius + miss * tail / stretch(radius * radius / df)

        _, radius = backend.while_loop(lambda state: state[0] < 8, newton, (0, scores + 0 * target))
        coefficients = (radius / scores) @ fit.T
        return [coefficients[..., key] for key in keys]

    def partial(self, key: int, position: int) -> None:
        raise NotImplementedError("the Student copula has no derivative in df")
