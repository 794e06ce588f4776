"""Solve a monotone equation for a standard normal disturbance."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from estimable.symbolic.backend import Backend
from estimable.symbolic.derivative import derivative
from estimable.symbolic.evaluate import Program
from estimable.symbolic.expression import Expr, component, substitute, symbol, walk
from estimable.symbolic.tangents import value_of

_REACH = 40.0
_HALVINGS = 38
# The residual's direction is read at several scales: it may be undefined far out, or flat near 0.
_PROBES = np.array([-_REACH, -4, -1, -0.01, 0.01, 1, 4, _REACH])


def root(residual: Expr, unknown: Expr) -> Expr:
    """The value of `unknown` in [-40, 40] that makes a strictly monotone residual zero, or NaN.

    Its first and second derivatives in the other symbols are exact.
    """
    # The largest parts without the unknown become arguments, so the search does not repeat them.
    nodes = walk([residual], into=lambda node: unknown in node.symbols)
    fixed = [node for node in nodes if node.symbols and unknown not in node.symbols]
    slots = [symbol("slot", ("root", i)) for i in range(len(fixed) + 1)]
    (template,) = substitute([residual], dict(zip([unknown, *fixed], slots, strict=True)))
    value = component(_Bisection(template, tuple(slots)), fixed, None)
    # The search counts as a constant. Each Newton step then doubles the orders that are right.
    newton = unknown - residual / derivative(residual, unknown)
    for _ in range(2):
        (value,) = substitute([newton], {unknown: value})
    return value


@dataclass(frozen=True)
class _Bisection:
    residual: Expr
    slots: tuple[Expr, ...]  # the unknown, then the arguments

    def evaluate(self, backend: Backend, args: Sequence[Any], keys: Sequence[None]) -> list[Any]:
        xp, program = backend.xp, Program([self.residual])
        args = [value_of(arg) for arg in args]
        shape = np.broadcast_shapes(*(np.shape(arg) for arg in args))

        def residual(x: Any) -> Any:
            return program(dict(zip(self.slots, [x, *args], strict=True)), backend)[0]

        probed = residual(_PROBES.reshape(-1, *[1] * len(shape)))
        direction = xp.sign(xp.nansum(xp.sign(xp.diff(probed, axis=0)), axis=0))
        direction = xp.where(direction == 0, xp.nan, direction)

        def halve(state: tuple[Any, ...]) -> tuple[Any, ...]:
            count, x, stride, seen_below, seen_above = state
            miss = direction * residual(x)
            # Where the residual is undefined, its domain lies back towards 0.
            too_high = xp.where(xp.isnan(miss), x > 0, miss > 0)
            x = x + xp.where(too_high, -stride, stride)
            return count + 1, x, stride / 2, seen_below | (miss <= 0), seen_above | (miss >= 0)

        unseen = xp.zeros(shape, dtype=bool)
        start = (0, xp.zeros(shape), _REACH / 2, unseen, unseen)
        _, x, _, below, above = backend.while_loop(lambda state: state[0] < _HALVINGS, halve, start)
        return [xp.where(below & above, x, xp.nan)]

    def partial(self, key: None, position: int) -> None:
        return None
