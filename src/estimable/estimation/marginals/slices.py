"""Climb one parameter's marginal density, integrating it on slices that share their nodes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from estimable.arrays import Flags, Floats, Indices
from estimable.estimation.marginals.nodes import Quadrature, paired, rule
from estimable.estimation.space import Chart
from estimable.numerics.newton import Objective, at_offsets

SPACING = 0.45  # between slices, in standard deviations
REACH = 12  # slices on either side of the centre


class Frames(NamedTuple):
    """For parameter `columns[i]` of problem `rows[i]`: slices lie at `centre + position * along`
    and are spanned by `across`, which leaves that parameter alone."""

    rows: Indices
    columns: Indices
    centre: Floats  # (n, p)
    along: Floats  # (n, p)
    across: Floats  # (n, p, p - 1)

    @classmethod
    def through(cls, centre: Floats, basis: Floats, rows: Indices, columns: Indices) -> Frames:
        # A reflection turns each basis so that only its first column moves the parameter.
        normal = basis[rows, columns]
        normal[:, 0] += np.copysign(np.linalg.norm(normal, axis=1), normal[:, 0])
        normal /= np.linalg.norm(normal, axis=1, keepdims=True)
        turned = basis[rows] - 2 * (basis[rows] @ normal[..., None]) * normal[:, None]
        return cls(rows, columns, centre[rows], turned[..., 0], turned[..., 1:])

    def take(self, chosen: Flags | Indices | slice) -> Frames:
        return Frames._make(part[chosen] for part in self)

    def points(self, position: Floats | float) -> Floats:
        return self.centre + self.along * np.reshape(position, (-1, 1))

    def own(self, table: Floats) -> Floats:
        return table[np.arange(len(table)), self.columns]


@dataclass
class Peaks:
    mode: Floats  # as written; NaN where the density rises without end
    halves: Floats  # (2, n): the mode by each half of the nodes
    at_end: Flags  # the last slice is the highest
    fit: Floats  # how well the nodes suit the slices at the mode: 1 if those are N(0, I)
    better: Frames  # fitted to those slices


def climb(density: Objective, chart: Chart, frames: Frames, nodes: int) -> Peaks:
    size, count = frames.centre.shape[1], len(frames.rows)
    both = paired(rule, size - 1, nodes)
    logs = np.empty((2 * REACH + 1, count, len(both.nodes)))
    table = np.full((count, 2 * REACH + 1, 2), np.nan)
    everyone = np.arange(count)

    def log_slope(some: Frames, position: Floats | float) -> Floats:
        return np.log(np.abs(some.own(chart.slopes(some.points(position)))))

    def fill(jobs: Indices, slices: Indices) -> None:
        some, position = frames.take(jobs), SPACING * (slices - REACH).astype(float)
        found = at_offsets(density, some.points(position), some.rows, some.across, both.nodes)
        logs[slices, jobs] = found
        found = (found - both.log_density).reshape(len(jobs), 2, -1)
        peak = np.maximum(found.max(axis=2), -1e300)
        sums = peak + np.log(np.exp(found - peak[..., None]).sum(axis=2))
        sums -= log_slope(some, position)[:, None]
        table[jobs, slices] = np.where(sums < np.inf, sums, -np.inf)

    # Were the posterior Gaussian in the chart, the mode as written would be here.
    tilt = (log_slope(frames, -0.5) - log_slope(frames, 0.5)) / SPACING
    top = REACH + np.clip(np.rint(np.nan_to_num(tilt)), -4, 4).astype(int)
    window = top[:, None] + np.arange(-1, 2)
    while (missing := np.isnan(table[everyone[:, None], window, 0])).any():
        fill(np.nonzero(missing)[0], window[missing])
        heights = np.logaddexp(table[..., 0], table[..., 1])
        heights[np.isnan(heights)] = -np.inf
        top = np.where(np.isfinite(heights.max(axis=1)), heights.argmax(axis=1), top)
        inner = np.clip(top, 1, 2 * REACH - 1)
        first = inner - 1 - (heights[everyone, inner - 1] > heights[everyone, inner + 1])
        window = np.clip(first, 0, 2 * REACH - 3)[:, None] + np.arange(4)

    left, right = table[everyone[:, None], window].transpose(2, 0, 1)
    heights = np.logaddexp(left, right)
    mode, *others = (
        frames.own(chart.outward(frames.points(SPACING * (window[:, 0] - REACH + _peak(each)))))
        for each in (heights, left, right)
    )
    weights = both.weights(logs[window, everyone[:, None]])
    return Peaks(
        np.where(np.isfinite(heights.max(axis=1)), mode, np.nan),
        np.array(others),
        (top == 0) | (top == 2 * REACH),
        np.minimum(both.fit(weights), both.reach(weights)).min(axis=1),
        _refitted(frames, both, weights, window, heights),
    )


def _refitted(
    frames: Frames, both: Quadrature, weights: Floats, window: Indices, heights: Floats
) -> Frames:
    """Centred on these four slices, following their means, and spaced to suit the peak."""
    middle = weights.mean(axis=1)
    means = both.mean(weights)
    drift = np.array([-0.3, -0.1, 0.1, 0.3]) @ means / SPACING
    centre = frames.points(SPACING * (window.mean(axis=1) - REACH))
    centre += np.einsum("nij,nj->ni", frames.across, means.mean(axis=1))
    along = frames.along + np.einsum("nij,nj->ni", frames.across, drift)
    bend = -np.diff(heights, 2, axis=1).mean(axis=1) / SPACING**2
    along *= np.clip(np.nan_to_num(bend, nan=1), 1, 9)[:, None] ** -0.5
    return frames._replace(centre=centre, along=along, across=frames.across @ both.root(middle))


def _peak(heights: Floats) -> Floats:
    """Where, from 0 to 3, the cubic through four heights peaks; else the highest of them."""
    first, second, third = (np.diff(heights, order, axis=1)[:, 0] for order in (1, 2, 3))
    slope, bend = first + second - third / 24, second + third / 2  # at 1.5
    peak = 1.5 + 2 * slope / (np.sqrt(bend**2 - 2 * third * slope) - bend)
    top = heights.argmax(axis=1)
    return np.where((np.abs(peak - top) <= 1) & (np.abs(peak - 1.5) <= 1.5), peak, top)
