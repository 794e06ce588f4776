"""What the user's own equations suggest that formulas are made of."""

import math
from collections.abc import Collection

from estimable.diagnosis.structure.elementary import unguarded
from estimable.diagnosis.structure.exact import Exact
from estimable.model.structure import Equation, Structure
from estimable.symbolic.expression import Expr, apply, substitute, symbol, walk

_LARGEST_SIZE = 25
_MOST_ATOMS = 150
# Operations that the package adds, or that have no slope, make no formula to print.
_ARITHMETIC = {"add", "subtract", "multiply", "divide", "power", "negative"}
_FUNCTIONS = {"exp", "log", "log1p", "sqrt", "abs", "logistic", "logit", "Phi", "Phi_inv"}
_TRIGONOMETRY = {"sin", "cos", "tan", "atan", "atan2", "sinh", "cosh", "tanh"}
_PRINTABLE = _ARITHMETIC | _FUNCTIONS | _TRIGONOMETRY


def written_parts(structure: Structure) -> list[list[Expr]]:
    """The expressions of each equation, start and derived value, with helper terms filled in."""
    fixed = frozenset(map(symbol, [*structure.parameters, *structure.constants]))
    helpers: dict[Expr, Expr] = {}
    parts = []
    for equation in structure.equations:
        parts.append(substitute(_written(equation), helpers))
        if equation.draw is None and parts[-1][0].symbols <= fixed:
            helpers[symbol(equation.name, 0)] = parts[-1][0]
    parts += [[expr] for expr in (*structure.initial.values(), *structure.derived.values())]
    return [unguarded(part) for part in parts]


def parts_at_start(exact: Exact) -> list[Expr]:
    """The parts of the equations when the states are at their starts, the smallest first."""
    formulas = [
        formula
        for each in exact.experiments
        for formula in substitute([*each.outputs, *each.rates.values()], each.starts)
    ]
    lost = [symbol(name) for name in exact.unobservable]
    return list(subexpressions(unguarded(formulas), lost, exact.point.values))


def subexpressions(
    roots: Collection[Expr], moving: Collection[Expr], fixed: Collection[Expr]
) -> dict[Expr, float]:
    """The smallest printable parts in parameters and constants alone that move, and their sizes."""
    sizes: dict[Expr, float] = {}
    for node in walk(roots):
        if node.op == "number":
            sizes[node] = 0.5 if math.isfinite(node.value) else math.inf
        elif node.op in _PRINTABLE:
            sizes[node] = 1 + sum(sizes[arg] for arg in node.args)
        else:
            sizes[node] = 1 if node in moving or node in fixed else math.inf
    found = [
        node
        for node, size in sizes.items()
        if node.args and size <= _LARGEST_SIZE and not node.symbols.isdisjoint(moving)
    ]
    return {node: sizes[node] for node in sorted(found, key=sizes.__getitem__)[:_MOST_ATOMS]}


def _written(equation: Equation) -> list[Expr]:
    draw = equation.draw
    if draw is None:
        return [equation.value]
    if draw.distribution.link == "Phi":  # links between copulas compose through the correlation
        return [*draw.arguments, apply("sin", math.pi * draw.arguments[1] / 2)]
    return list(draw.arguments)
