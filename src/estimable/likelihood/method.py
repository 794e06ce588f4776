"""The one interface behind which every way of computing a likelihood stands."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.likelihood.data import Data
from estimable.likelihood.kernel import Lanes


class Smoothed(NamedTuple):
    """Each hidden variable given the data and parameters, in its working coordinate."""

    mean: Floats
    variance: Floats
    mode: Floats


class Method(Protocol):
    name: str
    stepwise: bool  # whether `terms` has one predictive log density for each step
    width: int  # lanes a compiled call

    @property
    def cost(self) -> int:
        """Roughly the operations for one step of one lane."""

    def terms(self, lanes: Lanes) -> Any:
        """Shaped (steps, lanes) if stepwise, else (1, lanes). They sum to the log likelihood."""

    def smooth(self, lanes: Lanes) -> Sequence[Any]:
        """Means, then variances, then modes: one array of (steps, lanes) for each state."""


@dataclass(frozen=True)
class Likelihood:
    """A method on a batch of data sets. Row i of `theta` is evaluated on data set `which[i]`."""

    method: Method
    data: Data
    compiled: bool = True
    tolerance: float = 1e-10  # asked of inner solvers
    joint: bool = False  # the states maximised out, rather than integrated out

    @classmethod
    def quickest(cls, method: Method, data: Data, tolerance: float = 1e-10) -> Likelihood:
        """For a few hundred calls, which on a small model end before a compilation would."""
        slow = method.cost * data.steps > 6000 or (data.structure.continuous and method.cost > 200)
        return cls(method, data, slow, tolerance)

    def __call__(self, theta: Floats, which: Indices) -> Floats:
        """NaN where the model is not defined or an inner solver fails."""
        if not len(theta):
            return np.empty(0)
        with np.errstate(all="ignore"):
            sums = self._map(lambda lanes: self._terms(lanes).sum(axis=0), theta, which, True)
        series = self.data.structure.series
        return sums if series == 1 else sums.reshape(len(theta), series).sum(axis=1)

    def terms(self, theta: Floats, which: Indices) -> Floats:
        """The independent parts of each log likelihood: (len(theta), series, steps or 1)."""
        terms = self._map(self._terms, theta, which)
        return terms.T.reshape(len(theta), self.data.structure.series, len(terms))

    def smooth(self, theta: Floats, which: Indices) -> Smoothed:
        """Each shaped (states, steps, len(theta), series)."""
        steps = self.data.steps

        def stacked(lanes: Lanes) -> Floats:
            return np.array([np.asarray(part)[:steps] for part in self.method.smooth(lanes)])

        parts = self._map(stacked, theta, which)
        return Smoothed(*parts.reshape(3, -1, steps, len(theta), self.data.structure.series))

    def _terms(self, lanes: Lanes) -> Floats:
        return np.asarray(self.method.terms(lanes))[: self.data.steps]

    def _map(
        self, run: Callable[[Lanes], Floats], theta: Floats, which: Indices, summed: bool = False
    ) -> Floats:
        """Work in chunks that fit the cache. Compiled code has a fixed width, so pad the last."""
        index, series = self.data.lanes(which), self.data.structure.series
        options = self.compiled, self.tolerance, self.joint, summed
        wide, narrow = self._widths()
        parts, start = [], 0
        while (left := len(index) - start) > 0:
            width = wide if left > wide // 2 else narrow if self.compiled else left
            if series == 1 and left >= width:  # a view is quicker than a copy
                values, lanes = theta[start : start + width], index[start : start + width]
            else:
                chosen = start + np.arange(width if self.compiled else min(width, left))
                chosen = np.minimum(chosen, len(index) - 1)
                values, lanes = theta.T.take(chosen // series, axis=1).T, index[chosen]
            parts.append(run(Lanes(self.data, values, lanes, *options))[..., :left])
            start += width
        return np.concatenate(parts, axis=-1)

    def _widths(self) -> tuple[int, int]:
        """The usual width, and one for remainders where padding would cost more than compiling."""
        longest = max(self.data.steps, self.data.longest)
        wide = self.method.width * (1 if self.compiled else 4)
        while wide > 8 and wide * longest > 2**20:
            wide //= 2
        costly = self.compiled and wide * self.data.steps * self.method.cost > 3e7
        return wide, wide // 8 if costly and wide >= 512 else wide
