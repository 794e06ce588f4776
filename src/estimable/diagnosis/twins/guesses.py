"""Where twins tend to lie: sign flips, swaps, reciprocals and aliases of the true values."""

from collections.abc import Callable, Iterator
from itertools import combinations, islice, product

import numpy as np

from estimable.arrays import Floats
from estimable.estimation.space import Space

# Flips and reciprocals, then reflections and shifts of probabilities, angles and frequencies.
MAPS: tuple[Callable[[Floats], Floats], ...] = (
    lambda x: -x,
    lambda x: 1 / x,
    lambda x: 1 - x,
    lambda x: np.pi - x,
    lambda x: 2 * np.pi - x,
    lambda x: x - np.sign(x + 1e-300) * np.pi,
    lambda x: x - np.sign(x + 1e-300) * 2 * np.pi,
    lambda x: x + 2 * np.pi,
    lambda x: x + 1,
    lambda x: x / (x - 1),  # the period of an aliased frequency
)

Change = dict[int, float]


def single_moves(space: Space, values: Floats) -> Floats:
    """A flip, reciprocal, swap or mirror image. Other parameters usually have to follow."""
    flips = _mapped(space, values, MAPS[:1])
    changes = [*_mapped(space, values, MAPS[1:2]), *_swaps(space, values), _merged(flips)]
    changes += islice(_together(flips, 2), 200)
    # Where one parameter is an offset from another, the two ends can change places.
    offsets = [(i, j) for flip in flips for i in flip for j in range(len(values)) if j != i]
    changes += [{i: -values[i], j: values[j] + values[i]} for i, j in offsets[:200]]
    return _applied(space, values, changes)


def sign_flips(space: Space, values: Floats) -> Floats:
    return _applied(space, values, _mapped(space, values, MAPS[:1]))


def compound_moves(space: Space, values: Floats, most: int) -> Floats:
    """Several changes at once, the fewest first, which may be a twin as they stand."""
    flips, maps = _mapped(space, values, MAPS[:1]), _mapped(space, values, MAPS)
    # Labels switch between parameters of one kind, which have the same bounds.
    kinds = list(zip(space.lower, space.upper, strict=True))
    swaps = [swap for swap in _swaps(space, values) if len({kinds[i] for i in swap}) == 1]
    families = [
        _together(flips, len(flips)),
        (_merged(flips[:i] + flips[i + 1 :]) for i in range(len(flips) + 1)),
        _together(swaps, 4),
        _rescaled(values, [*_swaps(space, values), *_mapped(space, values, MAPS[1:2])]),
        _together(maps, 2),
        (a | b for a, b in product(maps, islice(_together(flips, 2), 40))),
    ]
    return _applied(space, values, [c for family in families for c in islice(family, most // 4)])


def _mapped(
    space: Space, values: Floats, maps: tuple[Callable[[Floats], Floats], ...]
) -> list[Change]:
    with np.errstate(all="ignore"):
        images = [apply(values) for apply in maps]
    return [
        {int(i): image[i]}
        for image in images
        for i in np.flatnonzero((image > space.lower) & (image < space.upper) & (image != values))
    ]


def _swaps(space: Space, values: Floats) -> list[Change]:
    fits = (values > space.lower[:, None]) & (values < space.upper[:, None])
    return [
        {i: values[j], j: values[i]}
        for i, j in combinations(range(len(values)), 2)
        if fits[i, j] and fits[j, i] and values[i] != values[j]
    ]


def _rescaled(values: Floats, changes: list[Change]) -> Iterator[Change]:
    """With one more parameter scaled to make up for each, as a volume does when two rates swap."""
    for change in changes:
        first = min(change)
        if values[first] and (ratio := abs(change[first] / values[first])):
            for other, power in product(range(len(values)), (1, -1, 0.5, -0.5)):
                if other not in change:
                    yield change | {other: values[other] * ratio**power}


def _together(changes: list[Change], largest: int) -> Iterator[Change]:
    for count in range(1, largest + 1):
        for group in islice(combinations(changes, count), 20_000):
            merged = _merged(list(group))
            if len(merged) == sum(map(len, group)):
                yield merged


def _merged(changes: list[Change]) -> Change:
    return {i: value for change in changes for i, value in change.items()}


def _applied(space: Space, values: Floats, changes: list[Change]) -> Floats:
    table = np.tile(values, (len(changes), 1))
    for row, change in zip(table, changes, strict=True):
        row[list(change)] = list(change.values())
    return np.unique(table[(table != space.truth).any(axis=1)], axis=0)
