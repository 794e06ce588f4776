"""Evaluate expressions on arrays."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from estimable.symbolic.backend import NUMPY, Array, Backend
from estimable.symbolic.expression import Expr, walk
from estimable.symbolic.operations import OPERATIONS
from estimable.symbolic.tangents import apply, directions_of


class Program:
    """Expressions put in order once, to be evaluated many times."""

    def __init__(self, roots: Iterable[Expr], given: Iterable[Expr] = ()) -> None:
        """Nodes in `given`, like all symbols, take their values from the caller."""
        self.roots = list(roots)
        known = set(given)
        nodes = [n for n in walk(self.roots, into=lambda n: n not in known) if n not in known]
        self._numbers = {node: np.float64(node.value) for node in nodes if node.op == "number"}
        self._steps = [node for node in nodes if node.args]
        self._keys: dict[Expr, list[Any]] = {}
        for node in self._steps:
            if node.op == "component":
                self._keys.setdefault(node.args[0], []).append(node.value)
        # Freeing each value after its last use keeps NumPy's arrays in the processor's cache.
        last_use = {arg: node for node in self._steps for arg in node.args}
        self._frees: dict[Expr, list[Expr]] = {node: [] for node in self._steps}
        for arg in last_use.keys() - set(self.roots):
            self._frees[last_use[arg]].append(arg)

    def __call__(self, values: Mapping[Expr, Array], backend: Backend = NUMPY) -> list[Array]:
        """Arrays broadcast against each other. A value outside a function's domain gives NaN."""
        known: dict[Expr, Any] = {**self._numbers, **values}
        has_tangents = directions_of(list(values.values()))
        with np.errstate(all="ignore"):
            for node in self._steps:
                args = [known[arg] for arg in node.args]
                if node.op == "block":
                    keys = self._keys[node]
                    outputs = node.value.evaluate(backend, args, keys)
                    known[node] = dict(zip(keys, outputs, strict=True))
                elif node.op == "component":
                    known[node] = args[0][node.value]
                elif has_tangents:
                    known[node] = apply(node.op, *args)
                else:
                    known[node] = OPERATIONS[node.op].evaluate(backend, *args)
                for arg in self._frees[node]:
                    del known[arg]
        return [known[root] for root in self.roots]


def evaluate(
    roots: Iterable[Expr], values: Mapping[Expr, Array], backend: Backend = NUMPY
) -> list[Array]:
    return Program(roots)(values, backend)
