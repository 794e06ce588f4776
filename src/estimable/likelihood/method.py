"""The one protocol behind which every way of computing a likelihood stands."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.likelihood.alike import alike
from estimable.likelihood.data import Data
from estimable.likelihood.kernel import Lanes
from estimable.symbolic.backend import Array
from estimable.symbolic.tangents import Dual, as_dual, directions_of

# The operations that NumPy gets through while JAX starts and compiles a kernel: about 1.5 s.
COMPILATION = 2e9
SLOWEST_LANE = 20  # a search for the states' mode goes on so much longer than in a usual lane
MOST_VALUES, MOST_TANGENTS = 2**20, 2**23  # over all steps and lanes of one call
COMPILED_ODE_WIDTH = 128  # a compiled ODE's lanes all wait for the slowest


class Smoothed(NamedTuple):
    """Each hidden variable given the data and parameters, in its working coordinate."""

    mean: Floats
    variance: Floats
    mode: Floats


class Chances(NamedTuple):
    values: Floats
    chances: Floats  # (steps, values, lanes)


class Method(Protocol):
    """A method computes values only. Its scores come from running it on dual numbers."""

    name: str
    width: int  # lanes a compiled call
    stepwise: bool = True  # whether `terms` has one predictive log density for each step
    decisive: bool = True  # False if it sees only one mode of the states, so needs a check
    has_states: bool = True  # whether `smooth` covers every hidden variable
    gains_by_compiling: bool = True  # False if NumPy runs it without a loop over time
    discrete: tuple[str, ...] = ()  # the hidden variables that take whole values
    has_joint: bool = False  # whether it can maximise the states out, if `Lanes.joint` asks

    @property
    def cost(self) -> int:
        """Roughly the operations for one step of one lane."""

    def terms(self, lanes: Lanes) -> Array:
        """Shaped (steps, lanes) if stepwise, else (1, lanes). They sum to the log likelihood."""

    def smooth(self, lanes: Lanes) -> Sequence[Array]:
        """Means, then variances, then modes: one array of (steps, lanes) for each state."""

    def probabilities(self, lanes: Lanes) -> dict[str, Chances]:
        """Of each `discrete` variable, given the data."""
        return {}


class OnceWorthIt:
    """Interpret until that has cost as much as compiling would, and compile from then on.

    Nobody knows beforehand how many calls a search takes, and this never costs more than twice the
    better choice. It counts operations, so it does not depend on the machine.
    """

    def __init__(self) -> None:
        self._spent: defaultdict[tuple[str, bool], float] = defaultdict(float)

    def compiles(self, method: Method, data: Data, lanes: int, directions: int) -> bool:
        # Calling an operation costs what computing it on some hundred lanes does, and a narrow
        # method makes few calls for its work. A dual number makes about three calls.
        calls = min(method.width, 512) * (3 if directions else 1)
        work = method.cost * data.steps * (calls + lanes * (1 + directions / 2))
        work *= 1 if method.decisive else SLOWEST_LANE
        kernel = method.name, directions > 0
        self._spent[kernel] += work
        return self._spent[kernel] > COMPILATION


@dataclass(frozen=True)
class Likelihood:
    """A method on a batch of data sets. Row i of `theta` is evaluated on data set `which[i]`."""

    method: Method
    data: Data
    compiled: bool | OnceWorthIt = True
    tolerance: float = 1e-10  # asked of inner solvers
    joint: bool = False  # the states maximised out, rather than integrated out

    @classmethod
    def quickest(cls, method: Method, data: Data, tolerance: float = 1e-10) -> Likelihood:
        """For a search of unknown length."""
        solves = data.structure.continuous and method.decisive  # ODEs compile slowest of all
        return cls(
            method, data, method.gains_by_compiling and not solves and OnceWorthIt(), tolerance
        )

    def __call__(self, theta: Array, which: Indices) -> Array:
        """NaN where the model is not defined or an inner solver fails."""
        if (shared := alike(self.data)) and len(theta):
            sums = self.of_series(theta, shared.lanes[which].ravel()).reshape(len(theta), -1)
            repeats = shared.repeats[which]
            return (np.where(repeats > 0, sums, 0.0) * repeats).sum(axis=1)
        series = self.data.structure.series
        sums = self.of_series(theta, self.data.lanes(which))
        return sums if series == 1 else sums.reshape(len(theta), series).sum(axis=1)

    def of_series(self, theta: Array, index: Indices) -> Array:
        """The log likelihoods of single lanes. Each row of `theta` serves equally many in turn."""
        if not len(theta):
            return np.empty(0)
        with np.errstate(all="ignore"):
            return self._map(lambda lanes: self._terms(lanes).sum(axis=0), theta, index, True)

    def terms(self, theta: Array, which: Indices) -> Array:
        """The independent parts of each log likelihood: (len(theta), series, steps or 1)."""
        with np.errstate(all="ignore"):
            terms = self._map(self._terms, theta, self.data.lanes(which))
        series, counts = self.data.structure.series, self.data.structure.counts
        terms = terms.T.reshape(len(theta), series, len(terms))
        return terms if counts is None else terms * counts[:, None]

    def scores(
        self, theta: Floats, which: Indices, directions: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """The terms, and on one more axis their exact slopes along each parameter or, if given,
        along each column of `directions`."""
        return _with_slopes(self.terms, theta, which, directions)

    def gradient(
        self, theta: Floats, which: Indices, directions: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """The same for whole log likelihoods."""
        return _with_slopes(self, theta, which, directions)

    def smooth(self, theta: Floats, which: Indices) -> Smoothed:
        """Each shaped (states, steps, len(theta), series)."""
        parts = self.smooth_series(theta, self.data.lanes(which))
        return Smoothed(*(part.reshape(*part.shape[:2], len(theta), -1) for part in parts))

    def smooth_series(self, theta: Floats, index: Indices) -> Smoothed:
        """For single lanes: (states, steps, lanes)."""
        steps = self.data.steps

        def stacked(lanes: Lanes) -> Floats:
            return np.array([part[:steps] for part in self.method.smooth(lanes)])

        with np.errstate(all="ignore"):
            return Smoothed(*self._map(stacked, theta, index).reshape(3, -1, steps, len(index)))

    def probabilities(self, theta: Floats, index: Indices) -> dict[str, Chances]:
        """For single lanes, in one call so that all have the same values."""
        rows = np.arange(len(theta)).repeat(len(index) // len(theta))
        places = np.arange(len(index))
        if shared := alike(self.data):
            rows, index, places = shared.distinct(theta, index)
        with np.errstate(all="ignore"):
            lanes = Lanes(self.data, theta[rows], index, False, self.tolerance)
            found = self.method.probabilities(lanes)
        return {name: Chances(values, own[..., places]) for name, (values, own) in found.items()}

    def _terms(self, lanes: Lanes) -> Array:
        return self.method.terms(lanes)[: self.data.steps]

    def _map(
        self, run: Callable[[Lanes], Array], theta: Array, index: Indices, summed: bool = False
    ) -> Array:
        if not (shared := alike(self.data)):
            return self._in_chunks(run, theta, index, summed)
        rows, lanes, places = shared.distinct(theta, index)
        found = self._in_chunks(run, np.take(theta.T, rows, axis=1).T, lanes, summed)
        return np.take(found, places, axis=-1)

    def _in_chunks(
        self, run: Callable[[Lanes], Array], theta: Array, index: Indices, summed: bool
    ) -> Array:
        """Work in chunks that fit the cache. Compiled code has a fixed width, so pad the last."""
        series, directions = len(index) // len(theta), directions_of([theta])
        compiled = self.compiled
        if isinstance(compiled, OnceWorthIt):
            compiled = compiled.compiles(self.method, self.data, len(index), directions)
        options = compiled, self.tolerance, self.joint, summed
        wide, narrow = self._widths(compiled, directions)
        parts, start = [], 0
        while (left := len(index) - start) > 0:
            width = wide if left > wide // 2 else narrow if compiled else left
            if series == 1 and left >= width:  # a view is quicker than a copy
                values, lanes = theta[start : start + width], index[start : start + width]
            else:
                chosen = start + np.arange(width if compiled else min(width, left))
                chosen = np.minimum(chosen, len(index) - 1)
                values, lanes = np.take(theta.T, chosen // series, axis=1).T, index[chosen]
            parts.append(run(Lanes(self.data, values, lanes, *options))[..., :left])
            start += width
        return np.concatenate(parts, axis=-1)

    def _widths(self, compiled: bool, directions: int) -> tuple[int, int]:
        """The usual width, and one for remainders where padding would cost more than compiling."""
        data, wide = self.data, self.method.width
        if not compiled:
            wide *= 4
        elif directions:
            wide = max(8, min(wide // 8, COMPILED_ODE_WIDTH))
        elif data.structure.continuous:
            wide = min(wide, COMPILED_ODE_WIDTH)
        longest = max(data.steps, data.longest) if compiled else data.steps
        while wide > 8 and wide * longest > min(MOST_VALUES, MOST_TANGENTS / max(directions, 1)):
            wide //= 2
        costly = compiled and wide * data.steps * self.method.cost > 3e7
        return wide, wide // 8 if costly and wide >= 512 else wide


def _with_slopes(
    function: Callable[[Array, Indices], Array],
    theta: Floats,
    which: Indices,
    directions: Floats | None,
) -> tuple[Floats, Floats]:
    seeded = Dual.seeded(theta, directions)
    result = as_dual(function(seeded, which), len(seeded.tangent))
    return result.value, np.moveaxis(result.tangent, 0, -1)
