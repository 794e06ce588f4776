"""Sweeps that JAX can differentiate in reverse, by the expressions' own derivative rules.

JAX's rules would let a NaN out of the branch that `where` does not take, and would store every
intermediate value of every step.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp

from estimable.likelihood.kernel import Recursion, Values
from estimable.symbolic import matrix
from estimable.symbolic.backend import jax_backend
from estimable.symbolic.evaluate import Program
from estimable.symbolic.expression import ZERO, Expr, apply, component, walk, where
from estimable.symbolic.operations import OPERATIONS

TOLERANCE = 1e-7  # of ODE solves; far below the noise of sampling


def pullback(
    roots: Sequence[Expr], weights: Sequence[Expr], variables: Sequence[Expr]
) -> list[Expr]:
    """The derivative of `weights . roots` in each variable, by one pass from the roots down."""
    moving = frozenset(variables)
    nodes = [node for node in walk(roots) if node.symbols & moving and node.op != "block"]
    guarded = set(walk(arg for node in nodes if node.op == "where" for arg in node.args[1:]))
    slopes: dict[Expr, Expr] = defaultdict(lambda: ZERO)
    for root, weight in zip(roots, weights, strict=True):
        slopes[root] += weight
    for node in reversed(nodes):
        slope = slopes[node]
        if node.op == "where":
            test, taken, other = node.args
            slopes[taken] += where(test, slope, 0)
            slopes[other] += where(test, 0, slope)
        elif node.args and slope is not ZERO:
            for arg, partial in _partials(node):
                share = slope * partial
                slopes[arg] += where(slope, share, 0) if node in guarded else share
    return [slopes[variable] for variable in variables]


def _partials(node: Expr) -> Iterable[tuple[Expr, Any]]:
    if node.op == "component":
        block = node.args[0]
        keys = [(arg, block.value.partial(node.value, i)) for i, arg in enumerate(block.args)]
        return [(arg, component(block.value, block.args, k)) for arg, k in keys if k is not None]
    partials = OPERATIONS[node.op].partials
    assert partials, f"{node.op} only draws samples, and no density uses it"
    return zip(node.args, partials(apply, node, *node.args), strict=True)


def differentiable(
    roots: Sequence[Expr], values: Values, still: frozenset[Expr], shape: tuple[int, ...]
) -> list[Any]:
    """Evaluate on arrays of one shape. The symbols in `still` get no derivative."""
    symbols = [node for node in walk(roots) if node in values]
    moving, held = [s for s in symbols if s not in still], [s for s in symbols if s in still]
    weights = matrix.vector_of("weight", len(roots))
    backend = replace(jax_backend(), tolerance=TOLERANCE)

    def run(nodes: Sequence[Expr], *given: list[Any]) -> list[Any]:
        arrays = [array for part in given for array in part]
        results = Program(nodes)(dict(zip(moving + held + weights, arrays, strict=False)), backend)
        return [jnp.broadcast_to(jnp.asarray(result, dtype=float), shape) for result in results]

    function = jax.custom_vjp(lambda *args: run(roots, *args))
    function.defvjp(
        lambda *args: (run(roots, *args), args),
        lambda args, slopes: (run(pullback(roots, weights, moving), *args, slopes), None),
    )
    return function([values[s] for s in moving], [values[s] for s in held])


def scan(
    recursion: Recursion,
    fixed: Values,
    columns: Values,
    still: frozenset[Expr],
    shape: tuple[int, int],
) -> tuple[list[Any], list[Any]]:
    """The outputs, shaped (steps, series) like each column, and the finals."""
    symbols = [carry.symbol for carry in recursion.carries]

    def evaluate(roots: Sequence[Expr], state: Sequence[Any], row: Sequence[Any]) -> list[Any]:
        values = dict(zip(columns, row, strict=False)) | dict(zip(symbols, state, strict=False))
        return differentiable(roots, {**fixed, **values}, still, shape[1:])

    def advance(state: list[Any], row: list[Any]) -> tuple[list[Any], list[Any]]:
        results = evaluate(recursion.body, state, row)
        return results[: len(symbols)], results[len(symbols) :]

    start = evaluate(recursion.starts, [], [column[0] for column in columns.values()])
    state, outputs = jax.lax.scan(advance, start, [*columns.values()], shape[0], recursion.backward)
    return outputs, evaluate(recursion.finals, state, [])
