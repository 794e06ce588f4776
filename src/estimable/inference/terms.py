"""Kernels for a log likelihood that one sweep gives step by step."""

from collections.abc import Sequence
from typing import Any

from estimable.algebra.expression import ZERO, Expr
from estimable.inference.kernel import Kernel, Lanes, Sweep
from estimable.inference.step import Carry, unknown
from estimable.inference.sufficient import Sufficient

SUM = unknown("terms", "sum")
CHEAP = 250  # work of a step, below which storing each term costs about as much as computing it


def stored(sweep: Sweep, fused: bool = True) -> Kernel:
    """A kernel that returns the outputs of one sweep."""
    return Kernel(lambda context: context.sweep(sweep)[0], sweep.roots, fused)


class Terms:
    def __init__(self, carries: Sequence[Carry], term: Expr, fused: bool = True) -> None:
        self._each = stored(Sweep(carries, [term]), fused)
        self.size, self._sufficient = self._each.size, Sufficient.of(term)
        adding = Sweep([*carries, Carry(SUM, ZERO, SUM + term)], [], [SUM])
        self._sum = Kernel(lambda context: context.sweep(adding)[1][0][None], adding.roots)

    def __call__(self, lanes: Lanes) -> Any:
        if lanes.summed and self._sufficient:
            return self._sufficient(lanes)
        if lanes.summed and lanes.compiled and self.size < CHEAP:
            return self._sum(lanes)
        return self._each(lanes)[0]
