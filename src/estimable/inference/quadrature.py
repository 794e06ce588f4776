"""Marginal posterior modes by deterministic quadrature over the parameters.

A heavy-tailed proposal is first fitted to each posterior. A parameter's marginal density is then
integrated on slices through it, all with the same nodes, and the slices climb to the mode. Two
separate sets of nodes measure the error, and more nodes are used where it is large.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from numpy.typing import NDArray

from estimable.inference.centre import find_centres, stretched_density
from estimable.inference.data import Flags, Floats, Indices
from estimable.inference.newton import Objective, at_offsets
from estimable.inference.posterior import Posterior
from estimable.inference.space import Stretched
from estimable.points.design import design
from estimable.results import outcomes

SPACING = 0.45  # between slices, in standard deviations
REACH = 12  # slices on either side of the centre
# A mode's error, in posterior standard deviations: more nodes are used above the first figure,
# and the mode is not found above the second.
GOOD, ACCEPTABLE = 0.05, 0.3


@dataclass
class Marginals:
    values: Floats  # (n, free parameters)
    on_bound: Flags
    error: Floats  # (n,): the largest over the parameters
    outcome: NDArray[np.object_]
    nodes: Floats  # (n, nodes, free parameters): with `weights`, a summary of each posterior
    weights: Floats


@dataclass
class _Proposal:
    centre: Floats  # (n, p), in stretched coordinates
    basis: Floats  # (n, p, p)


def marginal_modes(posterior: Posterior, which: Indices, most_nodes: int) -> Marginals:
    space, chart = posterior.space, Stretched(posterior.space)
    count, size = len(which), len(space.truth)

    density, climb = stretched_density(posterior, which), find_centres(posterior, which)
    with np.errstate(all="ignore"):
        proposal = _Proposal(climb.point, climb.basis)
        alive = np.flatnonzero(climb.converged | climb.stalled)
        _adapt(density, proposal, alive, most_nodes)

        values, error = np.full((count, size), np.nan), np.full((count, size), np.inf)
        on_bound = np.zeros((count, size), dtype=bool)
        rows, columns = np.repeat(alive, size), np.tile(np.arange(size), len(alive))
        nodes = fewest = 8 if size <= 2 else min(8 * (size - 1), 32)
        while len(rows) and nodes <= max(most_nodes, fewest):
            found = _Slices(density, chart, proposal, rows, columns, nodes).climb()
            values[rows, columns], on_bound[rows, columns], error[rows, columns] = found
            again = error[rows, columns] > GOOD
            rows, columns, nodes = rows[again], columns[again], nodes * 4

        offsets, log_density = _nodes(size, 16 if size <= 2 else 32, 0)
        weights = np.full((count, len(offsets)), np.nan)
        weights[alive] = _weights(density, proposal, alive, offsets, log_density)
        summary = chart.outward(proposal.centre[:, None] + offsets @ proposal.basis.swapaxes(1, 2))
    outcome = np.full(count, outcomes.FOUND, dtype=object)
    outcome[on_bound.any(axis=1)] = outcomes.ON_BOUND
    outcome[~(error.max(axis=1) < ACCEPTABLE)] = outcomes.UNRESOLVED
    outcome[np.isnan(values).any(axis=1)] = outcomes.NO_MODE
    return Marginals(values, on_bound, error.max(axis=1), outcome, summary, weights)


@cache
def _nodes(dimension: int, count: int, variant: int) -> tuple[Floats, Floats]:
    """A symmetric rule with the mean and covariance of N(0, I), and nodes well into the tails.

    Gives the nodes and log densities: an integral is the sum of the integrand over those densities.
    """
    if dimension == 0:
        return np.zeros((1, 0)), np.zeros(1)
    if dimension == 1 and count <= 8:
        line, weights = hermegauss(count)
        nodes, weights = line[:, None] * (1 + 0.15 * variant), weights / weights.sum()
        return nodes, -0.5 * line**2 - np.log(weights * (1 + 0.15 * variant))
    half = design(dimension, count // 2, "sobol", seed=variant)
    normal, stretch = np.vstack([half, -half]), 0.45 / dimension**0.25
    nodes = np.sinh(stretch * normal) / stretch
    weights = (np.exp(0.5 * (normal**2 - nodes**2)) * np.cosh(stretch * normal)).prod(axis=1)
    weights /= weights.sum()
    covariance = (weights * nodes.T) @ nodes
    if count < 2 * dimension:
        covariance = np.diag(np.diag(covariance))
    nodes = nodes @ np.linalg.inv(np.linalg.cholesky(covariance)).T
    return nodes, -0.5 * (nodes**2).sum(axis=1) - np.log(weights)


def _weights(
    density: Objective, proposal: _Proposal, rows: Indices, offsets: Floats, log_density: Floats
) -> Floats:
    logs = at_offsets(density, proposal.centre[rows], rows, proposal.basis[rows], offsets)
    logs -= log_density
    weights = np.exp(logs - logs.max(axis=1, keepdims=True, initial=-np.inf))
    return weights / weights.sum(axis=1, keepdims=True)


def _adapt(density: Objective, proposal: _Proposal, rows: Indices, most_nodes: int) -> None:
    """Move each proposal to its posterior's mean and covariance, for as long as it fits badly."""
    size = proposal.centre.shape[1]
    count = 12 * size
    for attempt in range(3):
        offsets, log_density = _nodes(size, count, attempt)
        weights = np.nan_to_num(_weights(density, proposal, rows, offsets, log_density))
        effective = 1 / np.maximum((weights**2).sum(axis=1), 1 / count)
        # What these nodes would give for a Gaussian posterior is taken as no reason to move.
        gaussian = np.exp(-0.5 * (offsets**2).sum(axis=1) - log_density)
        gaussian /= gaussian.sum()
        trust = (effective / (effective + size))[:, None]
        mean = trust * (weights @ offsets)
        change = np.einsum("nm,mi,mj->nij", weights - gaussian, offsets, offsets, optimize=True)
        covariance = np.eye(size) + trust[..., None] * change - mean[:, None] * mean[..., None]
        spreads, axes = np.linalg.eigh(covariance)
        proposal.centre[rows] += np.einsum("nij,nj->ni", proposal.basis[rows], mean)
        proposal.basis[rows] = proposal.basis[rows] @ (
            axes * np.maximum(spreads, 0.3)[:, None] ** 0.5
        )
        rows = rows[effective * (gaussian**2).sum() < 0.7]
        count = min(2 * count, max(count, size * most_nodes))


