"""Formulas that keep their digits, and their derivatives', where the plain ones cancel."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from estimable.symbolic.backend import Backend
from estimable.symbolic.expression import (
    ONE,
    ZERO,
    Expr,
    Operand,
    absolute,
    apply,
    component,
    function,
    log,
    number,
    where,
)

expm1, log1p, log_gamma = map(function, ["expm1", "log1p", "log_gamma"])
Phi, Phi_inv, log_Phi = map(function, ["Phi", "Phi_inv", "log_Phi"])
logistic, log_logistic = map(function, ["logistic", "log_logistic"])

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


def require(condition: Expr) -> Expr:
    """A term of a log density that rules out the points where the condition fails."""
    return where(condition, 0, -math.inf)


def only_if(condition: Expr, value: Operand) -> Expr:
    return where(condition, value, math.nan)


def pick(index: Expr, *values: Expr, otherwise: float = math.nan) -> Expr:
    """The first value where `index` is 1, the second where it is 2, and so on."""
    result = number(otherwise)
    for place, value in reversed(list(enumerate(values, start=1))):
        result = where(apply("equal", index, place), value, result)
    return result


def exprel(x: Expr) -> Expr:
    """expm1(x) / x, which is 1 at 0."""
    series = polynomial(x, [1 / math.factorial(k + 1) for k in range(7)])
    return where(absolute(x) < 0.01, series, expm1(x) / x)


def logrel(x: Expr) -> Expr:
    """log1p(x) / x, which is 1 at 0."""
    series = polynomial(-x, [1 / (k + 1) for k in range(8)])
    return where(absolute(x) < 0.01, series, log1p(x) / x)


def stirling_error(x: Expr) -> Expr:
    """What log_gamma(x) has beyond (x - 1/2) log(x) - x + log(2 pi) / 2."""
    inverse = 1 / x
    series = polynomial(inverse * inverse, [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188])
    direct = log_gamma(x) - ((x - 0.5) * log(x) - x + LOG_ROOT_TWO_PI)
    return where(x > 15, inverse * series, direct)


def log_gamma_ratio(x: Expr, k: Operand) -> Expr:
    """log(Gamma(x + k) / (Gamma(x) x^k)), which fades as x grows."""
    return (x + k - 0.5) * log1p(k / x) - k + (stirling_error(x + k) - stirling_error(x))


def exact_log(x: Expr) -> Expr:
    """log(x), without forming x where its form shows that it could underflow or round to 1."""
    match x.op, x.args:
        case "Phi", (score,):
            return log_Phi(score)
        case "logistic", (score,):
            return log_logistic(score)
        case "multiply", (a, b) if _is_positive(a) or _is_positive(b):
            return exact_log(a) + exact_log(b)
        case "divide", (a, b) if _is_positive(a) or _is_positive(b):
            return exact_log(a) - exact_log(b)
        case "subtract", (one, rest) if one is ONE:
            return log_complement(rest)
    return log(x)


def log_complement(p: Expr) -> Expr:
    """log(1 - p), likewise."""
    match p.op, p.args:
        case "Phi", (score,):
            return log_Phi(-score)
        case "logistic", (score,):
            return log_logistic(-score)
        case "exp", (exponent,):
            return log(-expm1(exponent))
        case "subtract", (one, rest) if one is ONE:
            return exact_log(rest)
    return log1p(-p)


def chebyshev(x: Expr, coefficients: Sequence[Operand]) -> Expr:
    """A Chebyshev series on [-1, 1]. Only `x` may be differentiated in."""
    return component(_Chebyshev(), [x, *coefficients], 0)


@dataclass(frozen=True)
class _Chebyshev:
    """The key is the order of the derivative."""

    def evaluate(self, backend: Backend, args: Sequence[Any], keys: Sequence[int]) -> list[Any]:
        x, *coefficients = args
        orders = range(max(keys) + 1)
        last = before = [0.0 for _ in orders]
        # Clenshaw's recurrence and its derivatives. Its closing step has x in place of 2x.
        for degree, coefficient in reversed(list(enumerate(coefficients))):
            weight = 2 if degree else 1
            factor = weight * x
            added = [coefficient, *(weight * order * last[order - 1] for order in orders[1:])]
            last, before = [factor * last[k] + (added[k] - before[k]) for k in orders], last
        return [last[key] for key in keys]

    def partial(self, key: int, position: int) -> int:
        if position:
            raise NotImplementedError("a series has no derivative in its coefficients")
        return key + 1


def _is_positive(x: Expr) -> bool:
    """Whether x holds a factor with an exact logarithm, and no factor that could be negative."""
    if x.op in ("multiply", "divide"):
        return all(map(_is_positive, x.args))
    return x.op in ("exp", "Phi", "logistic")


def polynomial(x: Expr, coefficients: Sequence[Operand]) -> Expr:
    """The constant term comes first."""
    result = ZERO
    for coefficient in reversed(coefficients):
        result = result * x + coefficient
    return result
