"""Differentiate a block through its own derivative keys, never through its loops."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from estimable.symbolic.backend import Array, Backend
from estimable.symbolic.expression import Block
from estimable.symbolic.tangents import Dual, directions_of, tangent_in, value_of

Solve = Callable[[Backend, Sequence[Any], tuple[Any, ...]], Sequence[Any]]


def solve_differentiably(
    block: Block, solve: Solve, backend: Backend, args: Sequence[Any], keys: Sequence[Any]
) -> Sequence[Any]:
    """`solve(backend, args, keys)` on arguments of one shape. Reverse mode can pass through it."""
    xp = backend.xp
    values = xp.broadcast_arrays(*(xp.asarray(value_of(arg), dtype=float) for arg in args))
    if directions_of(args):
        tangents = {
            position: tangent_in(arg, values[0].ndim)
            for position, arg in enumerate(args)
            if isinstance(arg, Dual)
        }
        return [
            value if slope is None else Dual(value, slope)
            for value, slope in _with_slopes(block, backend, values, keys, tangents)
        ]
    if xp is np:
        return solve(backend, values, tuple(keys))

    import jax

    @jax.custom_jvp
    def outputs(tolerance: Array, *args: Array) -> list[Array]:
        return list(solve(replace(backend, tolerance=tolerance), args, tuple(keys)))

    def with_tangents(primals: Any, changes: Any) -> tuple[list[Array], list[Array]]:
        tolerance, *args = primals
        tangents = {
            position: tangent
            for position, tangent in enumerate(changes[1:])
            if not isinstance(tangent, jax.custom_derivatives.SymbolicZero)
        }
        found = _with_slopes(block, replace(backend, tolerance=tolerance), args, keys, tangents)
        zero = xp.zeros_like(args[0])
        return [value for value, _ in found], [zero if s is None else s for _, s in found]

    outputs.defjvp(with_tangents, symbolic_zeros=True)
    return outputs(backend.tolerance, *values)


def _with_slopes(
    block: Block,
    backend: Backend,
    args: Sequence[Array],
    keys: Sequence[Any],
    tangents: Mapping[int, Array],
) -> list[tuple[Array, Array | None]]:
    """Each output, and its change when the arguments at these positions move; None for none."""
    terms = {
        key: [(d, t) for i, t in tangents.items() if (d := block.partial(key, i)) is not None]
        for key in keys
    }
    wanted = list(dict.fromkeys([*keys, *(slope for key in keys for slope, _ in terms[key])]))
    found = dict(zip(wanted, block.evaluate(backend, args, wanted), strict=True))
    return [
        (found[key], sum(found[slope] * t for slope, t in terms[key]) if terms[key] else None)
        for key in keys
    ]


def with_lower_orders(orders: Sequence[tuple[int, ...]]) -> list[tuple[int, ...]]:
    """These derivatives and all that lead to them, lowest first. Each lists argument positions."""
    found = {
        part
        for order in orders
        for size in range(len(order) + 1)
        for part in combinations(order, size)
    }
    return sorted(found, key=lambda order: (len(order), order))
