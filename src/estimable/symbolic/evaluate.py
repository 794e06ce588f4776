"""Evaluate expressions on arrays."""

from collections.abc import Callable, Iterable, Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from estimable.symbolic.backend import NUMPY, Array, Backend
from estimable.symbolic.expression import Expr, walk
from estimable.symbolic.operations import OPERATIONS
from estimable.symbolic.tangents import Dual, apply

type Function = Callable[..., Any]  # of the back end, then of a node's arguments

_WITH_TANGENTS = {op: lambda _, *args, op=op: apply(op, *args) for op in OPERATIONS}


class Program:
    """Expressions put in order once, to be evaluated many times.

    Values live in numbered slots, of which the first holds the back end. A slot is written over
    after its value's last use, which keeps NumPy's arrays in the processor's cache.
    """

    def __init__(self, roots: Iterable[Expr], given: Iterable[Expr] = ()) -> None:
        """Nodes in `given`, like all symbols, take their values from the caller."""
        self.roots = list(roots)
        known = set(given)
        nodes = list(walk(self.roots, into=lambda node: node not in known))
        steps = [node for node in nodes if node.args and node not in known]
        self._inputs = [node for node in nodes if node.op == "symbol" or node in known]
        numbers = [node for node in nodes if node.op == "number" and node not in known]
        self._numbers = [np.float64(node.value) for node in numbers]
        slots = {node: i for i, node in enumerate([*self._inputs, *numbers], 1)}
        keys: dict[Expr, list[Any]] = {node: [] for node in steps if node.op == "block"}
        last_use = {arg: node for node in steps for arg in node.args} | dict.fromkeys(self.roots)
        self._steps: list[tuple[Function, Function, Function, int]] = []
        free: list[int] = []
        size = len(slots) + 1
        for node in steps:
            pick = itemgetter(0, *(slots[arg] for arg in node.args))
            free += [slots[arg] for arg in dict.fromkeys(node.args) if last_use[arg] is node]
            slots[node], size = (free.pop(), size) if free else (size, size + 1)
            function = _function(node, keys)
            self._steps.append((function, _WITH_TANGENTS.get(node.op, function), pick, slots[node]))
        self._spare = [None] * (size - 1 - len(self._inputs) - len(numbers))
        self._outputs = [slots[root] for root in self.roots]

    def __call__(self, values: Mapping[Expr, Array], backend: Backend = NUMPY) -> list[Array]:
        """Arrays broadcast against each other. A value outside a function's domain gives NaN."""
        slots = [backend, *map(values.__getitem__, self._inputs), *self._numbers, *self._spare]
        with np.errstate(all="ignore"):
            if Dual in map(type, slots):
                for _, function, pick, slot in self._steps:
                    slots[slot] = function(*pick(slots))
            else:
                for function, _, pick, slot in self._steps:
                    slots[slot] = function(*pick(slots))
        return [slots[slot] for slot in self._outputs]


def _function(node: Expr, keys: dict[Expr, list[Any]]) -> Function:
    """A block computes the outputs in its list of `keys`, to which each component adds its own."""
    if node.op == "block":
        wanted = keys[node]
        return lambda backend, *args: node.value.evaluate(backend, args, wanted)
    if node.op == "component":
        position = len(keys[node.args[0]])
        keys[node.args[0]].append(node.value)
        return lambda _, outputs: outputs[position]
    return OPERATIONS[node.op].evaluate


def evaluate(
    roots: Iterable[Expr], values: Mapping[Expr, Array], backend: Backend = NUMPY
) -> list[Array]:
    return Program(roots)(values, backend)
