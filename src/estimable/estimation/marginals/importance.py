"""The marginal modes of many parameters, by adaptive importance sampling on fixed nodes.

Slices are needed for each parameter, and in many dimensions each needs many nodes. Here one cloud
of weighted nodes serves every marginal.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.estimation.marginals.nodes import Quadrature, effective, paired, scattered
from estimable.estimation.marginals.scores import climb_scores
from estimable.estimation.marginals.task import Summariser, Summary, Task

ENOUGH, TOO_FEW = 400, 40  # effective nodes; enough put a mode within about 0.06 sd
ROUNDS, GROWTH = 7, 1.5
POOR_FIT = 0.25  # the effective share of the nodes, below which their moments are mostly noise


class Cloud(NamedTuple):
    """For some posteriors, nodes in two halves that come from separate sequences."""

    rows: Indices
    points: Floats  # (rows, parameters, 2, nodes), in the chart
    weights: Floats  # (rows, 2, nodes); a posterior's add up to its effective number of nodes


def find_modes(task: Task, rows: Indices) -> Summariser:
    space, chart = task.chart.space, task.chart
    draws = np.empty((len(task.centre), task.summary_size, task.size))
    batch = int(np.clip(2**15 // task.size**2, 4, 128))  # bounds the memory
    for start in range(0, len(rows), batch):
        for cloud in _clouds(task, rows[start : start + batch]):
            values = chart.outward(np.moveaxis(cloud.points, 1, -1))
            centre, spread = chart.outward(task.centre[cloud.rows]), task.spread(cloud.rows)
            (modes, *halves), at_end = climb_scores(
                np.moveaxis(values, -1, 1), cloud.weights, centre, spread, space.lower, space.upper
            )
            task.record(cloud.rows, modes, np.array(halves), at_end, rough=True)
            task.error[cloud.rows[~(cloud.weights.sum(axis=(1, 2)) > TOO_FEW)]] = np.inf
            draws[cloud.rows] = chart.outward(_thinned(cloud, task.summary_size))
    equal = np.full(draws.shape[:2], 1 / task.summary_size)
    return lambda found: [Summary(found, draws[found], equal[found])] if len(found) else []


def _clouds(task: Task, rows: Indices) -> Iterator[Cloud]:
    """Rounds of ever more nodes, each from a Gaussian fitted to the round before, are pooled."""
    cloud = Cloud(rows, np.empty((len(rows), task.size, 2, 0)), np.empty((len(rows), 2, 0)))
    for attempt in range(ROUNDS):
        rows, count = cloud.rows, 4 * round(4 * task.size * GROWTH**attempt)
        nodes = paired(scattered, task.size, count, 2 * attempt)
        points, weights = task.place(nodes, rows), task.weigh(nodes, rows)
        task.refit(nodes, rows, _tempered(nodes, weights))
        # A round with few effective nodes is biased, so it counts for even less.
        worth = effective(weights)[:, None]
        weights *= worth**2 / (worth + TOO_FEW / 2)
        cloud = Cloud(rows, _joined(cloud.points, points), _joined(cloud.weights, weights))
        done = (cloud.weights.sum(axis=(1, 2)) >= ENOUGH) | (attempt == ROUNDS - 1)
        if done.any():
            yield Cloud._make(part[done] for part in cloud)
            cloud = Cloud._make(part[~done] for part in cloud)
        if done.all():
            return


def _joined(halves: Floats, more: Floats) -> Floats:
    return np.concatenate([halves, more.reshape(*more.shape[:-1], 2, -1)], axis=-1)


def _tempered(nodes: Quadrature, weights: Floats) -> Floats:
    """Where a few nodes take all the weight, aim at a density part of the way there."""
    weights = weights.copy()
    for _ in range(8):
        poor = nodes.fit(weights) < POOR_FIT
        softer = nodes.gaussian**0.25 * weights[poor] ** 0.75
        weights[poor] = np.nan_to_num(softer / softer.sum(axis=1, keepdims=True))
    return weights


def _thinned(cloud: Cloud, count: int) -> Floats:
    """(rows, count, parameters): equally weighted nodes, shifted to keep the cloud's mean."""
    points = cloud.points.reshape(*cloud.points.shape[:2], -1)
    weights = cloud.weights.reshape(len(points), -1)
    weights = weights / weights.sum(axis=1, keepdims=True)
    levels = (np.arange(count) + 0.5) / count
    chosen = np.array([np.searchsorted(running[:-1], levels) for running in weights.cumsum(axis=1)])
    kept = np.take_along_axis(points, chosen[:, None], axis=2)
    kept += points @ weights[..., None] - kept.mean(axis=2, keepdims=True)
    return kept.swapaxes(1, 2)
