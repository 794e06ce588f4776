"""The marginal modes of a few parameters.

A Gaussian is first fitted to each posterior. A parameter's marginal density is then integrated on
slices through it, and the slices climb to the mode. Two separate sets of nodes measure the error.
Where it is large, the slices are fitted again, now around the mode, and get more nodes.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from estimable.arrays import Indices
from estimable.estimation.marginals.nodes import rule
from estimable.estimation.marginals.slices import Frames, climb
from estimable.estimation.marginals.task import Summariser, Summary, Task

GOOD = 0.05  # a mode's error, in posterior standard deviations, above which more nodes are used
WELL_FITTED, ROUGHLY_FITTED = 0.7, 0.6  # the effective share of the nodes


def find_modes(task: Task, rows: Indices, most_nodes: int) -> Summariser:
    _adapt(task, rows, most_nodes)
    shape, size = task.centre.shape, task.size
    spread = task.spread(np.arange(shape[0]))
    modes, halves, at_end = np.empty(shape), np.empty((2, *shape)), np.zeros(shape, dtype=bool)

    def refine(frames: Frames, nodes: int, rounds: int) -> None:
        batch = max(1, 2**16 // nodes)
        for start in range(0, len(frames.rows), batch):
            some = frames.take(slice(start, start + batch))
            peaks, place = climb(task.density, task.chart, some, nodes), (some.rows, some.columns)
            modes[place], halves[:, *place], at_end[place] = peaks.mode, peaks.halves, peaks.at_end
            rough = np.abs(peaks.halves[0] - peaks.halves[1]) > 2 * GOOD * spread[place]
            again = rough | (peaks.fit < WELL_FITTED)
            if rounds and again.any():
                refine(peaks.better.take(again), min(3 * nodes, most), rounds - 1)

    fewest = 8 * max(1, size - 1)
    most = max(2 * fewest, most_nodes // 4 * 4)
    every = np.repeat(rows, size), np.tile(np.arange(size), len(rows))
    refine(Frames.through(task.centre, task.basis, *every), fewest, rounds=2)
    task.record(rows, modes[rows], halves[:, rows], at_end[rows])
    return partial(_summaries, task)


def _adapt(task: Task, rows: Indices, most_nodes: int) -> None:
    """Move each Gaussian to its posterior's mean and covariance, for as long as it fits badly."""
    count = 12 * task.size
    for attempt in range(3):
        nodes = rule(task.size, count, attempt)
        weights = task.weigh(nodes, rows)
        task.refit(nodes, rows, weights)
        rows = rows[nodes.fit(weights) < WELL_FITTED]
        count = min(2 * count, max(count, task.size * most_nodes))


def _summaries(task: Task, rows: Indices) -> Iterator[Summary]:
    """A posterior that is far from Gaussian gets more nodes."""
    for factor, least_fit in ((1, ROUGHLY_FITTED), (4, 0)):
        nodes = rule(task.size, factor * task.summary_size, 0)
        with np.errstate(all="ignore"):
            weights = task.weigh(nodes, rows)
            good = nodes.fit(weights) >= least_fit
            points = task.place(nodes, rows[good]).swapaxes(1, 2)
            task.refit(nodes, rows[~good], weights[~good])
        if good.any():
            yield Summary(rows[good], task.chart.outward(points), weights[good])
        rows = rows[~good]
