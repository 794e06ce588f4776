"""Series with the same history, which counts make common, are evaluated once."""

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from estimable.arrays import Flags, Floats, Indices
from estimable.likelihood.data import Data, measured
from estimable.model.series import kinds_of
from estimable.symbolic.backend import Array
from estimable.symbolic.expression import symbol
from estimable.symbolic.tangents import Dual, value_of

WORTH_SHARING = 0.8  # the share of distinct histories below which the sorting pays


class Alike(NamedTuple):
    first: Indices  # for each lane, the first with its history
    # For each data set: a lane for each of its histories, and how many series have that one. The
    # rows are padded with their first lane, which no further series has.
    lanes: Indices
    repeats: Floats

    @classmethod
    def of(cls, histories: Sequence[Floats], count: int, weights: Floats) -> Alike:
        """Each of the `histories` is shaped (steps, lanes); `weights` has one for each series."""
        first, kinds = kinds_of([part.T for part in histories], count * len(weights))
        sets = np.arange(count).repeat(len(weights))
        pairs, pair = np.unique(sets * len(first) + kinds, return_inverse=True)
        sets, own = np.divmod(pairs, len(first))
        starts = np.searchsorted(sets, np.arange(count))
        places = np.arange(len(pairs)) - starts[sets]
        lanes = np.repeat(first[own[starts], None], places.max() + 1, axis=1)
        repeats = np.zeros(lanes.shape)
        lanes[sets, places] = first[own]
        repeats[sets, places] = np.bincount(pair, np.tile(weights, count))
        return cls(first[kinds], lanes, repeats)

    def distinct(self, theta: Array, index: Indices) -> tuple[Indices, Indices, Indices]:
        """The rows of `theta` and the lanes that must be evaluated, and the place among them of
        each lane in `index`. Each row serves equally many lanes in turn."""
        starts = opens_a_run(theta)
        runs = (np.cumsum(starts) - 1).repeat(len(index) // len(theta))
        pairs, places = np.unique(runs * len(self.first) + self.first[index], return_inverse=True)
        runs, lanes = np.divmod(pairs, len(self.first))
        return np.flatnonzero(starts)[runs], lanes, places


_FOUND: WeakKeyDictionary[Data, Alike | None] = WeakKeyDictionary()


def alike(data: Data) -> Alike | None:
    """None if every series counts once, and too few are the same."""
    if data not in _FOUND:
        _FOUND[data] = _find(data)
    return _FOUND[data]


def _find(data: Data) -> Alike | None:
    structure, paths = data.structure, data.paths
    lanes, counts = data.count * structure.series, structure.counts
    values = [
        np.where(paths.get(measured(name), 1.0), paths[symbol(name, 0)], 0.0)
        for name in structure.observed
    ]
    if counts is None and (lanes == 1 or any((x != np.round(x)).any() for x in values)):
        return None
    # Inputs, and the flags of what was measured or censored.
    given = [
        path
        for name, path in paths.items()
        if (name.value[0] in structure.inputs or isinstance(name.value[1], str))
        and path.shape[1] == lanes
    ]
    weights = np.ones(structure.series) if counts is None else counts
    found = Alike.of([*values, *given], data.count, weights)
    is_few = len(np.unique(found.first)) < WORTH_SHARING * lanes
    return found if is_few or counts is not None else None


def opens_a_run(theta: Array) -> Flags:
    """Whether each row differs from the one before, in its values or its directions."""
    differs = (value_of(theta)[1:] != value_of(theta)[:-1]).any(axis=1)
    if isinstance(theta, Dual) and not differs.all():
        differs |= (theta.tangent[:, 1:] != theta.tangent[:, :-1]).any(axis=(0, 2))
    return np.r_[True, differs]
