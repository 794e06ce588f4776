"""Choose how to integrate each posterior, and judge the modes by their measured error."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from estimable.arrays import Flags, Floats, Indices
from estimable.estimation.centre import charted_density, find_centres
from estimable.estimation.marginals import importance as cloud
from estimable.estimation.marginals import nested as sliced
from estimable.estimation.marginals.nodes import MANY
from estimable.estimation.marginals.task import Summary, Task
from estimable.estimation.maxima import is_found
from estimable.estimation.posterior import Posterior
from estimable.estimation.space import Softened
from estimable.results import outcomes

ACCEPTABLE = 0.5  # a mode's largest error, in posterior standard deviations


@dataclass
class Marginals:
    values: Floats  # (n, free parameters)
    on_bound: Flags
    error: Floats  # (n,): the largest over the parameters
    outcome: NDArray[np.object_]
    summaries: Iterable[Summary]  # of the posteriors whose modes were found


def marginal_modes(posterior: Posterior, which: Indices, most_nodes: int) -> Marginals:
    """`most_nodes` is what a slice can afford."""
    chart = Softened(posterior.space, posterior.root)
    density, bulk = charted_density(posterior, chart, which), find_centres(posterior, chart, which)
    # The centre need only be rough. Where a posterior is improper, the search runs far away.
    offsets = np.linalg.solve(chart.basis(posterior.root), (bulk.point - chart.origin).T)
    near = np.isfinite(bulk.value) & (np.abs(offsets).max(axis=0) < 10)
    alive = np.flatnonzero(bulk.converged | bulk.stalled | near)
    task = Task(density, chart, bulk, _summary_size(posterior))
    with np.errstate(all="ignore"):
        if len(chart.origin) >= MANY:
            summarise = cloud.find_modes(task, alive)
        else:
            summarise = sliced.find_modes(task, alive, most_nodes)
    error = task.error.max(axis=1)
    outcome = np.full(len(which), outcomes.FOUND, dtype=object)
    outcome[task.on_bound.any(axis=1)] = outcomes.ON_BOUND
    outcome[~(error < ACCEPTABLE)] = outcomes.UNRESOLVED
    outcome[np.isnan(task.modes).any(axis=1)] = outcomes.NO_MODE
    summaries = summarise(np.flatnonzero(is_found(outcome)))
    return Marginals(task.modes, task.on_bound, error, outcome, summaries)


def _summary_size(posterior: Posterior) -> int:
    """The shorter the series, the more a state's estimate depends on the parameters."""
    data = posterior.likelihood.data
    steps = data.steps * data.structure.series
    few = len(posterior.root) <= 2 or len(data.structure.initial) > 6  # or each is costly
    return (32 if few else 64) * (4 if steps <= 6 else 2 if steps <= 16 else 1)
