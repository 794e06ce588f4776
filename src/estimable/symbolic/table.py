"""Evaluate many expressions from the rows of one array into the rows of another."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.symbolic.backend import NUMPY, Array, Backend
from estimable.symbolic.evaluate import Program
from estimable.symbolic.expression import ZERO, Expr, walk
from estimable.symbolic.operations import OPERATIONS

_NARROW = 600  # values in a row, up to which a call of NumPy costs more than gathering its operands
_SUMS = ("add", "subtract")


class _Layer(NamedTuple):
    function: Callable[[Floats], Floats]
    operands: Indices  # (operands, nodes)
    results: slice


class Table:
    """On narrow rows, NumPy does all operations of one kind that are ready in a single call.

    The number of calls then grows with the depth of the expressions, and not with their number.
    """

    def __init__(self, roots: Sequence[Expr], inputs: Sequence[Expr]) -> None:
        self._roots, self._inputs = roots, inputs
        self._plain = all(node.op != "block" for node in walk(roots))

    def __call__(self, backend: Backend, shape: tuple[int, ...], *parts: Array) -> Array:
        """`parts` hold the inputs in order, each on its first axis. Rows broadcast to `shape`."""
        xp = backend.xp
        if xp is np and self._plain and math.prod(shape) <= _NARROW:
            return self._in_layers(shape, parts)
        values = dict(zip(self._inputs, (row for part in parts for row in part), strict=True))
        rows = self._program(values, backend)
        if xp is not np:
            return xp.stack([xp.broadcast_to(row, shape) for row in rows])
        table = np.empty((len(rows), *shape))
        for i, row in enumerate(rows):
            table[i] = row
        return table

    def _in_layers(self, shape: tuple[int, ...], parts: Sequence[Floats]) -> Floats:
        numbers, layers, outputs, size = self._schedule
        rows, start = np.empty((size, *shape)), 0
        for part in parts:
            rows[start : (start := start + len(part))] = part
        rows = rows.reshape(size, -1)
        rows[start : start + len(numbers)] = numbers
        for function, operands, results in layers:
            rows[results] = function(rows.take(operands, axis=0))
        return rows.take(outputs, axis=0).reshape(len(outputs), *shape)

    @cached_property
    def _program(self) -> Program:
        return Program(self._roots)

    @cached_property
    def _schedule(self) -> tuple[Floats, list[_Layer], Indices, int]:
        nodes = list(walk([ZERO, *self._roots]))
        numbers = [node for node in nodes if node.op == "number"]
        places = {node: place for place, node in enumerate([*self._inputs, *numbers])}
        waiting, layers = _signed_operands(nodes, self._roots), []
        while waiting:
            ready: dict[str, list[Expr]] = {}
            for node, (operands, _) in waiting.items():
                if all(operand in places for operand in operands):
                    ready.setdefault("add" if node.op in _SUMS else node.op, []).append(node)
            # Sums wait while anything else can be done, so that more of them go together.
            op = max(ready, key=lambda op: (op != "add", len(ready[op])))
            group = [waiting.pop(node) for node in ready[op]]
            indices = np.full((max(len(signs) for _, signs in group), len(group)), places[ZERO])
            factors = np.ones((*indices.shape, 1))
            for column, (operands, signs) in enumerate(group):
                indices[: len(signs), column] = [places[operand] for operand in operands]
                factors[: len(signs), column, 0] = signs
            function = partial(_sum, factors) if op == "add" else partial(_apply, op)
            layers.append(_Layer(function, indices, slice(len(places), len(places) + len(group))))
            places |= {node: place for place, node in enumerate(ready[op], len(places))}
        outputs = np.array([places[root] for root in self._roots], dtype=np.intp)
        return np.array([[node.value] for node in numbers]), layers, outputs, len(places)


def _signed_operands(
    nodes: list[Expr], roots: Sequence[Expr]
) -> dict[Expr, tuple[list[Expr], list[float]]]:
    """Each operation's operands. A sum takes in the sum to its left, in the order written."""
    uses = Counter([*roots, *(arg for node in nodes for arg in node.args)])
    found: dict[Expr, tuple[list[Expr], list[float]]] = {}
    for node in (node for node in nodes if node.args):
        operands, signs = list(node.args), [1.0] * len(node.args)
        if node.op in _SUMS:
            first, last = node.args
            inner = first.op in _SUMS and uses[first] == 1
            operands, signs = found.pop(first) if inner else ([first], [1.0])
            operands, signs = [*operands, last], [*signs, 1.0 if node.op == "add" else -1.0]
        found[node] = operands, signs
    return found


def _sum(signs: Floats, terms: Floats) -> Floats:
    terms *= signs
    return np.add.reduce(terms)


def _apply(op: str, operands: Floats) -> Floats:
    return OPERATIONS[op].evaluate(NUMPY, *operands)
