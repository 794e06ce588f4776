"""A method for a model in discrete time, run on an SDE that is rewritten as one."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from weakref import WeakKeyDictionary

from estimable.likelihood.data import Data
from estimable.likelihood.diffusion.seen import Seen
from estimable.likelihood.diffusion.substeps import Substeps
from estimable.likelihood.kernel import Lanes
from estimable.likelihood.method import Chances, Method
from estimable.model.diffusions import Motion
from estimable.symbolic.backend import Array

# Where no grid applies, the first rung does all the work, and the others only check it.
SAMPLED_COUNTS = (4, 6, 9, 14, 20)

type Rewriting = Seen | Substeps


def diffusion_ladder(
    motion: Motion, data: Data, ladder_of: Callable[[Data], Sequence[Method]]
) -> list[Method]:
    """Each rung has more substeps, and the next more accurate method on them."""

    def rungs(rewriting: Rewriting) -> list[Method]:
        inner = list(ladder_of(rewriting.rewritten(data, 2)))
        counts = rewriting.counts if inner[-1].decisive else SAMPLED_COUNTS
        inner *= len(counts) if len(inner) == 1 else 1
        return [Rewritten(rewriting, *rung) for rung in zip(counts, inner, strict=False)]

    if (seen := Seen(motion)).applies(data):
        with suppress(NotImplementedError):  # Laplace's method would differentiate the density
            return rungs(seen)
    return rungs(Substeps(motion))


class Rewritten(Method):
    def __init__(self, rewriting: Rewriting, count: int, inner: Method) -> None:
        self._rewriting, self._count, self._inner = rewriting, count, inner
        self._stride = rewriting.stride(count)
        self._data: WeakKeyDictionary[Data, Data] = WeakKeyDictionary()
        self.name = f"{count} substep{'s' * (count > 1)} of the SDE"
        self.name += f", {inner.name}" * (inner.name != "exact")
        self.width, self.discrete = inner.width, inner.discrete
        self.stepwise, self.decisive = inner.stepwise, inner.decisive
        self.has_states = inner.has_states
        self.has_joint = inner.has_joint and isinstance(rewriting, Seen)
        self.gains_by_compiling = rewriting.compiles and inner.gains_by_compiling

    @property
    def cost(self) -> int:
        return self._rewriting.cost(self._count, self._inner.cost)

    def terms(self, lanes: Lanes) -> Array:
        steps, stride = lanes.data.steps, self._stride
        terms = self._inner.terms(self._lanes(lanes))[: steps * stride]
        return terms.reshape(steps, stride, -1).sum(axis=1) if len(terms) > 1 else terms

    def smooth(self, lanes: Lanes) -> Sequence[Array]:
        stride = self._stride
        return [part[stride - 1 :: stride] for part in self._inner.smooth(self._lanes(lanes))]

    def probabilities(self, lanes: Lanes) -> dict[str, Chances]:
        found, stride = self._inner.probabilities(self._lanes(lanes)), self._stride
        return {name: Chances(x, own[stride - 1 :: stride]) for name, (x, own) in found.items()}

    def _lanes(self, lanes: Lanes) -> Lanes:
        if (data := self._data.get(lanes.data)) is None:
            data = self._data[lanes.data] = self._rewriting.rewritten(lanes.data, self._count)
        return replace(lanes, data=data, compiled=lanes.compiled and self.gains_by_compiling)
