"""The forward and backward recursions of every filter that sums over nodes.

    belief[t](j) = sum over i of belief[t-1](i) * p(node j, data at t | node i) / c[t]

The log of c[t], which makes the belief sum to one, is that step's term of the log likelihood. A
filter says how one step moves the mass; the loops over time and the scaling are here.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from estimable.likelihood.kernel import Context
from estimable.symbolic.backend import Array, Backend
from estimable.symbolic.tangents import value_of

NEVER = -1e30  # the level of what cannot happen: finite, so that two of them can be subtracted
HIGHEST = 600.0  # a level whose exponential can still be multiplied without overflow


class Belief(NamedTuple):
    """A node's weight is `mass * exp(level)`. Only the mass carries derivatives, so they stay right
    where a weight is exactly zero, and the level keeps small weights from underflowing."""

    mass: Array  # the nodes' axes, then the lanes'
    level: Array  # shaped like the mass, or like the lanes alone
    nodes: tuple[Array, ...] = ()  # whatever else the filter hands to the next step


type Advance = Callable[[Array, Belief], Belief]
# From a step, the beliefs before and after it, and the later steps' message: its own, and outputs.
type Retreat = Callable[[Array, Belief, Belief, Array], tuple[Array, Sequence[Array]]]


def forward(context: Context, start: Belief, advance: Advance, axes: int) -> tuple[Array, Belief]:
    """Each step's log predictive density, and the last belief. The nodes take so many `axes`."""
    last, (terms,) = _filtered(context, start, advance, axes, keep=False)
    return terms, last


def backward(
    context: Context,
    start: Belief,
    advance: Advance,
    axes: int,
    last_message: Callable[[Belief], Array],
    retreat: Retreat,
    shapes: Sequence[tuple[int, ...]],
) -> list[Array]:
    """Filter, then go back through the steps. Gives the outputs of `retreat` over time."""
    last, (_, mass, level, *nodes) = _filtered(context, start, advance, axes, keep=True)

    def back(step: Array, state: tuple[Belief, Array]) -> tuple[Array, Sequence[Array]]:
        before = Belief(mass[step], level[step], tuple(part[step] for part in nodes))
        message, outputs = retreat(step, before, *state)
        return (before, message), outputs

    return context.loop(back, (last, last_message(last)), shapes, backward=True)[1]


def normalised(backend: Backend, belief: Belief, axes: int) -> tuple[Belief, Array]:
    """The belief with weights that sum to one, and the log of their former sum."""
    weights, top = flattened(backend, belief, axes)
    total = weights.sum(axis=tuple(range(axes)))
    scale = 1 / backend.xp.where(total > 0, total, 1.0)
    scaled = Belief(belief.mass * scale, belief.level - top, belief.nodes)
    return scaled, backend.xp.log(total) + top


def flattened(backend: Backend, belief: Belief, axes: int) -> tuple[Array, Array]:
    """The weights over the first `axes` on one common level, and that level."""
    xp, (mass, level, _) = backend.xp, belief
    if level.ndim < mass.ndim:
        return mass, level
    top = xp.where(mass > 0, level, NEVER).max(axis=tuple(range(axes)))
    top = xp.where(top > NEVER, top, level.max(axis=tuple(range(axes))))
    return mass * xp.exp(xp.minimum(level - top, HIGHEST)), top


def possible(backend: Backend, logs: Array) -> Array:
    """Log densities with a plain -inf wherever the model is not defined, or rules a value out."""
    return backend.xp.where(logs > -np.inf, logs, -np.inf)


def constant(backend: Backend, x: Array) -> Array:
    """The value without its derivatives."""
    if backend.xp is np:
        return value_of(x)
    import jax

    return jax.lax.stop_gradient(x)


def _filtered(
    context: Context, start: Belief, advance: Advance, axes: int, keep: bool
) -> tuple[Belief, list[Array]]:
    """With `keep`, the parts of the belief before each step follow its term."""

    def kept(belief: Belief) -> list[Array]:
        return [belief.mass, belief.level, *belief.nodes] if keep else []

    def ahead(step: Array, before: Belief) -> tuple[Belief, list[Array]]:
        after, term = normalised(context.backend, advance(step, before), axes)
        return after, [term, *kept(before)]

    shapes = [start.mass.shape[axes:], *(part.shape for part in kept(start))]
    return context.loop(ahead, start, shapes)
