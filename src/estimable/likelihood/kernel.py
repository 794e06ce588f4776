"""Run recursions over time on many lanes at once, interpreted by NumPy or compiled by JAX.

A lane is one series with its own parameter values. What depends on the parameters alone, or on the
data alone, is evaluated once outside the loop. The number of steps is an argument, not a shape,
so one compilation serves every horizon and every parameter value.
"""

import threading
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.likelihood.data import Data
from estimable.likelihood.step import Carry, reached
from estimable.model.simulate import bind
from estimable.model.structure import STEP
from estimable.stopping import checkpoint
from estimable.symbolic.backend import NUMPY, Array, Backend, jax_backend
from estimable.symbolic.evaluate import Program
from estimable.symbolic.expression import Expr, symbol, walk
from estimable.symbolic.tangents import Dual, as_dual, value_of

# 1 asks a kernel for the joint density at the states' mode, 0 for the integral over them.
JOINT = symbol("joint", ("option",))

# Any other operation is a transcendental function. A component is an output of an ODE or a root.
COSTS = {"component": 250, "block": 0, "divide": 2, "sqrt": 3, "Phi": 40, "log_Phi": 100}
COSTS |= dict.fromkeys(
    ["add", "subtract", "multiply", "negative", "abs", "min", "max", "where", "less", "less_equal"],
    1,
)

VALUES_IN_CACHE = 2**15

Values = Mapping[Expr, Array]


@dataclass(frozen=True)
class Lanes:
    """What one call of a kernel works on."""

    data: Data
    theta: Array  # (lanes, parameters); a `Dual` asks for derivatives too
    index: Indices  # each lane's series in the data
    compiled: bool
    tolerance: float
    joint: bool = False
    summed: bool = False  # only the sum of the terms over time is wanted

    @property
    def capacity(self) -> int:
        longest = max(self.data.steps, self.data.longest)
        return max(32, 1 << (longest - 1).bit_length()) if self.compiled else self.data.steps

    def bound(self) -> dict[Expr, Array]:
        """The value of each symbol that is constant over time."""
        return bind(self.data.structure, self.theta) | {JOINT: np.float64(self.joint)}


class Recursion:
    """A recursion that stores `outputs` at each step. Carries that nothing needs are dropped."""

    def __init__(
        self,
        carries: Iterable[Carry],
        outputs: Sequence[Expr],
        finals: Sequence[Expr] = (),
        backward: bool = False,
    ) -> None:
        carries = list(carries)
        needed = reached([*outputs, *finals], carries)
        self.carries = [carry for carry in carries if carry.symbol in needed]
        self.outputs, self.finals, self.backward = list(outputs), list(finals), backward
        self.starts = [carry.start for carry in self.carries]
        self.body = [*(carry.next for carry in self.carries), *outputs]
        self.roots = [*self.starts, *self.body, *self.finals]


