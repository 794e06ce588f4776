"""How far a parameter can move with the same data, where a switch puts an end to that."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from estimable.arrays import Flags, Floats
from estimable.diagnosis.dependence import sources
from estimable.diagnosis.divergence import Divergence
from estimable.diagnosis.least_squares import match
from estimable.diagnosis.ridges.walk import Walks
from estimable.diagnosis.switches import NUDGE, switches
from estimable.model.structure import Structure
from estimable.model.system import STEP, TIME

LADDER = 4.0 ** np.arange(-22, 23)  # in a parameter's scale
FARTHEST_FOLLOWED = 100.0  # on that ladder, if other parameters have to follow
FARTHEST_LOG = 20.0  # in a log or logit: as good as at the bound
SECTIONS, ROUNDS = 24, 5  # an end is narrowed to a ten-millionth of its distance
ROUNDED = 1e-5  # the share of that distance by which it may then move, to get a short number


class Plateau(NamedTuple):
    range: tuple[float | None, float | None]
    compared_with: list[str]


def plateaus(divergence: Divergence, walks: Walks) -> dict[int, Plateau]:
    """By the parameter's position."""
    structure, found = divergence.data.structure, {}
    resolution = cache(lambda: divergence.tolerances(divergence.origin[None])[0])
    for j, name in enumerate(structure.parameters):
        compared = _compared_with(structure, name) if walks.moving[j] else None
        # An ODE is slow to solve far out, so there a smooth function gets no scan.
        if not walks.moving[j] or (compared is None and structure.continuous):
            continue
        axis, tolerance = np.arange(len(walks.moving)) == j, resolution()
        farthest = walks.points[np.abs(walks.points - divergence.origin)[:, j].argmax()]
        is_alone = divergence.gaps(np.where(axis, farthest, divergence.origin)[None])[0] < tolerance
        if is_alone or compared is not None:
            followers = walks.moving & ~axis & (not is_alone)
            if ends := _ends(divergence, j, followers, tolerance):
                found[j] = Plateau(ends, compared or [])
    return found


def _compared_with(structure: Structure, name: str) -> list[str] | None:
    """What the switches compare this parameter with. None if it stands in none."""
    carried = {lag.value[0] for lag in structure.initial}.union(structure.observed)
    sets = [sources(structure, [switch.margin], carried) for switch in switches(structure)]
    if not (near := set().union(*(each for each in sets if name in each))):
        return None
    shown = [e.name for e in structure.equations if e.name in carried and not e.internal]
    clock = [STEP.value[0]] if STEP.value[0] in near else [TIME.value[0]] * (TIME.value[0] in near)
    return list(
        dict.fromkeys([*clock, *(n for n in (*structure.system.inputs, *shown) if n in near)])
    )


def _ends(
    divergence: Divergence, j: int, followers: Flags, tolerance: float
) -> tuple[float | None, float | None] | None:
    """None if the data stay the same all along the axis, or if no end could be made sure of."""
    chart, space = divergence.chart, divergence.chart.space
    axis = np.eye(len(followers))[j]

    def same(offsets: Floats, leeway: Floats | float = 1.0) -> tuple[Flags, Flags]:
        """Whether the data stay the same, and whether that answer is sure."""
        points = divergence.origin + offsets.reshape(-1, 1) * axis
        if followers.any():
            points, gaps, sure = match(divergence, points, followers)
        else:
            sure = np.isfinite(gaps := divergence.gaps(points))
        equal = (gaps <= leeway * tolerance) & divergence.allows(points)
        return equal.reshape(offsets.shape), sure.reshape(offsets.shape)

    rungs = divergence.scale[j] * LADDER[(LADDER < FARTHEST_FOLLOWED) | ~followers.any()]
    rungs = rungs[(rungs < FARTHEST_LOG) | ~space.bounded[j]]
    offsets = np.outer([-1, 1], np.append(0, rungs))
    equal, sure = same(offsets)
    first = np.arange(2), equal.argmin(axis=1)
    ends = ~equal.all(axis=1) & sure[first]
    if ends.any() and not followers.any():
        # A parameter that cancels leaves a rounding error, which grows with its distance.
        ends &= ~same(offsets, 1 + np.abs(offsets.ravel()) / divergence.scale[j])[0].all(axis=1)
    if not ends.any():
        return None
    inside = _narrowed(
        lambda x: same(x)[0], offsets[first[0], first[1] - 1][ends], offsets[first][ends]
    )
    reached = chart.outward(divergence.origin + inside[:, None] * axis)[:, j]
    slack = ROUNDED * np.abs(reached - space.truth[j]).min()
    slack += 4 * NUDGE * np.spacing(np.abs(reached).max())
    rising = int(np.sign(chart.slopes(divergence.origin)[j]))
    limits = np.array([space.lower[j], space.upper[j]])[::rising]
    limits[ends] = [
        _shortest(end, max(slack, ROUNDED * abs(end - space.truth[j]))) for end in reached
    ]
    lower, upper = (float(limit) if np.isfinite(limit) else None for limit in limits[::rising])
    return lower, upper


def _narrowed(same: Callable[[Floats], Flags], inside: Floats, outside: Floats) -> Floats:
    """The last offsets that give the same data, between each pair of these."""
    for _ in range(ROUNDS):
        offsets = np.linspace(inside, outside, SECTIONS + 1, axis=1)
        equal = same(offsets[:, 1:])
        equal[:, -1] = False
        rows, last = np.arange(len(inside)), equal.argmin(axis=1)
        inside, outside = offsets[rows, last], offsets[rows, last + 1]
    return inside


def _shortest(value: float, slack: float) -> float:
    """The number with the fewest digits that is this near."""
    rounded = (float(f"{value:.{digits}e}") for digits in range(17))
    return next(each for each in (0.0, *rounded) if abs(each - value) <= slack)
