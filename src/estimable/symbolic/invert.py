"""Rewrite expressions in logs, and undo them."""

from collections.abc import Iterable, Sequence

from estimable.symbolic.derivative import is_affine
from estimable.symbolic.expression import (
    ONE,
    ZERO,
    Expr,
    absolute,
    apply,
    log,
    sqrt,
    substitute,
    walk,
)
from estimable.symbolic.operations import OPERATIONS


def split_exp(value: Expr) -> tuple[Expr, Expr]:
    """`rest` and `exponent` such that `value = rest * exp(exponent)`."""
    if value.op == "exp":
        return ONE, value.args[0]
    if value.op not in ("multiply", "divide", "power", "sqrt"):
        return value, ZERO
    rest, exponent = split_exp(value.args[0])
    last = value.args[-1]
    if value.op == "sqrt":
        return sqrt(rest), 0.5 * exponent
    if value.op == "power":
        return (rest if rest is ONE else rest**last), exponent * last
    other, more = (rest, exponent) if last is value.args[0] else split_exp(last)
    if value.op == "multiply":
        return rest * other, exponent + more
    return rest / other, exponent - more


def log_of(value: Expr) -> Expr:
    rest, exponent = split_exp(value)
    return log(rest) + exponent


def log_abs(value: Expr) -> Expr:
    rest, exponent = split_exp(value)
    return log(absolute(rest)) + exponent


def expand_logs(root: Expr) -> Expr:
    """Turn each `log(q * exp(x))` into `log(q) + x`."""
    return with_logs_expanded([root])[0]


def with_logs_expanded(roots: Sequence[Expr]) -> list[Expr]:
    """The same for many, which may share much."""
    logs = {node: log_of(node.args[0]) for node in walk(roots) if node.op == "log"}
    return substitute(roots, logs)


def peel(value: Expr, target: Expr, unknowns: Iterable[Expr]) -> tuple[Expr, Expr] | None:
    """Undo outer operations of `value = target` until the left side is affine in the unknowns."""
    unknown = frozenset(unknowns)
    while not is_affine([value], unknown):
        rest, exponent = split_exp(value)
        moving = [i for i, arg in enumerate(value.args) if arg.symbols & unknown]
        inverses = OPERATIONS[value.op].inverses if value.op in OPERATIONS else ()
        if not rest.symbols & unknown:
            value, target = exponent, log(target / rest)
        elif inverses and len(moving) == 1:
            target = inverses[moving[0]](apply, target, *value.args)
            value = value.args[moving[0]]
        else:
            return None
    return value, target