@dataclass(frozen=True)
class Context:
    """What the body of a kernel computes with."""

    kernel: Kernel
    backend: Backend
    fixed: Values  # constant over time
    columns: Values  # with time as their first axis
    steps: Array
    capacity: int
    width: int

    def given(self, fixed: Values | None = None, columns: Values | None = None) -> Context:
        return replace(
            self, fixed={**self.fixed, **(fixed or {})}, columns={**self.columns, **(columns or {})}
        )

    def until(self, steps: Array) -> Context:
        return replace(self, steps=steps)

    def evaluate(self, roots: Sequence[Expr], values: Values | None = None) -> list[Array]:
        return self.kernel.program(roots)({**self.fixed, **(values or {})}, self.backend)

    def at(self, step: Array) -> dict[Expr, Array]:
        return {node: column[step] for node, column in self.columns.items()}

    def loop(
        self,
        advance: Callable[[Any, Any], tuple[Any, Sequence[Any]]],
        state: Any,
        shapes: Sequence[tuple[int, ...]],
        backward: bool = False,
    ) -> tuple[Any, list[Array]]:
        """Call `advance(step, state)` for each step, and stack its outputs over time."""
        xp = self.backend.xp

        def body(loop: tuple[Any, Any, list[Array]]) -> tuple[Any, Any, list[Array]]:
            done, state, stacks = loop
            step = self.steps - 1 - done if backward else done
            state, outputs = advance(step, state)
            stacks = [_put(s, step, output) for s, output in zip(stacks, outputs, strict=True)]
            return done + 1, state, stacks

        stacks = [xp.zeros((self.capacity, *shape)) for shape in shapes]
        start = (np.uint32(0), state, stacks)  # unsigned, so that JAX adds no code for wrapping
        return self.backend.while_loop(lambda loop: loop[0] < self.steps, body, start)[1:]

    def run(
        self, recursion: Recursion, lead: tuple[int, ...] = ()
    ) -> tuple[list[Array], list[Array]]:
        """The outputs over time, and the finals after the last step. `lead` adds leading axes."""
        shape, size = (*lead, self.width), len(recursion.carries)
        symbols = [carry.symbol for carry in recursion.carries]
        if self.backend.xp is np and not size and not lead:
            return self._in_blocks(recursion.outputs), self.evaluate(recursion.finals)

        def spread(values: Iterable[Array]) -> list[Array]:
            xp = self.backend.xp
            if xp is np:
                return list(values)
            return [xp.broadcast_to(xp.asarray(value, dtype=float), shape) for value in values]

        def advance(step: Array, state: list[Array]) -> tuple[list[Array], list[Array]]:
            values = self.at(step) | dict(zip(symbols, state, strict=True))
            results = spread(self.evaluate(recursion.body, values))
            return results[:size], results[size:]

        start = spread(self.evaluate(recursion.starts))
        state, outputs = self.loop(
            advance, start, [shape] * len(recursion.outputs), recursion.backward
        )
        return outputs, self.evaluate(recursion.finals, dict(zip(symbols, state, strict=True)))

    def _in_blocks(self, outputs: Sequence[Expr]) -> list[Floats]:
        """Steps that hand nothing on need not wait for each other."""
        stacks = [np.empty((self.capacity, self.width)) for _ in outputs]
        length = max(1, VALUES_IN_CACHE // self.width)
        for start in range(0, self.steps, length):
            block = slice(start, start + length)
            found = self.evaluate(outputs, self.at(block))
            stacks = [_put(s, block, values) for s, values in zip(stacks, found, strict=True)]
        return stacks


def _put(stack: Array, step: Array, value: Array) -> Array:
    if isinstance(value, Dual):
        stack = as_dual(stack, len(value.tangent))
    if isinstance(stack, np.ndarray | Dual):
        stack[step] = value
        return stack
    import jax

    return jax.lax.dynamic_update_index_in_dim(stack, value, step, 0)


def is_coefficient(leaf: Expr) -> bool:
    return leaf is JOINT or (leaf.value[1] is None and leaf is not STEP)


def is_data(leaf: Expr) -> bool:
    index = leaf.value[1]
    return leaf is STEP or isinstance(index, int | str) or (bool(index) and index[0] == "start")


def is_outside(node: Expr) -> bool:
    return all(map(is_coefficient, node.symbols)) or all(map(is_data, node.symbols))


def work(roots: Iterable[Expr]) -> int:
    """What these expressions cost inside the loop, in multiplications."""
    nodes = walk(roots, into=lambda node: not is_outside(node))
    return sum(COSTS.get(node.op, 12) for node in nodes if node.args and not is_outside(node))


class Kernel:
    """`body(context, *extras)`, which may use any of the expressions in `roots`."""

    def __init__(self, body: Callable[..., Any], roots: Iterable[Expr], fused: bool = True) -> None:
        roots, self._fused = list(roots), fused
        nodes = walk(roots, into=lambda node: not is_outside(node))
        outside = [node for node in nodes if node.symbols and is_outside(node)]
        self.size = work(roots)
        self._coefficients = Program(n for n in outside if all(map(is_coefficient, n.symbols)))
        self._features = [node for node in outside if all(map(is_data, node.symbols))]
        self._outside, self._body = outside, body
        self._programs: dict[tuple[Expr, ...], Program] = {}
        self._compiled: dict[Hashable, Callable[..., Any]] = {}
        self._lock = threading.Lock()

    def program(self, roots: Sequence[Expr]) -> Program:
        key = tuple(roots)
        if key not in self._programs:
            self._programs[key] = Program(key, given=self._outside)
        return self._programs[key]

    def __call__(self, lanes: Lanes, *extras: Any) -> Any:
        checkpoint()
        data, width, capacity = lanes.data, len(lanes.index), lanes.capacity
        coefficients = self._coefficients(lanes.bound(), replace(NUMPY, tolerance=lanes.tolerance))
        features = [_gather(node, lanes) for node in self._features]
        args = (coefficients, features, np.uint32(data.steps), np.float64(lanes.tolerance), extras)
        if not lanes.compiled:
            with np.errstate(all="ignore"):
                return self._run(NUMPY, capacity, width, *args)
        return self._call_compiled(capacity, width, args)

    def _call_compiled(self, capacity: int, width: int, args: tuple[Any, ...]) -> Any:
        """Duals among the arguments go through JAX's own forward derivatives."""
        import jax

        leaves, tree = jax.tree.flatten(args)
        values = [value_of(leaf) for leaf in leaves]
        tangents = {i: leaf.tangent for i, leaf in enumerate(leaves) if isinstance(leaf, Dual)}

        def run(values: list[Array], tangents: dict[int, Array]) -> Any:
            def of(moving: dict[int, Array]) -> Any:
                given = jax.tree.unflatten(
                    tree, [moving.get(i, value) for i, value in enumerate(values)]
                )
                return self._run(jax_backend(), capacity, width, *given)

            if not tangents:
                return of({}), None
            point = {i: values[i] for i in tangents}
            along = jax.vmap(lambda tangent: jax.jvp(of, (point,), (tangent,)), out_axes=(None, 0))
            return along(tangents)

        key = capacity, width, *map(np.shape, values), *((i, len(t)) for i, t in tangents.items())
        with jax.enable_x64(True):
            with self._lock:  # so that two threads never compile the same code
                if key not in self._compiled:
                    options = None if self._fused else {"xla_disable_hlo_passes": "fusion"}
                    self._compiled[key] = jax.jit(run).lower(values, tangents).compile(options)
            results, slopes = jax.tree.map(np.asarray, self._compiled[key](values, tangents))
        return jax.tree.map(Dual, results, slopes) if tangents else results

    def _run(
        self,
        backend: Backend,
        capacity: int,
        width: int,
        coefficients: list[Array],
        features: list[Array],
        steps: Array,
        tolerance: Array,
        extras: tuple[Any, ...],
    ) -> Any:
        fixed = dict(zip(self._coefficients.roots, coefficients, strict=True))
        columns = dict(zip(self._features, features, strict=True))
        # Outside the loop, as in a start, data have their values at the first step.
        fixed |= {node: column[0] for node, column in columns.items()}
        backend = replace(backend, tolerance=tolerance)
        return self._body(Context(self, backend, fixed, columns, steps, capacity, width), *extras)


def _gather(node: Expr, lanes: Lanes) -> Floats:
    column = lanes.data.column(node)
    shared = lanes.data.is_shared(node)
    shape = lanes.capacity, 1 if shared else len(lanes.index)
    gathered = _aligned(shape) if lanes.compiled else np.empty(shape)
    if shared:
        gathered[: len(column)] = column
    else:
        np.take(column, lanes.index, axis=1, out=gathered[: len(column)], mode="clip")
    return gathered


def _aligned(shape: tuple[int, int]) -> Floats:
    """An empty array that starts on a multiple of 64 bytes, which JAX takes without a copy."""
    size = shape[0] * shape[1]
    room = np.empty(size + 8)
    start = -room.ctypes.data % 64 // 8
    return room[start : start + size].reshape(shape)
