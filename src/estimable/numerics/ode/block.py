"""An ODE solve as a block, whose derivatives solve the sensitivity equations."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from estimable.numerics.ode.integrate import integrate
from estimable.numerics.ode.system import Equations, Order, System, argument, comparisons, unknown
from estimable.numerics.ode.tangents import Tangents
from estimable.numerics.sensitive import solve_differentiably, with_lower_orders
from estimable.symbolic.backend import Array, Backend
from estimable.symbolic.derivative import derivatives, jacobian
from estimable.symbolic.expression import ZERO, Expr, substitute, total
from estimable.symbolic.tangents import Dual, directions_of, value_of

__all__ = ["Ode", "comparisons"]

type Key = tuple[int, Order]  # a state, and the arguments in which to differentiate it


@dataclass(frozen=True)
class Ode:
    """d(unknown)/d(CLOCK) = rates, from 0 to `end`; if that is infinite, until the states rest.

    The first arguments are the initial states. The next is the duration, a factor of every rate.
    Tangents on NumPy follow events, and jumps of the rates. Derivative keys do not see those move.
    """

    rates: tuple[Expr, ...]
    end: float = 1.0
    triggers: tuple[Expr, ...] = ()
    resets: tuple[Expr, ...] = ()

    def partial(self, key: Key, position: int) -> Key | None:
        state, order = key[0], tuple(sorted((*key[1], position)))
        if self.triggers:  # an event may carry any argument to any state
            return state, order
        return None if _sensitivities(self, order)[0][state] is ZERO else (state, order)

    def evaluate(
        self, backend: Backend, args: Sequence[Array], keys: Sequence[Key]
    ) -> Sequence[Array]:
        if backend.xp is np:
            return self._on_numpy(backend, args, keys)
        return solve_differentiably(self, self._compiled, backend, args, keys)

    def _compiled(self, backend: Backend, args: Sequence[Array], keys: Sequence[Key]) -> Array:
        orders = with_lower_orders([order for _, order in keys])
        lanes = backend.xp.stack(args).reshape(len(args), -1)
        system, start = self._posed(backend, lanes, orders)
        end = integrate(system, start, self.end)
        return [end[orders.index(order), state].reshape(args[0].shape) for state, order in keys]

    def _on_numpy(self, backend: Backend, args: Sequence[Array], keys: Sequence[Key]) -> Array:
        """Tangents are carried through the steps, which needs no equations of their own."""
        orders, states = with_lower_orders([order for _, order in keys]), len(self.rates)
        shape = np.broadcast_shapes(*{np.shape(value_of(arg)) for arg in args})
        values = np.empty((len(args), *shape))
        for position, arg in enumerate(args):
            values[position] = value_of(arg)
        system, y = self._posed(backend, values.reshape(len(args), math.prod(shape)), orders)
        busy = system.args[states] != 0
        tangents = None
        if directions_of(args):
            tangents = Tangents(args, shape, states, len(orders))
            busy |= tangents.moves(states)
        if busy.any():
            with np.errstate(all="ignore"):
                y[..., busy] = integrate(system.only(busy), y[..., busy], self.end, tangents)
        rows = [orders.index(order) * states + state for state, order in keys]
        ends = y.reshape(len(orders) * states, *shape)
        if tangents is None:
            return [ends[row] for row in rows]
        changes = tangents.result(np.isnan(y[0, 0]))
        return [Dual(ends[row], changes[row]) for row in rows]

    def _posed(self, backend: Backend, args: Array, orders: list[Order]) -> tuple[System, Array]:
        xp, states, lanes = backend.xp, range(len(self.rates)), args.shape[1]
        seeds = np.array([[order == (state,) for state in states] for order in orders[1:]], float)
        seeds = seeds.reshape(-1, len(states), 1) + xp.zeros(lanes)
        system = System(_equations(self, len(args), tuple(orders)), backend, args, xp.arange(lanes))
        return system, xp.concatenate([args[None, : len(states)], seeds])


@lru_cache(maxsize=256)
def _equations(ode: Ode, arguments: int, orders: tuple[Order, ...]) -> Equations:
    states = len(ode.rates)
    unknowns = [unknown(state, order) for order in orders for state in range(states)]
    sides = [rate for order in orders for rate in _sensitivities(ode, order)[1]]
    return Equations(states, arguments, unknowns, sides, ode.triggers, ode.resets)


@lru_cache(maxsize=4096)
def _sensitivities(ode: Ode, order: Order) -> tuple[list[Expr], list[Expr]]:
    """One derivative of every state: its symbol, or ZERO where it stays zero, and its rate."""
    states = range(len(ode.rates))
    own = [unknown(state, order) for state in states]
    if not order:
        return own, list(ode.rates)
    position, before = order[-1], _sensitivities(ode, order[:-1])[1]
    rates = derivatives(before, argument(position))
    for lower in with_lower_orders([order[:-1]]):
        higher = tuple(sorted((*lower, position)))
        moves = own if higher == order else _sensitivities(ode, higher)[0]
        slopes = jacobian(before, [unknown(state, lower) for state in states])
        rates = [
            rate + total(slope * move for slope, move in zip(row, moves, strict=True))
            for rate, row in zip(rates, slopes, strict=True)
        ]
    zero = {state for state in states if order != (state,)}
    while True:
        reduced = substitute(rates, {own[state]: ZERO for state in zero})
        driven = {state for state in zero if reduced[state] is not ZERO}
        if not driven:
            return [ZERO if state in zero else own[state] for state in states], reduced
        zero -= driven
