"""What both ways of finding marginal modes work on, and fill in."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from estimable.arrays import Flags, Floats, Indices
from estimable.estimation.marginals.nodes import Quadrature
from estimable.estimation.space import Chart
from estimable.numerics.newton import Climb, Objective, at_offsets


class Summary(NamedTuple):
    """Some of the posteriors, each as weighted parameter values."""

    rows: Indices
    nodes: Floats  # (rows, nodes, free parameters)
    weights: Floats


Summariser = Callable[[Indices], Iterable[Summary]]


class Task:
    """Posteriors in a chart, each with a Gaussian that is moved ever closer to it."""

    def __init__(self, density: Objective, chart: Chart, bulk: Climb, summary_size: int) -> None:
        self.density, self.chart, self.summary_size = density, chart, summary_size
        self.centre, self.basis = bulk.point, bulk.basis
        self.size = self.centre.shape[1]
        self.modes = np.full(self.centre.shape, np.nan)  # as written; NaN where there is none
        self.error = np.full(self.centre.shape, np.inf)  # in units of `spread`
        self.on_bound = np.zeros(self.centre.shape, dtype=bool)

    def place(self, nodes: Quadrature, rows: Indices) -> Floats:
        """The nodes in the chart: (rows, parameters, nodes)."""
        return self.centre[rows, :, None] + self.basis[rows] @ nodes.nodes.T

    def weigh(self, nodes: Quadrature, rows: Indices) -> Floats:
        gaussians = self.centre[rows], rows, self.basis[rows]
        return nodes.weights(at_offsets(self.density, *gaussians, nodes.nodes))

    def refit(self, nodes: Quadrature, rows: Indices, weights: Floats) -> None:
        self.centre[rows] += np.einsum("nij,nj->ni", self.basis[rows], nodes.mean(weights))
        self.basis[rows] = self.basis[rows] @ nodes.root(weights)

    def spread(self, rows: Indices) -> Floats:
        """Each parameter's posterior standard deviation, as written."""
        centre, widths = self.centre[rows], np.linalg.norm(self.basis[rows], axis=2)
        return np.abs(self.chart.outward(centre + widths) - self.chart.outward(centre - widths)) / 2

    def record(
        self,
        rows: Indices,
        modes: Floats,
        halves: Floats,
        at_end: Flags,
        rough: bool = False,
        spread: Floats | None = None,
    ) -> None:
        """`halves` are the modes by each half of the nodes. `at_end`: the density still rose.
        Such a mode, or a `rough` one, cannot be told from a bound that is close by."""
        spread = self.spread(rows) if spread is None else spread
        bound = self.chart.space.nearest_bound(modes)
        self.on_bound[rows] = np.abs(modes - bound) < np.where(at_end | rough, 0.3, 0.01) * spread
        self.modes[rows] = np.where(self.on_bound[rows], bound, np.where(at_end, np.nan, modes))
        self.error[rows] = np.abs(halves[0] - halves[1]) / (2 * spread)
