"""The exact likelihood of a model with no hidden random variable."""

from collections.abc import Sequence

from estimable.likelihood.density import Density
from estimable.likelihood.kernel import Lanes
from estimable.likelihood.method import Method
from estimable.likelihood.terms import Outputs, Terms
from estimable.symbolic.backend import Array
from estimable.symbolic.expression import ZERO, total


class Direct(Method):
    name = "exact"
    width = 2048
    has_joint = True

    def __init__(self, density: Density) -> None:
        values = [state.working for state in density.states]
        self.gains_by_compiling = bool(density.known)
        self._terms = Terms(density.known, total(density.terms))
        self._states = Outputs(density.known, [*values, *[ZERO] * len(values), *values])

    @property
    def cost(self) -> int:
        return self._terms.size

    def terms(self, lanes: Lanes) -> Array:
        return self._terms(lanes)

    def smooth(self, lanes: Lanes) -> Sequence[Array]:
        return self._states(lanes)
