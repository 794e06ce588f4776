"""Exact derivatives of expressions, as expressions."""

from collections.abc import Iterable, Sequence

from estimable.symbolic.expression import (
    ONE,
    ZERO,
    Expr,
    apply,
    component,
    total,
    walk,
    where,
)
from estimable.symbolic.operations import OPERATIONS


def derivatives(roots: Iterable[Expr], variable: Expr) -> list[Expr]:
    """The derivative of each expression in one symbol."""
    roots = list(roots)
    slopes = {variable: ONE}
    for node in walk(roots, into=lambda node: variable in node.symbols):
        if node.args and node.op != "block" and variable in node.symbols:
            slopes[node] = _chain(node, slopes)
    return [slopes.get(root, ZERO) for root in roots]


def derivative(root: Expr, variable: Expr) -> Expr:
    return derivatives([root], variable)[0]


def jacobian(roots: Sequence[Expr], variables: Sequence[Expr]) -> list[list[Expr]]:
    """One row for each expression, one column for each variable."""
    wanted = frozenset(variables)
    slopes = {variable: {variable: ONE} for variable in wanted}
    for node in walk(roots, into=lambda node: not wanted.isdisjoint(node.symbols)):
        if not node.args or node.op == "block" or wanted.isdisjoint(node.symbols):
            continue
        args = node.args[0].args if node.op == "component" else node.args
        rows = [slopes.get(arg, {}) for arg in args]
        if node.op == "add":  # a long sum costs only what its terms share
            left, right = rows
            slopes[node] = left | right | {x: left[x] + right[x] for x in left.keys() & right}
        else:
            slopes[node] = {
                x: _chain(
                    node, {arg: row[x] for arg, row in zip(args, rows, strict=True) if x in row}
                )
                for x in node.symbols & wanted
            }
    return [[slopes.get(root, {}).get(x, ZERO) for x in variables] for root in roots]


def is_affine(roots: Iterable[Expr], variables: Iterable[Expr]) -> bool:
    """Whether the form of the expressions shows them to be affine in all the variables at once."""
    unknown = frozenset(variables)
    curved: set[Expr] = set()
    roots = list(roots)
    for node in walk(roots, into=lambda node: bool(node.symbols & unknown)):
        if node.args and node.op != "block" and node.symbols & unknown:
            args = node.args[0].args if node.op == "component" else node.args
            moving = [i for i, arg in enumerate(args) if arg.symbols & unknown]
            if curved.intersection(args) or not _keeps_affine(node, moving):
                curved.add(node)
    return curved.isdisjoint(roots)


def _keeps_affine(node: Expr, moving: list[int]) -> bool:
    match node.op:
        case "add" | "subtract" | "negative":
            return True
        case "multiply":
            return len(moving) == 1
        case "divide":
            return moving == [0]
        case "where":
            return 0 not in moving
        case "component":
            block = node.args[0].value
            try:
                firsts = [key for i in moving if (key := block.partial(node.value, i)) is not None]
            except NotImplementedError:
                return False
            return all(block.partial(key, i) is None for key in firsts for i in moving)
    return False


def _chain(node: Expr, slopes: dict[Expr, Expr]) -> Expr:
    if node.op == "component":
        block = node.args[0]
        return total(
            component(block.value, block.args, key) * slopes[arg]
            for position, arg in enumerate(block.args)
            if slopes.get(arg, ZERO) is not ZERO
            and (key := block.value.partial(node.value, position)) is not None
        )
    inner = [slopes.get(arg, ZERO) for arg in node.args]
    if node.op == "where":
        return where(node.args[0], inner[1], inner[2])
    partials = OPERATIONS[node.op].partials
    if partials is None:
        raise NotImplementedError(f"{node.op} has no derivative")
    outer = partials(apply, node, *node.args)
    return total(partial * slope for partial, slope in zip(outer, inner, strict=True))