class _Slices:
    """The marginal density of parameter `columns[i]` in problem `rows[i]`, on a lazy grid."""

    def __init__(
        self,
        density: Objective,
        chart: Stretched,
        proposal: _Proposal,
        rows: Indices,
        columns: Indices,
        nodes: int,
    ) -> None:
        self.density, self.chart, self.rows, self.columns = density, chart, rows, columns
        self.centre, basis = proposal.centre[rows], proposal.basis[rows]
        size = basis.shape[1]
        # A reflection turns the basis so that only its first column moves this parameter.
        normal = basis[np.arange(len(rows)), columns]
        normal[:, 0] += np.copysign(np.linalg.norm(normal, axis=1), normal[:, 0])
        normal /= np.linalg.norm(normal, axis=1, keepdims=True)
        basis = basis - 2 * (basis @ normal[..., None]) * normal[:, None]
        self.along, self.across = basis[..., 0], basis[..., 1:]
        halves = [_nodes(size - 1, nodes // 2, variant) for variant in (0, 1)]
        self.offsets, self.log_density = (
            np.concatenate(part) for part in zip(*halves, strict=True)
        )
        self.table = np.full((len(rows), 2 * REACH + 1, 2), np.nan)

    def climb(self) -> tuple[Floats, Flags, Floats]:
        """Each mode (NaN if there is none), whether it is on a bound, and its error."""
        everyone = np.arange(len(self.rows))
        # Were the posterior Gaussian in stretched coordinates, the mode as written would be here.
        tilt = (self._log_slope(everyone, -0.5) - self._log_slope(everyone, 0.5)) / SPACING
        top = REACH + np.clip(np.rint(np.nan_to_num(tilt)), -4, 4).astype(int)
        window = top[:, None] + np.arange(-1, 2)
        while self._fill(window):
            heights = np.logaddexp(self.table[..., 0], self.table[..., 1])
            heights[np.isnan(heights)] = -np.inf
            top = np.where(np.isfinite(heights.max(axis=1)), heights.argmax(axis=1), top)
            inner = np.clip(top, 1, 2 * REACH - 1)
            first = inner - 1 - (heights[everyone, inner - 1] > heights[everyone, inner + 1])
            window = np.clip(first, 0, 2 * REACH - 3)[:, None] + np.arange(4)
        halves = self.table[everyone[:, None], window]
        both = np.logaddexp(halves[..., 0], halves[..., 1])
        mode, *others = (
            self._value(everyone, SPACING * (window[:, 0] - REACH + _cubic_peak(heights)))
            for heights in (both, halves[..., 0], halves[..., 1])
        )
        spread = np.abs(self._value(everyone, 1.0) - self._value(everyone, -1.0)) / 2
        error = np.abs(others[0] - others[1]) / (2 * spread)
        space = self.chart.space
        lower, upper = space.lower[self.columns], space.upper[self.columns]
        at_end = (top == 0) | (top == 2 * REACH)
        gap = np.minimum(mode - lower, upper - mode) / spread
        on_bound = gap < np.where(at_end, 0.3, 0.01)
        mode = np.where(on_bound, np.where(mode - lower < upper - mode, lower, upper), mode)
        lost = (at_end & ~on_bound) | ~np.isfinite(both.max(axis=1))
        return np.where(lost, np.nan, mode), on_bound, error

    def _points(self, jobs: Indices, position: Floats | float) -> Floats:
        return self.centre[jobs] + self.along[jobs] * np.reshape(position, (-1, 1))

    def _value(self, jobs: Indices, position: Floats | float) -> Floats:
        values = self.chart.outward(self._points(jobs, position))
        return values[np.arange(len(jobs)), self.columns[jobs]]

    def _log_slope(self, jobs: Indices, position: Floats | float) -> Floats:
        slopes = self.chart.slopes(self._points(jobs, position))
        return np.log(np.abs(slopes[np.arange(len(jobs)), self.columns[jobs]]))

    def _fill(self, window: Indices) -> bool:
        """Integrate the slices of `window` that are still missing. False if there are none."""
        jobs, places = np.nonzero(np.isnan(self.table[np.arange(len(window))[:, None], window, 0]))
        slices = window[jobs, places]
        batch = max(1, 2**17 // len(self.offsets))
        for start in range(0, len(jobs), batch):
            part, index = jobs[start : start + batch], slices[start : start + batch]
            position = SPACING * (index - REACH)
            points = self._points(part, position)
            logs = at_offsets(
                self.density, points, self.rows[part], self.across[part], self.offsets
            )
            logs = (logs - self.log_density).reshape(len(part), 2, -1)
            peak = np.maximum(logs.max(axis=2), -1e300)
            sums = peak + np.log(np.exp(logs - peak[..., None]).sum(axis=2))
            sums -= self._log_slope(part, position)[:, None]
            self.table[part, index] = np.where(sums < np.inf, sums, -np.inf)
        return bool(len(jobs))


def _cubic_peak(heights: Floats) -> Floats:
    """Where, from 0 to 3, the cubic through four heights peaks; else the highest of them."""
    first, second, third = (np.diff(heights, order, axis=1)[:, 0] for order in (1, 2, 3))
    slope, bend = first + second - third / 24, second + third / 2  # at 1.5
    peak = 1.5 + 2 * slope / (np.sqrt(bend**2 - 2 * third * slope) - bend)
    top = heights.argmax(axis=1)
    return np.where((np.abs(peak - top) <= 1) & (np.abs(peak - 1.5) <= 1.5), peak, top)
