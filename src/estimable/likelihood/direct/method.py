"""The exact likelihood of a model with no hidden random variable."""

from collections.abc import Sequence
from typing import Any

from estimable.likelihood.density import Density
from estimable.likelihood.kernel import Lanes, Recursion
from estimable.likelihood.terms import Terms, stored
from estimable.symbolic.expression import ZERO, total


class Direct:
    name = "exact"
    stepwise = True

    def __init__(self, density: Density) -> None:
        values = [state.working for state in density.states]
        self._terms = Terms(density.known, total(density.terms))
        self._states = stored(Recursion(density.known, [*values, *[ZERO] * len(values), *values]))
        # An ODE's lanes all wait for the slowest, and its code is too slow to compile twice.
        self.width = 2048 if self.cost < 250 else 128

    @property
    def cost(self) -> int:
        return self._terms.size

    def terms(self, lanes: Lanes) -> Any:
        return self._terms(lanes)

    def smooth(self, lanes: Lanes) -> Sequence[Any]:
        return self._states(lanes)
