"""Let JAX differentiate a block through its own derivative keys, never through its loops."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from estimable.symbolic.backend import Backend
from estimable.symbolic.expression import Block

Solve = Callable[[Backend, Sequence[Any], tuple[Any, ...]], Sequence[Any]]


def solve_differentiably(
    block: Block, solve: Solve, backend: Backend, args: Sequence[Any], keys: Sequence[Any]
) -> Sequence[Any]:
    """`solve(backend, args, keys)` on arguments of one shape. Reverse mode can pass through it."""
    xp = backend.xp
    args = xp.broadcast_arrays(*(xp.asarray(arg, dtype=float) for arg in args))
    if xp is np:
        return solve(backend, args, tuple(keys))

    import jax

    @jax.custom_jvp
    def outputs(tolerance: Any, *args: Any) -> list[Any]:
        return list(solve(replace(backend, tolerance=tolerance), args, tuple(keys)))

    def with_tangents(primals: Any, tangents: Any) -> tuple[list[Any], list[Any]]:
        tolerance, *args = primals
        terms: dict[Any, list[Any]] = {key: [] for key in keys}
        for position, tangent in enumerate(tangents[1:]):
            if not isinstance(tangent, jax.custom_derivatives.SymbolicZero):
                for key in keys:
                    if (slope := block.partial(key, position)) is not None:
                        terms[key].append((slope, tangent))
        wanted = list(dict.fromkeys([*keys, *(slope for key in keys for slope, _ in terms[key])]))
        values = block.evaluate(replace(backend, tolerance=tolerance), args, wanted)
        found = dict(zip(wanted, values, strict=True))
        zero = xp.zeros_like(args[0])
        return [found[key] for key in keys], [
            sum((found[slope] * tangent for slope, tangent in terms[key]), zero) for key in keys
        ]

    outputs.defjvp(with_tangents, symbolic_zeros=True)
    return outputs(backend.tolerance, *args)


def with_lower_orders(orders: Sequence[tuple[int, ...]]) -> list[tuple[int, ...]]:
    """These derivatives and all that lead to them, lowest first. Each lists argument positions."""
    found = {
        part
        for order in orders
        for size in range(len(order) + 1)
        for part in combinations(order, size)
    }
    return sorted(found, key=lambda order: (len(order), order))
