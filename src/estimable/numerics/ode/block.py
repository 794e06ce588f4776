"""An ODE solve as a block, whose derivatives solve the sensitivity equations."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

from estimable.numerics.ode.integrate import integrate
from estimable.numerics.ode.steppers import Gauge
from estimable.numerics.sensitive import solve_differentiably, with_lower_orders
from estimable.symbolic.backend import Backend
from estimable.symbolic.derivative import derivatives, jacobian
from estimable.symbolic.evaluate import Program
from estimable.symbolic.expression import (
    ZERO,
    Expr,
    absolute,
    sqrt,
    substitute,
    symbol,
    total,
    walk,
    where,
)

Order = tuple[int, ...]
Key = tuple[int, Order]  # a state, and the arguments in which to differentiate it

# Indices that are tuples keep these symbols apart from any model's.
CLOCK = symbol("clock", ())


def unknown(state: int, order: Order = ()) -> Expr:
    return symbol("unknown", (state, order))


def argument(position: int) -> Expr:
    return symbol("argument", (position,))


def comparisons(roots: Iterable[Expr]) -> list[Expr]:
    return [node for node in walk(roots) if node.op in ("less", "less_equal")]


@dataclass(frozen=True)
class Ode:
    """d(unknown)/d(CLOCK) = rates, from 0 to 1. The first arguments are the initial states."""

    rates: tuple[Expr, ...]

    def partial(self, key: Key, position: int) -> Key | None:
        state, order = key[0], tuple(sorted((*key[1], position)))
        return None if _sensitivities(self, order)[0][state] is ZERO else (state, order)

    def evaluate(self, backend: Backend, args: Sequence[Any], keys: Sequence[Key]) -> Sequence[Any]:
        return solve_differentiably(self, self._solve, backend, args, keys)

    def _solve(self, backend: Backend, args: Sequence[Any], keys: tuple[Key, ...]) -> list[Any]:
        orders = with_lower_orders([order for _, order in keys])
        lanes = [arg.reshape(-1) for arg in args]
        system = _System(_programs(self, tuple(orders)), backend, lanes)
        states = range(len(self.rates))
        seeds = [float(order == (state,)) for order in orders[1:] for state in states]
        start = system.stack(backend.xp.broadcast_arrays(*lanes[: len(states)], *seeds))
        end = integrate(backend, system, start)
        return [end[orders.index(order), state].reshape(args[0].shape) for state, order in keys]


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


@dataclass(frozen=True)
class _Programs:
    unknowns: list[list[Expr]]
    rates: Program
    gauge: Program
    jacobian: Program


@lru_cache(maxsize=256)
def _programs(ode: Ode, orders: tuple[Order, ...]) -> _Programs:
    states = range(len(ode.rates))
    unknowns = [[unknown(state, order) for state in states] for order in orders]
    rates = [rate for order in orders for rate in _sensitivities(ode, order)[1]]
    # A slope that is infinite, as that of sqrt(x) at 0, says nothing about the step ahead.
    slopes = [
        [where(absolute(slope) < math.inf, slope, 0) for slope in row]
        for row in jacobian(ode.rates, unknowns[0])
    ]
    # Unlike a norm of the Jacobian, these products do not depend on the units of the states.
    speed = sqrt(total(absolute(slopes[i][j] * slopes[j][i]) for i in states for j in states))
    regime = total(1.5**k * test for k, test in enumerate(comparisons(ode.rates)))
    gauge = Program([*rates, *_gross(rates), speed, regime])
    return _Programs(unknowns, Program(rates), gauge, Program(s for row in slopes for s in row))


def _gross(roots: list[Expr]) -> list[Expr]:
    """The size that each expression would have if none of its terms cancelled."""
    gross: dict[Expr, Expr] = {}
    arithmetic = ("add", "subtract", "negative", "multiply", "divide")
    for node in walk(roots, into=lambda node: node.op in arithmetic):
        match node.op:
            case "add" | "subtract" | "negative":
                gross[node] = total(gross[arg] for arg in node.args)
            case "multiply":
                gross[node] = gross[node.args[0]] * gross[node.args[1]]
            case "divide":
                gross[node] = gross[node.args[0]] / absolute(node.args[1])
            case _:
                gross[node] = absolute(node)
    return [gross[root] for root in roots]


@dataclass(frozen=True)
class _System:
    """The equations at given arguments, on the solver's arrays."""

    programs: _Programs
    backend: Backend
    args: list[Any]

    def rates(self, time: Any, y: Any) -> Any:
        return self.stack(self._run(self.programs.rates, time, y))

    def gauge(self, time: Any, y: Any) -> Gauge:
        *rows, speed, regime = self._run(self.programs.gauge, time, y)
        rates, gross = rows[: len(rows) // 2], rows[len(rows) // 2 :]
        return Gauge(self.stack(rates), self.stack(gross), speed, regime)

    def jacobian(self, time: Any, y: Any) -> Any:
        return self.stack(self._run(self.programs.jacobian, time, y))

    def only(self, lanes: Any) -> Self:
        return replace(self, args=[arg[lanes] for arg in self.args])

    def stack(self, rows: list[Any]) -> Any:
        states = len(self.programs.unknowns[0])
        return self.backend.xp.stack(rows).reshape(len(rows) // states, states, *rows[0].shape)

    def _run(self, program: Program, time: Any, y: Any) -> list[Any]:
        values = {argument(position): arg for position, arg in enumerate(self.args)}
        for block, symbols in enumerate(self.programs.unknowns):
            values |= {name: y[block, state] for state, name in enumerate(symbols)}
        rows = program({**values, CLOCK: time}, self.backend)
        return [self.backend.xp.broadcast_to(row, y.shape[2:]) for row in rows]
