"""Formulas in the few operations that exact arithmetic knows."""

import math
from collections.abc import Callable, Iterable
from functools import cache

from estimable.diagnosis.structure.field import Uncovered
from estimable.symbolic.expression import ONE, ZERO, Expr, apply, exp, log, symbol, walk
from estimable.symbolic.operations import JUMPS, KINKS, OPERATIONS

IMAGINARY = symbol("i", "imaginary")
ARITHMETIC = {"add", "subtract", "negative", "multiply", "divide"}
FUNCTIONS = {"exp", "log", "atan", "Phi"}
_SWITCHES = {*KINKS, *JUMPS, "equal", "where"}
# One-to-one nearby, so that an output says as much without them.
_INVERTIBLE = {"negative", "exp", "expm1", "log", "log1p", "sqrt", "logistic", "logit", "Phi"}
_INVERTIBLE |= {"Phi_inv", "tan", "atan", "sinh", "asinh", "tanh", "atanh"}


def _cosh(x: Expr) -> Expr:
    return (exp(x) + 1 / exp(x)) / 2


def _sinh(x: Expr) -> Expr:
    return (exp(x) - 1 / exp(x)) / 2


def _power(base: Expr, exponent: Expr) -> Expr:
    if base is ZERO:
        return ZERO
    if exponent.op != "number" or not exponent.value.is_integer():
        return exp(exponent * log(base))
    result = ONE
    for digit in f"{abs(int(exponent.value)):b}":
        result = result * result * (base if digit == "1" else ONE)
    return result if exponent.value > 0 else 1 / result


def _sqrt(x: Expr) -> Expr:
    return exp(log(x) / 2)


_REWRITES: dict[str, Callable[..., Expr]] = {
    "power": _power,
    "sqrt": _sqrt,
    "expm1": lambda x: exp(x) - 1,
    "log1p": lambda x: log(1 + x),
    "logistic": lambda x: 1 / (1 + exp(-x)),
    "logit": lambda x: log(x / (1 - x)),
    "cosh": _cosh,
    "sinh": _sinh,
    "tanh": lambda x: _sinh(x) / _cosh(x),
    "asinh": lambda x: log(x + _sqrt(1 + x * x)),
    "atanh": lambda x: log((1 + x) / (1 - x)) / 2,
    "cos": lambda x: _cosh(IMAGINARY * x),
    "sin": lambda x: _sinh(IMAGINARY * x) / IMAGINARY,
    "tan": lambda x: _sinh(IMAGINARY * x) / _cosh(IMAGINARY * x) / IMAGINARY,
}


def unguarded(roots: Iterable[Expr]) -> list[Expr]:
    """Without the tests by which the package makes a value out of range NaN."""

    def rewrite(node: Expr, args: tuple[Expr, ...]) -> Expr | None:
        guards = node.op == "where" and args[2].op == "number" and math.isnan(args[2].value)
        return args[1] if guards else None

    return _rebuilt(list(roots), rewrite)


def without_squared_roots(roots: Iterable[Expr]) -> list[Expr]:
    """A variance is often the square of a square root, which exact arithmetic cannot take."""

    @cache
    def square(x: Expr) -> Expr:
        if x.op in ("multiply", "divide"):
            parts = [square(arg) for arg in x.args]
            if parts != [arg * arg for arg in x.args]:
                return apply(x.op, *parts)
        if x.op in ("abs", "negative"):
            return square(x.args[0])
        return x.args[0] if x.op == "sqrt" else x * x

    def rewrite(node: Expr, args: tuple[Expr, ...]) -> Expr | None:
        return square(args[0]) if node.op == "multiply" and args[0] is args[1] else None

    return _rebuilt(list(roots), rewrite)


def elementary(roots: Iterable[Expr], unknown: frozenset[Expr]) -> tuple[list[Expr], bool]:
    """The formulas in `ARITHMETIC` and `FUNCTIONS`, and whether they still mean the same.

    A switch that no `unknown` can throw, such as t > 10, becomes an input of its own.
    """
    switches: list[Expr] = []

    def rewrite(node: Expr, args: tuple[Expr, ...]) -> Expr | None:
        if node.op in ARITHMETIC | FUNCTIONS:
            return None
        if node.op in _REWRITES:
            return _REWRITES[node.op](*args)
        if node.op == "where" and unknown.isdisjoint(args[0].symbols):
            switches.append(args[0])
            return args[2] + symbol("switch", args[0]) * (args[1] - args[2])
        if node.op in _SWITCHES and unknown.isdisjoint(node.symbols):
            switches.append(node)
            return symbol("switch", node)
        raise Uncovered(f"{node.op} is not an elementary function")

    return _rebuilt(list(roots), rewrite), not switches


def peeled(output: Expr) -> Expr:
    """An output without the outer functions that hide nothing."""
    while output.op in _INVERTIBLE:
        output = output.args[0]
    return output.args[0] / output.args[1] if output.op == "atan2" else output


def _rebuilt(
    roots: list[Expr], rewrite: Callable[[Expr, tuple[Expr, ...]], Expr | None]
) -> list[Expr]:
    """From the leaves up, each node rewritten from its new arguments."""
    new: dict[Expr, Expr] = {}
    for node in walk(roots):
        if args := tuple(new.get(arg, arg) for arg in node.args):
            kept = args == node.args or node.op not in OPERATIONS
            new[node] = rewrite(node, args) or (node if kept else apply(node.op, *args))
    return [new.get(root, root) for root in roots]
