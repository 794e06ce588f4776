"""Kernels for a log likelihood that one recursion gives step by step."""

from collections.abc import Sequence
from typing import Any

from estimable.likelihood.kernel import Kernel, Lanes, Recursion
from estimable.likelihood.step import Carry, unknown
from estimable.likelihood.sufficient import Sufficient
from estimable.symbolic.expression import ZERO, Expr

SUM = unknown("terms", "sum")
CHEAP = 250  # work of a step, below which storing each term costs about as much as computing it


def stored(recursion: Recursion, fused: bool = True) -> Kernel:
    """A kernel that returns the outputs of one recursion."""
    return Kernel(lambda context: context.run(recursion)[0], recursion.roots, fused)


class Terms:
    def __init__(self, carries: Sequence[Carry], term: Expr, fused: bool = True) -> None:
        self._each = stored(Recursion(carries, [term]), fused)
        self.size, self._sufficient = self._each.size, Sufficient.of(term)
        adding = Recursion([*carries, Carry(SUM, ZERO, SUM + term)], [], [SUM])
        self._sum = Kernel(lambda context: context.run(adding)[1][0][None], adding.roots)

    def __call__(self, lanes: Lanes) -> Any:
        if lanes.summed and self._sufficient:
            return self._sufficient(lanes)
        if lanes.summed and lanes.compiled and self.size < CHEAP:
            return self._sum(lanes)
        return self._each(lanes)[0]
