"""Every scalar operation: how to evaluate it, differentiate it and undo it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from estimable.symbolic import quantiles
from estimable.symbolic.backend import Backend


@dataclass(frozen=True)
class Operation:
    """In the rules, `f(op, ...)` builds an expression, `y` is the result and `x` an argument.

    `partials(f, y, *args)` gives the derivative in each argument.
    `inverses[i](f, y, *args)` gives argument i from the result and the other arguments.
    """

    evaluate: Callable[..., Any]
    partials: Callable[..., Sequence[Any]] | None = None
    inverses: Sequence[Callable[..., Any]] = ()


def _elementary(name: str) -> Callable[..., Any]:
    return lambda backend, *args: getattr(backend.xp, name)(*args)


def _special(name: str) -> Callable[..., Any]:
    return lambda backend, *args: getattr(backend.special, name)(*args)


def _numpy_only(function: Callable[..., Any]) -> Operation:
    """For drawing samples, which needs neither JAX nor a derivative."""
    return Operation(lambda _, *args: function(*map(np.asarray, args)))


def _unary(
    evaluate: Callable[..., Any], slope: Callable[..., Any] | None, inverse: str | None = None
) -> Operation:
    return Operation(
        evaluate,
        (lambda f, y, x: [slope(f, y, x)]) if slope else None,
        [lambda f, y, x: f(inverse, y)] if inverse else [],
    )


def _comparison(name: str) -> Operation:
    """True is 1 and false is 0, so that every value is a float."""
    return Operation(
        lambda backend, a, b: backend.xp.where(getattr(backend.xp, name)(a, b), 1.0, 0.0),
        lambda f, y, a, b: [0, 0],
    )


def _log_phi(x: Any) -> Any:
    return -0.5 * (x * x) - 0.5 * math.log(2 * math.pi)


def _log_ndtr(backend: Backend, x: Any) -> Any:
    """JAX's own loses the upper tail's digits, and jumps by 4e-9 where it turns to a series."""
    xp = backend.xp
    x = xp.asarray(x)
    tail = 0.5 * backend.special.erfc(xp.where(x > 0, x, -x) / math.sqrt(2))
    series = 1.0
    for odd in (11, 9, 7, 5, 3, 1):
        series = 1 - odd * series / (x * x)
    far = x < -35
    lower = xp.log(xp.where(far, -series / x, tail)) + xp.where(far, _log_phi(x), 0.0)
    return xp.where(x > 0, xp.log1p(-tail), lower)


def _log_logistic(backend: Backend, x: Any) -> Any:
    xp = backend.xp
    # Not abs(x), whose slope at 0 belongs to neither branch.
    return xp.where(x > 0, 0.0, x) - xp.log1p(xp.exp(xp.where(x > 0, -x, x)))


# The operations at which a slope jumps, and those at which the value does.
KINKS, JUMPS = ("min", "max", "abs"), ("less", "less_equal", "sign", "floor")

OPERATIONS: dict[str, Operation] = {
    "add": Operation(
        lambda _, a, b: a + b,
        lambda f, y, a, b: [1, 1],
        [lambda f, y, a, b: y - b, lambda f, y, a, b: y - a],
    ),
    "subtract": Operation(
        lambda _, a, b: a - b,
        lambda f, y, a, b: [1, -1],
        [lambda f, y, a, b: y + b, lambda f, y, a, b: a - y],
    ),
    "multiply": Operation(
        lambda _, a, b: a * b,
        lambda f, y, a, b: [b, a],
        [lambda f, y, a, b: y / b, lambda f, y, a, b: y / a],
    ),
    "divide": Operation(
        lambda _, a, b: a / b,
        lambda f, y, a, b: [1 / b, -y / b],
        [lambda f, y, a, b: y * b, lambda f, y, a, b: a / y],
    ),
    "power": Operation(
        _elementary("power"),
        lambda f, y, a, b: [b * a ** (b - 1), y * f("log", f("where", a, a, 1))],
    ),
    "negative": _unary(lambda _, x: -x, lambda f, y, x: -1, "negative"),
    "exp": _unary(_elementary("exp"), lambda f, y, x: y, "log"),
    "log": _unary(_elementary("log"), lambda f, y, x: 1 / x, "exp"),
    "expm1": _unary(_elementary("expm1"), lambda f, y, x: f("exp", x), "log1p"),
    "log1p": _unary(_elementary("log1p"), lambda f, y, x: 1 / (1 + x), "expm1"),
    "sqrt": Operation(_elementary("sqrt"), lambda f, y, x: [0.5 / y], [lambda f, y, x: y * y]),
    "abs": _unary(_elementary("abs"), lambda f, y, x: f("sign", x)),
    "sign": _unary(_elementary("sign"), lambda f, y, x: 0),
    "sin": _unary(_elementary("sin"), lambda f, y, x: f("cos", x)),
    "cos": _unary(_elementary("cos"), lambda f, y, x: -f("sin", x)),
    "tan": _unary(_elementary("tan"), lambda f, y, x: 1 + y * y),
    "atan": _unary(_elementary("arctan"), lambda f, y, x: 1 / (1 + x * x), "tan"),
    "atan2": Operation(
        _elementary("arctan2"), lambda f, y, a, b: [b / (a * a + b * b), -a / (a * a + b * b)]
    ),
    "sinh": _unary(_elementary("sinh"), lambda f, y, x: f("cosh", x), "asinh"),
    "asinh": _unary(_elementary("arcsinh"), lambda f, y, x: 1 / f("sqrt", 1 + x * x), "sinh"),
    "cosh": _unary(_elementary("cosh"), lambda f, y, x: f("sinh", x)),
    "tanh": _unary(_elementary("tanh"), lambda f, y, x: 1 - y * y, "atanh"),
    "atanh": _unary(_elementary("arctanh"), lambda f, y, x: 1 / (1 - x * x), "tanh"),
    "logistic": _unary(_special("expit"), lambda f, y, x: y * f("logistic", -x), "logit"),
    "logit": _unary(_special("logit"), lambda f, y, x: 1 / (x * (1 - x)), "logistic"),
    "Phi": _unary(_special("ndtr"), lambda f, y, x: f("exp", _log_phi(x)), "Phi_inv"),
    "Phi_inv": _unary(_special("ndtri"), lambda f, y, x: f("exp", -_log_phi(y)), "Phi"),
    "log_Phi": _unary(
        lambda backend, x: (
            backend.special.log_ndtr(x) if backend.xp is np else _log_ndtr(backend, x)
        ),
        lambda f, y, x: f("exp", _log_phi(x) - y),
    ),
    "log_logistic": _unary(_log_logistic, lambda f, y, x: f("logistic", -x)),
    "log_gamma": _unary(_special("gammaln"), lambda f, y, x: f("digamma", x)),
    "digamma": _unary(_special("digamma"), lambda f, y, x: f("zeta", 2, x)),
    # Hurwitz's zeta function, of a fixed order: the higher derivatives of log_gamma.
    "zeta": Operation(_special("zeta"), lambda f, y, n, x: [math.nan, -n * f("zeta", n + 1, x)]),
    "floor": _unary(_elementary("floor"), lambda f, y, x: 0),
    "Phi_inv_exp": _unary(_special("ndtri_exp"), lambda f, y, x: f("exp", x - _log_phi(y))),
    "gamma_quantile": _numpy_only(quantiles.gamma_quantile),
    "beta_score": _numpy_only(quantiles.beta_score),
    "student_quantile": _numpy_only(quantiles.student_quantile),
    "student_score": _numpy_only(quantiles.student_score),
    "von_mises_quantile": _numpy_only(quantiles.von_mises_quantile),
    "poisson_quantile": _numpy_only(quantiles.poisson_quantile),
    "binomial_quantile": _numpy_only(quantiles.binomial_quantile),
    "negative_binomial_quantile": _numpy_only(quantiles.negative_binomial_quantile),
    "gumbel_step": _numpy_only(quantiles.gumbel_step),
    "min": Operation(_elementary("minimum"), lambda f, y, a, b: [a <= b, b < a]),
    "max": Operation(_elementary("maximum"), lambda f, y, a, b: [a >= b, b > a]),
    "less": _comparison("less"),
    "less_equal": _comparison("less_equal"),
    "equal": _comparison("equal"),
    # Differentiated branch by branch, so that a NaN in the branch not taken stays there.
    "where": Operation(lambda backend, test, a, b: backend.xp.where(test != 0, a, b)),
}
