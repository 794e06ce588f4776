"""JAX's elementwise primitives as operations on expressions. True is 1 and false is 0."""

import math
from collections.abc import Callable

from estimable.symbolic.expression import (
    Expr,
    absolute,
    apply,
    exp,
    function,
    maximum,
    minimum,
    sqrt,
    where,
)
from estimable.symbolic.special import polynomial

_equal, _floor, _sign, _Phi = map(function, ["equal", "floor", "sign", "Phi"])


def truncate(x: Expr) -> Expr:
    return _sign(x) * _floor(absolute(x))


def select(which: Expr, *cases: Expr) -> Expr:
    """The case of this number, or the nearest one that exists."""
    chosen = cases[0]
    for index, case in enumerate(cases[1:], start=1):
        chosen = where(which >= index, case, chosen)
    return chosen


_SAME = (
    *("add", "abs", "sign", "floor", "min", "max", "sqrt", "exp", "expm1", "log", "log1p"),
    *("sin", "cos", "tan", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "atanh"),
    *("logistic", "digamma"),
)
_RENAMED = {
    "add_any": "add",
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "pow": "power",
    "neg": "negative",
    "lgamma": "log_gamma",
    "eq": "equal",
    "lt": "less",
    "le": "less_equal",
    "lt_to": "less",
    "le_to": "less_equal",
    "and": "multiply",
    "or": "max",
}

ELEMENTWISE: dict[str, Callable[..., Expr]] = {
    **{name: function(name) for name in _SAME},
    **{name: function(operation) for name, operation in _RENAMED.items()},
    **dict.fromkeys(["copy", "stop_gradient"], lambda x: x),
    "gt": lambda a, b: a > b,
    "ge": lambda a, b: a >= b,
    "ne": lambda a, b: 1 - _equal(a, b),
    "xor": lambda a, b: 1 - _equal(a, b),
    "not": lambda x: 1 - x,
    "is_finite": lambda x: absolute(x) < math.inf,
    "clamp": lambda lower, x, upper: minimum(maximum(x, lower), upper),
    "ceil": lambda x: -_floor(-x),
    "rem": lambda a, b: a - b * truncate(a / b),
    "square": lambda x: x * x,
    "one_minus_square": lambda x: (1 - x) * (1 + x),
    **dict.fromkeys(["fma", "fmuladd"], lambda a, b, c: a * b + c),
    "polynomial": lambda x, *coefficients: polynomial(x, coefficients),
    "log2": lambda x: apply("log", x) / math.log(2),
    "log2p1": lambda x: apply("log1p", x) / math.log(2),
    "exp2m1": lambda x: apply("expm1", math.log(2) * x),
    "sinpi": lambda x: apply("sin", math.pi * x),
    "cospi": lambda x: apply("cos", math.pi * x),
    "tanpi": lambda x: apply("tan", math.pi * x),
    "rsqrt": lambda x: 1 / sqrt(x),
    "cbrt": lambda x: _sign(x) * absolute(x) ** (1 / 3),
    "exp2": lambda x: exp(math.log(2) * x),
    "asin": lambda x: apply("atan2", x, sqrt((1 - x) * (1 + x))),
    "acos": lambda x: apply("atan2", sqrt((1 - x) * (1 + x)), x),
    "acosh": lambda x: apply("log", x + sqrt(x - 1) * sqrt(x + 1)),
    "erf": lambda x: 2 * _Phi(math.sqrt(2) * x) - 1,
    "erfc": lambda x: 2 * _Phi(-math.sqrt(2) * x),
    "erf_inv": lambda x: apply("Phi_inv", (x + 1) / 2) / math.sqrt(2),
}


def round_half(x: Expr, to_even: bool) -> Expr:
    nearest = _floor(absolute(x) + 0.5)
    if to_even:
        odd = nearest - 2 * _floor(nearest / 2)
        nearest = nearest - odd * _equal(nearest, absolute(x) + 0.5)
    return _sign(x) * nearest
