"""The expression graph.

Equal expressions are one object, so shared work is done once and `is` compares them. The
constructors fold constants, zeros and ones: a matrix of expressions is sparse for free.
"""

import math
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from estimable.symbolic.backend import NUMPY, Backend
from estimable.symbolic.operations import OPERATIONS


class Expr:
    """One node: `op` applied to `args`. Leaves and blocks keep what else they need in `value`."""

    __slots__ = ("__weakref__", "args", "op", "symbols", "value")
    __array_priority__ = 100  # NumPy scalars defer to the operators below.

    op: str
    args: tuple[Expr, ...]
    value: Any
    symbols: frozenset[Expr]

    def __add__(self, other: Operand) -> Expr:
        return apply("add", self, other)

    def __radd__(self, other: Operand) -> Expr:
        return apply("add", other, self)

    def __sub__(self, other: Operand) -> Expr:
        return apply("subtract", self, other)

    def __rsub__(self, other: Operand) -> Expr:
        return apply("subtract", other, self)

    def __mul__(self, other: Operand) -> Expr:
        return apply("multiply", self, other)

    def __rmul__(self, other: Operand) -> Expr:
        return apply("multiply", other, self)

    def __truediv__(self, other: Operand) -> Expr:
        return apply("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Expr:
        return apply("divide", other, self)

    def __pow__(self, other: Operand) -> Expr:
        return apply("power", self, other)

    def __rpow__(self, other: Operand) -> Expr:
        return apply("power", other, self)

    def __neg__(self) -> Expr:
        return apply("negative", self)

    def __lt__(self, other: Operand) -> Expr:
        return apply("less", self, other)

    def __le__(self, other: Operand) -> Expr:
        return apply("less_equal", self, other)

    def __gt__(self, other: Operand) -> Expr:
        return apply("less", other, self)

    def __ge__(self, other: Operand) -> Expr:
        return apply("less_equal", other, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _node, (self.op, self.args, self.value)

    def __repr__(self) -> str:
        return f"{self.op}({', '.join(map(repr, self.args))})" if self.args else f"{self.value}"


Operand = Expr | float


class Block(Protocol):
    """An operation with many outputs, each named by a key: an ODE solve, a root, a matrix solve.

    A block is hashable, and equal blocks must compare equal.
    """

    def __hash__(self) -> int: ...

    def evaluate(self, backend: Backend, args: Sequence[Any], keys: Sequence[Any]) -> Sequence[Any]:
        """The outputs named by `keys`, computed together."""

    def partial(self, key: Any, position: int) -> Hashable | None:
        """The key of that output's derivative in one argument; None where it is zero."""


_NODES: weakref.WeakValueDictionary[Hashable, Expr] = weakref.WeakValueDictionary()
_LOCK = threading.RLock()


def _node(op: str, args: tuple[Expr, ...] = (), value: Hashable = None) -> Expr:
    with _LOCK:
        node = _NODES.get((op, args, value))
        if node is None:
            node = _NODES[op, args, value] = Expr()
            node.op, node.args, node.value = op, args, value
            own = frozenset([node] if op == "symbol" else [])
            node.symbols = own.union(*(arg.symbols for arg in args))
        return node


def number(value: Operand) -> Expr:
    if isinstance(value, Expr):
        return value
    # One NaN object, since no NaN equals another; and one zero.
    return _node("number", value=math.nan if math.isnan(value) else float(value) + 0.0)


def symbol(name: str, index: Hashable = None) -> Expr:
    """A named leaf. In a model, `index` is the lag: x[t-1] is `symbol("x", 1)`."""
    return _node("symbol", value=(name, index))


def component(block: Block, args: Iterable[Operand], key: Hashable) -> Expr:
    """One output of a block."""
    return components(block, args)(key)


def components(block: Block, args: Iterable[Operand]) -> Callable[[Hashable], Expr]:
    """The outputs of a block, by key."""
    node = _node("block", tuple(map(number, args)), block)
    return lambda key: _node("component", (node,), key)


ZERO, ONE, TWO = number(0), number(1), number(2)

# outer(inner(x)) = x everywhere. These keep tails exact, and show when a model is linear in logs
# or in normal scores.
_CANCELS = {"negative": "negative", "log": "exp", "logit": "logistic", "Phi_inv": "Phi"}


def apply(op: str, *operands: Operand) -> Expr:
    """The operation `op` of `OPERATIONS` on these operands."""
    args = tuple(map(number, operands))
    if all(arg.op == "number" for arg in args):
        with np.errstate(all="ignore"):
            return number(OPERATIONS[op].evaluate(NUMPY, *(np.float64(a.value) for a in args)))
    return _simplified(op, args) or _node(op, args)


def _simplified(op: str, args: tuple[Expr, ...]) -> Expr | None:
    first, last = args[0], args[-1]
    match op:
        case "add" | "subtract" if last is ZERO:
            return first
        case "add" if first is ZERO:
            return last
        case "subtract" if first is ZERO:
            return -last
        case "subtract" if first is last:
            return ZERO
        case "multiply" if ZERO in args:
            return ZERO
        case "multiply" if first is ONE:
            return last
        case "multiply" | "divide" | "power" if last is ONE:
            return first
        case "divide" if first is ZERO:
            return ZERO
        case "power" if last is ZERO:
            return ONE
        case "power" if last is TWO:
            return first * first
        case "where" if first.op == "number":
            return args[1] if first.value else last
        case "where" if args[1] is last:
            return last
    return first.args[0] if _CANCELS.get(op) == first.op else None


def function(op: str) -> Callable[..., Expr]:
    return lambda *operands: apply(op, *operands)


exp, log, sqrt, absolute, where = map(function, ["exp", "log", "sqrt", "abs", "where"])
maximum, minimum = function("max"), function("min")


def total(terms: Iterable[Operand]) -> Expr:
    return sum(terms, ZERO)  # type: ignore[return-value]


def walk(roots: Iterable[Expr], into: Callable[[Expr], bool] = lambda _: True) -> Iterator[Expr]:
    """Each node once, after its arguments. Nodes that `into` rejects count as leaves."""
    seen: set[Expr] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, ready = stack.pop()
        if ready:
            yield node
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            if node.args and into(node):
                stack.extend((arg, False) for arg in reversed(node.args))


def substitute(roots: Iterable[Expr], replacements: Mapping[Expr, Expr]) -> list[Expr]:
    """The expressions with nodes replaced, all at once."""
    roots = list(roots)
    new = dict(replacements)
    for node in walk(roots, into=lambda node: node not in replacements):
        if node not in new:
            args = tuple(new[arg] for arg in node.args)
            if args == node.args:
                new[node] = node
            elif node.op in OPERATIONS:
                new[node] = apply(node.op, *args)
            else:
                new[node] = _node(node.op, args, node.value)
    return [new[root] for root in roots]
