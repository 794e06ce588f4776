"""Profile a density along every parameter, from bound to bound, to see where else it is high.

The stops lie close where the terms of the likelihood change quickly, as along a frequency, and far
apart elsewhere. So the spacing depends on no unit or origin, and a plain parameter costs little.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from estimable.arrays import Flags, Floats, Indices
from estimable.estimation.climbing import Hill
from estimable.estimation.maxima import Twin, folded
from estimable.estimation.posterior import Posterior
from estimable.estimation.profiles import profile
from estimable.estimation.space import Stretched

# The terms trace a curve as a parameter moves. It is resolved once its chords turn by less than
# TURN, or are shorter than CHORD, which is about a distance in standard deviations.
TURN, CHORD = np.radians(80), 0.4
SPLITS = 10  # how often an interval can be halved
STAIR_SPLITS = 2  # how often that is done unasked, along a parameter that no climb moves
MOST_STOPS = 6000
DECADES = {False: 2.5, True: 1.0}  # searched beyond the centre; an ODE is slow to solve far out
WIDE = 12  # standard deviations, at which a bowl shows whether it is one
DEEP = 32  # in log density: what lies lower wins fewer than one data set in a thousand
ROUNDS = (3, 8)  # of each climb; the later ones only where the first leave some hope
PLAIN = 0.1  # the share of the budget for parameters that show no sign of further peaks
TETHER = 1.0  # keeps an amplitude off zero, where its frequency would have no slope


@dataclass(frozen=True)
class Survey:
    """Points of the profiles, sorted by parameter and then along it."""

    axes: Indices
    values: Floats  # (points, free parameters)
    heights: Floats
    is_central: Flags  # within a standard deviation of the centre
    unresolved: Flags  # for each parameter: too many peaks near the centre to visit them all


def survey(
    posterior: Posterior, budget: float, twins: Sequence[Twin] = (), guess: Floats | None = None
) -> Survey:
    """Of data set 0, around the space's own values. `budget` is in operations.

    A side on which the density falls like a bowl is left out. But if the centre is only the best
    found from a `guess`, all is visited that is cheap, and first what lies near that guess.
    """
    chart = Stretched(posterior.space)
    basis = chart.basis(posterior.root)
    sd = np.linalg.norm(basis, axis=1)
    sd[sd == 0] = 0.02 * chart.units(chart.space.truth)[sd == 0]
    most = min(int(budget / (posterior.cost * sum(ROUNDS) * _lanes(basis.shape[1]))), MOST_STOPS)
    anchor = chart.origin if guess is None else chart.inward(guess)
    axes, stops, wiggly, rough = _stops(posterior, chart, sd, anchor, most, twins)
    near = np.abs(stops - anchor[axes]) < chart.units(chart.outward(anchor))[axes]
    near |= chart.two_sided[axes] & (guess is not None)
    # A few turns never go away, where the curve has a corner or a jump.
    unresolved = wiggly & (np.bincount(axes[rough & near], minlength=len(sd)) > 2 * SPLITS)
    offsets = (stops - chart.origin[axes]) / sd[axes]
    sides = 2 * axes + (offsets > 0)
    points, heights = np.tile(chart.origin, (len(axes), 1)), np.full(len(axes), np.nan)
    top = posterior(chart.space.truth[None], np.zeros(1, dtype=int))[0]
    heights[offsets == 0] = top

    def visit(rows: Indices) -> None:
        rows = rows[np.isnan(heights[rows])]
        for rounds in ROUNDS:
            if not len(rows):
                return
            hill = Hill(posterior, chart, 0 * rows).tethered(chart.space.truth, TETHER)
            own = axes[rows], stops[rows], 0.03 * sd[axes[rows]]
            found = profile(hill, points[rows], basis, *own, 0.02, rounds)
            points[rows] = found.point
            with np.errstate(all="ignore"):
                heights[rows] = np.fmax(found.value - hill.extras[0](found.point, rows), -np.inf)
            rows = rows[~found.converged & (heights[rows] > top - 4 * DEEP)]

    wanted = np.ones(len(axes), dtype=bool)
    if guess is None or len(axes) > PLAIN / 3 * most:
        order = np.lexsort((np.abs(np.log(np.abs(offsets) / WIDE + 1e-9)), sides))
        probes: Indices = order[np.unique(sides[order], return_index=True)[1]]
        if len(probes) <= PLAIN * most:
            visit(probes)
        is_high: Flags = heights[probes] > top - DEEP
        shallow = np.isin(sides, sides[probes][is_high])
        wanted = (
            (shallow & (shallow.sum() <= 2 * PLAIN * most))
            | wiggly[axes]
            | (not posterior.is_smooth)
        )
    rows = np.flatnonzero(wanted)
    visit(rows[np.argsort((np.abs(stops - anchor[axes]) / sd[axes])[rows], kind="stable")][:most])
    kept = np.isfinite(heights)
    central = np.abs(offsets) < 1
    return Survey(axes[kept], chart.outward(points[kept]), heights[kept], central[kept], unresolved)


def peaks(axes: Indices, heights: Floats, rise: float = 0.0) -> Flags:
    """Which points of a survey are higher than their neighbours. Heights are (..., points)."""
    apart = axes[1:] != axes[:-1]
    with np.errstate(invalid="ignore"):
        steps = np.diff(heights)
    ends = np.ones((*heights.shape[:-1], 1), dtype=bool)
    above_last = np.concatenate([ends, apart | (steps > rise)], axis=-1)
    return above_last & np.concatenate([apart | (steps <= 0), ends], axis=-1) & np.isfinite(heights)


def _lanes(size: int) -> float:
    """What one round of a climb costs, in values: by differences, or else by scores."""
    return min(size * (size + 3) / 2 + 3, 3 * size + 10)


def _stops(
    posterior: Posterior,
    chart: Stretched,
    sd: Floats,
    anchor: Floats,
    most: int,
    twins: Sequence[Twin],
) -> tuple[Indices, Floats, Flags, Flags]:
    """Each stop's parameter and coordinate. For each parameter, whether the density has further
    peaks along it; and for each stop, whether the interval after it is still too long."""
    size, held = len(sd), ~posterior.root.any(axis=1)
    lines = [_first_stops(posterior, chart, j, sd[j], anchor[j]) for j in range(size)]
    axes, stops = np.repeat(np.arange(size), [len(s) for s in lines]), np.concatenate(lines)
    # An amplitude of exactly 0 would hide its frequency.
    still = (chart.origin == 0) & ~chart.space.bounded
    centre = chart.origin + 2 * sd * still

    def points(axes: Indices, stops: Floats) -> Floats:
        return chart.outward(np.where(axes[:, None] == np.arange(size), stops[:, None], centre))

    def terms(axes: Indices, stops: Floats) -> Floats:
        return posterior.parts(points(axes, stops), 0 * axes)

    with np.errstate(all="ignore"):
        table = terms(axes, stops)
        base = posterior.parts(chart.outward(centre[None]), np.zeros(1, dtype=int))
        most = min(most, len(axes) + 2**24 // base.size)  # bounds the memory
        for splits in range(SPLITS + 1):
            values = points(axes, stops)
            ours = (folded(posterior, values, twins) == values).all(axis=1)
            ours &= chart.space.allows(values)
            turns = _turning(axes, np.arcsinh(table - base), posterior.pooled)
            if splits < STAIR_SPLITS:  # a stair between two level stretches shows no turn
                turns |= held[axes[1:]] & (axes[1:] == axes[:-1]) & (table[1:] != table[:-1]).any(1)
            rough = np.flatnonzero(turns & (ours[1:] | ours[:-1]))
            away = np.abs(stops[rough] - anchor[axes[rough]])
            rough = rough[np.argsort(away / sd[axes[rough]], kind="stable")]
            room = max(most - len(axes), 0)
            if splits == SPLITS or not len(cut := rough[:room]):
                break
            new = axes[cut], (stops[cut] + stops[cut + 1]) / 2
            axes, stops = np.append(axes, new[0]), np.append(stops, new[1])
            order = np.lexsort((stops, axes))
            axes, stops, table = axes[order], stops[order], np.vstack([table, terms(*new)])[order]
        sums = np.where(ours, np.fmax(table.sum(axis=1), -np.inf), -np.inf)
    wiggly = np.bincount(axes[peaks(axes, sums, 1e-6)], minlength=size) > 1
    ours[1:] |= ours[:-1].copy()
    ours[:-1] |= ours[1:].copy()
    repeated = np.append(False, (axes[1:] == axes[:-1]) & (table[1:] == table[:-1]).all(axis=1))
    kept = ((ours | (not twins)) & ~repeated) | (stops == chart.origin[axes])
    return axes[kept], stops[kept], wiggly, np.isin(np.flatnonzero(kept), rough)


def _first_stops(
    posterior: Posterior, chart: Stretched, j: int, sd: float, anchor: float
) -> Floats:
    """Ever further apart, from a fraction of a standard deviation to the end of the range."""
    space, origin = chart.space, chart.origin[j]
    factor = 10 ** DECADES[bool(space.structure.continuous)]
    if space.bounded[j]:
        reach = max(np.log(factor), WIDE * min(sd, 0.5))
    else:
        reach = max(np.sqrt(factor) * abs(origin), factor * sd, WIDE * sd)
    growth, most = (0.7, 12) if posterior.is_smooth else (0.3, 24)
    last = np.arcsinh(reach / sd)
    offsets = sd * np.sinh(np.linspace(0, last, min(int(last / growth), most) + 2))[1:]
    stops = origin + np.concatenate([-offsets, [0], offsets])
    if not stops[0] < anchor < stops[-1]:
        stops = np.append(stops, np.linspace(origin, anchor + (anchor - origin) / 2, 8))
    if chart.two_sided[j]:  # also evenly from bound to bound, where those are further apart
        shares = (np.arange(12) + 0.41) / 12  # so that no two are aliases
        even = np.log(shares / (1 - shares))
        stops = np.append(stops, even[np.abs(even[:, None] - stops).min(axis=1) > 0.2])
    return np.unique(stops)


def _turning(axes: Indices, curve: Floats, pooled: int) -> Flags:
    """For each interval between stops, whether the curve turns sharply at one of its ends."""
    chords = np.diff(curve, axis=0)
    lengths = np.linalg.norm(chords, axis=1)
    long = (axes[1:] == axes[:-1]) & (lengths * np.sqrt(pooled) > CHORD)
    cosines = (chords[1:] * chords[:-1]).sum(axis=1) / (lengths[1:] * lengths[:-1])
    sharp = long[1:] & long[:-1] & (cosines < np.cos(TURN))
    return np.append(sharp, False) | np.append(False, sharp)
