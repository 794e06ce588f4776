"""The derivatives of a system's outputs: step by step, or one Taylor coefficient after another."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count

import numpy as np

from estimable.diagnosis.structure.dynamics import Dynamics
from estimable.diagnosis.structure.elementary import FUNCTIONS, IMAGINARY
from estimable.diagnosis.structure.field import Field
from estimable.diagnosis.structure.modular import Residues, identity, zeros
from estimable.symbolic.expression import Expr, apply, walk
from estimable.symbolic.operations import OPERATIONS


class Formulas:
    """Elementary formulas, put in order once."""

    def __init__(self, roots: Iterable[Expr]) -> None:
        roots = list(roots)
        self.slopes: dict[Expr, Expr] = {}  # the derivative of each function but the exponential
        for node in walk(roots):
            if node.op in FUNCTIONS - {"exp"} and (partials := OPERATIONS[node.op].partials):
                (self.slopes[node],) = partials(apply, node, *node.args)
        self.nodes = list(walk([*self.slopes.values(), *roots]))

    def evaluate(self, field: Field, values: dict[Expr, Residues], width: int) -> None:
        """Adds to `values` each node that it lacks. A symbol that it lacks is drawn at random."""
        for node in self.nodes:
            if node in values:
                continue
            args = [values[arg] for arg in node.args]
            match node.op:
                case "add" | "subtract" | "negative":
                    field.spend(args[0].size // 2)
                    value = _linear(node.op, args)
                case "multiply":
                    value = field.multiply(*args)
                case "divide":
                    value = field.multiply(args[0], field.invert(args[1]))
                case "number" | "symbol":
                    value = zeros(field.lanes, width)
                    if node is IMAGINARY or node.op == "number":
                        value[:, 0] = field.literal(node.value) if not node.symbols else field.i
                    else:
                        value[:, :2] = field.draw(field.lanes, 2)
                case op:
                    slope = values[self.slopes[node]] if node in self.slopes else None
                    value = field.function(op, args[0], slope)
            values[node] = value


def _linear(op: str, args: Sequence[Residues]) -> Residues:
    """Sums are left unreduced, since they hardly grow."""
    return args[0] + args[1] if op == "add" else args[0] - args[1] if args[1:] else -args[0]


def derivatives(
    dynamics: Dynamics,
    field: Field,
    parameters: Mapping[Expr, Residues],
    in_starts: bool = False,
    anywhere: bool = False,
) -> Iterator[Residues]:
    """For each step or order, a row of derivatives for each output.

    They are taken in the directions that the `parameters` carry and, if `in_starts`, then in each
    state's start. With `anywhere`, a random known amount is added to each start.
    """
    size = len(dynamics.rates) * in_starts
    values = {name: np.hstack([x, zeros(field.lanes, size)]) for name, x in parameters.items()}
    width = next(iter(values.values())).shape[1]
    Formulas(dynamics.starts.values()).evaluate(field, values, width)
    for state, unit in zip(dynamics.rates, identity(len(dynamics.rates)), strict=True):
        values[state] = values[dynamics.starts[state]].copy()
        values[state][:, width - size :] += unit[:size]
        values[state][:, :2] += field.draw(field.lanes, 2) * anywhere
    formulas = Formulas([*dynamics.outputs, *dynamics.rates.values()])
    still = {*parameters, IMAGINARY}
    moving = [node for node in formulas.nodes if not node.symbols <= still]
    formulas.evaluate(field, values, width)
    later = _coefficients if dynamics.continuous else _steps
    yield np.array([values[output][0, 2:] for output in dynamics.outputs])
    yield from later(dynamics, field, formulas, values, moving)


def _steps(
    dynamics: Dynamics,
    field: Field,
    formulas: Formulas,
    values: dict[Expr, Residues],
    moving: list[Expr],
) -> Iterator[Residues]:
    width = values[dynamics.outputs[0]].shape[1]
    while True:
        states = {state: values[rate] % field.prime for state, rate in dynamics.rates.items()}
        for node in moving:
            del values[node]
        values |= states
        formulas.evaluate(field, values, width)
        yield np.array([values[output][0, 2:] for output in dynamics.outputs])


def _coefficients(
    dynamics: Dynamics,
    field: Field,
    formulas: Formulas,
    values: dict[Expr, Residues],
    moving: list[Expr],
) -> Iterator[Residues]:
    """The usual recurrences (Griewank and Walther, 2008, ch. 13), in the first lane alone."""
    prime, width = field.prime, values[dynamics.outputs[0]].shape[1]
    series = {node: values[node][:1] for node in formulas.nodes}  # a row for each order
    inverses = {n: field.invert(values[n.args[1]])[:1] for n in moving if n.op == "divide"}
    nothing = zeros(width)

    def term(node: Expr, order: int) -> Residues:
        return series[node][order] if order < len(series[node]) else nothing

    def convolved(a: Residues, b: Residues, order: int) -> Residues:
        """The coefficient of a product, where the terms that a series lacks are zero."""
        orders = np.arange(max(0, order + 1 - len(b)), min(len(a), order + 1))
        a, b = a[orders], b[order - orders]
        field.spend(2 * a.size + width)
        product = a[:, 0] @ b + b[:, 0] @ a
        product[0] //= 2
        return product % prime

    for order in count(1):
        share = pow(order, -1, prime)
        for node in moving:
            match node.op, node.args:
                case "symbol", _ if node in dynamics.rates:
                    new = term(dynamics.rates[node], order - 1) * share % prime
                case "symbol", _:
                    new = np.append(field.draw(1), nothing[1:])
                case "multiply", (a, b):
                    new = convolved(series[a], series[b], order)
                case "divide", (a, b):
                    rest = term(a, order) - convolved(series[b], series[node], order)
                    new = convolved(rest[None], inverses[node], 0)
                case op, (a,) if op in FUNCTIONS:
                    rate = series[a] * np.arange(order + 1, dtype=object)[:, None]
                    slope = series[formulas.slopes.get(node, node)][:order]
                    new = convolved(rate, slope, order) * share % prime
                case op, args:
                    field.spend(width // 2)
                    new = _linear(op, [term(arg, order) for arg in args])
            series[node] = np.concatenate([series[node], new[None]])
        yield np.array([term(output, order)[2:] for output in dynamics.outputs])
