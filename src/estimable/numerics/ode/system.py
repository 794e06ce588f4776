"""The right side of an ODE on the solver's arrays.

States have shape (blocks, states, lanes). The first block is the ODE itself; any others are its
symbolic sensitivities, which share its Jacobian.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from estimable.arrays import Indices
from estimable.symbolic.backend import Array, Backend
from estimable.symbolic.derivative import derivatives
from estimable.symbolic.evaluate import Program
from estimable.symbolic.expression import ZERO, Expr, absolute, symbol, total, walk
from estimable.symbolic.table import Table

type Order = tuple[int, ...]  # the arguments in which a state is differentiated

# Indices that are tuples keep these symbols apart from any model's.
CLOCK = symbol("clock", ())


def unknown(state: int, order: Order = ()) -> Expr:
    return symbol("unknown", (state, order))


def argument(position: int) -> Expr:
    return symbol("argument", (position,))


def was_true(trigger: int) -> Expr:
    """The value that the trigger of an event had just before."""
    return symbol("was true", (trigger,))


def comparisons(roots: Iterable[Expr]) -> list[Expr]:
    return [node for node in walk(roots) if node.op in ("less", "less_equal")]


class Gauge(NamedTuple):
    """What the control of steps needs to know about one point."""

    rates: Array
    gross: Array  # the rates with no term cancelling another: the scale of their rounding error
    speed: Array  # about the size of the Jacobian's largest eigenvalue
    regime: Array  # (tests, lanes); a row changes when the right side switches branch


@dataclass(frozen=True, eq=False)
class Equations:
    """An ODE's programs, each made when it is first needed."""

    states: int  # in one block
    arguments: int
    unknowns: list[Expr]
    sides: list[Expr]
    triggers: Sequence[Expr] = ()
    resets: Sequence[Expr] = ()  # the states once the triggers that have come true have acted
    _columns: dict[Expr, list[Expr]] = field(default_factory=dict)
    _slopes: dict[Order, tuple[Table, Indices, Indices]] = field(default_factory=dict)

    @cached_property
    def rates(self) -> Table:
        return self._table(self.sides)

    @cached_property
    def jacobian(self) -> Table:
        """Of the first block alone."""
        states = range(self.states)
        return self._table([self._slope(row, self.unknowns[k]) for row in states for k in states])

    @cached_property
    def jumps(self) -> list[Expr]:
        """The comparisons at which the rates, or the states themselves, may jump."""
        return self._moving(comparisons([*self.sides[: self.states], *self.triggers]))

    @cached_property
    def tests(self) -> list[Expr]:
        kinks = [test for node in walk(self.sides[: self.states]) for test in _kinks(node)]
        return [*self.triggers, *self.jumps, *self._moving(kinks)]

    @cached_property
    def regime(self) -> Table:
        return self._table(self.tests)

    @cached_property
    def gaps(self) -> Program:
        return Program(test.args[0] - test.args[1] for test in self.jumps)

    @cached_property
    def reset(self) -> Program:
        return Program(self.resets)

    @cached_property
    def gauge(self) -> Table:
        # Unlike a norm of the Jacobian, these products do not depend on the units of the states.
        states = list(enumerate(self.unknowns[: self.states]))
        loops = [
            total(absolute(self._slope(i, other) * self._slope(j, own)) for j, other in states)
            for i, own in states
        ]
        return self._table([*self.sides, *_gross(self.sides), *self.tests, *loops])

    def slopes(self, positions: Order) -> tuple[Table, Indices, Indices]:
        """The rates' derivatives in the unknowns, then in these arguments: value, row, column."""
        if positions not in self._slopes:
            variables = [*self.unknowns, *map(argument, positions)]
            found = {
                (row, column): slope
                for column, variable in enumerate(variables)
                for row in range(len(self.sides))
                if (slope := self._slope(row, variable)) is not ZERO
            }
            rows, columns = np.array(list(found), dtype=np.intp).reshape(-1, 2).T
            self._slopes[positions] = self._table(list(found.values())), rows, columns
        return self._slopes[positions]

    @cached_property
    def inputs(self) -> list[Expr]:
        return [*map(argument, range(self.arguments)), *self.unknowns, CLOCK]

    def _table(self, roots: Sequence[Expr]) -> Table:
        return Table(roots, self.inputs)

    def _slope(self, row: int, variable: Expr) -> Expr:
        if variable not in self._columns:
            self._columns[variable] = derivatives(self.sides, variable)
        return self._columns[variable][row]

    def _moving(self, nodes: Iterable[Expr]) -> list[Expr]:
        return [node for node in nodes if not node.symbols.isdisjoint([CLOCK, *self.unknowns])]


def _kinks(node: Expr) -> list[Expr]:
    match node.op:
        case "min" | "max":
            return [node.args[0] < node.args[1]]
        case "abs":
            return [node.args[0] < 0]
    return [node] if node.op in ("sign", "floor") else []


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
class System:
    """The equations at given arguments. States may have an axis of stages before the lanes."""

    equations: Equations
    backend: Backend
    args: Array  # (arguments, lanes)
    lanes: Array  # their places among all the lanes of the solve

    def only(self, lanes: Array) -> System:
        return System(self.equations, self.backend, self.args[:, lanes], self.lanes[lanes])

    def rates(self, time: Array, y: Array) -> Array:
        return self.run(self.equations.rates, time, y).reshape(y.shape)

    def gauge(self, time: Array, y: Array) -> Gauge:
        table, size = self.run(self.equations.gauge, time, y), len(self.equations.sides)
        rates, gross = table[: 2 * size].reshape(2, *y.shape)
        end = 2 * size + len(self.equations.tests)
        speed = self.backend.xp.sqrt(self.finite(table[end:]).max(axis=0))
        return Gauge(rates, gross, speed, table[2 * size : end])

    def jacobian(self, time: Array, y: Array) -> Array:
        """Of the first block alone, with shape (lanes, states, states)."""
        table = self.finite(self.run(self.equations.jacobian, time, y))
        return table.T.reshape(-1, y.shape[1], y.shape[1])

    def reset(self, time: Array, y: Array, regime: Array) -> Array:
        """The states after the events whose triggers have come true since `regime`."""
        xp, values = self.backend.xp, self.values(time, y, regime)
        states = xp.stack(xp.broadcast_arrays(*self.equations.reset(values, self.backend), time))
        return xp.concatenate([states[None, :-1], y[1:]])

    def finite(self, slopes: Array) -> Array:
        """A slope that is infinite, as that of sqrt(x) at 0, says nothing about the step ahead."""
        return self.backend.xp.where(abs(slopes) < math.inf, slopes, 0.0)

    def run(self, table: Table, time: Array, y: Array) -> Array:
        shape = y.shape[2:]
        args = self.args[:, None] if len(shape) > 1 else self.args
        return table(self.backend, shape, args, y.reshape(-1, *shape), time[None])

    def values(self, time: Array, y: Array, regime: Array) -> dict[Expr, Array]:
        """Everything that a reset or the gap of a comparison may use."""
        rows = [*self.args, *y.reshape(-1, len(self.lanes)), time]
        triggers = {was_true(k): regime[k] for k in range(len(self.equations.triggers))}
        return dict(zip(self.equations.inputs, rows, strict=True)) | triggers
