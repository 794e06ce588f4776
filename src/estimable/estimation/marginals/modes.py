"""Choose how to integrate each posterior, and judge the modes by their measured error."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from estimable.arrays import Flags, Floats, Indices
from estimable.estimation.centre import charted_density, find_centres
from estimable.estimation.distant import Highest, Region, highest_maxima
from estimable.estimation.marginals import importance as cloud
from estimable.estimation.marginals import nested as sliced
from estimable.estimation.marginals.nodes import MANY
from estimable.estimation.marginals.spread import spread_modes
from estimable.estimation.marginals.task import Summary, Task
from estimable.estimation.maxima import Twin, folded, is_found
from estimable.estimation.posterior import Posterior
from estimable.estimation.space import Softened
from estimable.numerics.newton import Climb
from estimable.results import outcomes

ACCEPTABLE = 0.5  # a mode's largest error, in posterior standard deviations


@dataclass
class Marginals:
    values: Floats  # (n, free parameters)
    on_bound: Flags
    error: Floats  # (n,): the largest over the parameters
    outcome: NDArray[np.object_]
    distant: Flags  # the mass lies at another maximum than that next to the truth
    summaries: Iterable[Summary]  # of the posteriors whose modes were found


def marginal_modes(
    posterior: Posterior,
    which: Indices,
    most_nodes: int,
    twins: Sequence[Twin] = (),
    region: Region | None = None,
) -> Marginals:
    """`most_nodes` is what a slice can afford. Modes beside a twin are folded onto the truth's
    side, and each posterior is integrated where it has most of its mass within the `region`."""
    posterior = replace(posterior, space=posterior.space.tightened())
    chart = Softened(posterior.space, posterior.root)
    density, bulk = charted_density(posterior, chart, which), find_centres(posterior, chart, which)
    # The centre need only be rough. Where a posterior is improper, the search runs far away.
    offsets = np.linalg.solve(chart.basis(posterior.root), (bulk.point - chart.origin).T)
    near = np.isfinite(bulk.value) & (np.abs(offsets).max(axis=0) < 10)
    bulk.converged |= bulk.stalled | near
    distant = np.zeros(len(which), dtype=bool)
    if region and len(region.axes):
        highest = highest_maxima(posterior, which, twins, region)
        distant = _move_to_more_mass(posterior, chart, which, bulk, highest)
    alive, centres = np.flatnonzero(bulk.converged), chart.outward(bulk.point)
    task = Task(density, chart, bulk, _summary_size(posterior))
    with np.errstate(all="ignore"):
        if len(chart.origin) >= MANY:
            summarise = cloud.find_modes(task, alive)
        else:
            summarise = sliced.find_modes(task, alive, most_nodes)
        if region and len((line := region.crowded).lines):
            peaks = np.where(distant[:, None], highest.maxima.values, centres)
            _widen(task, posterior, which, line, peaks)
    task.modes = folded(posterior, task.modes, twins)
    error = task.error.max(axis=1)
    outcome = np.full(len(which), outcomes.FOUND, dtype=object)
    outcome[task.on_bound.any(axis=1)] = outcomes.ON_BOUND
    outcome[~(error < ACCEPTABLE)] = outcomes.UNRESOLVED
    outcome[np.isnan(task.modes).any(axis=1)] = outcomes.NO_MODE
    summaries = summarise(np.flatnonzero(is_found(outcome)))
    return Marginals(task.modes, task.on_bound, error, outcome, distant, summaries)


def _move_to_more_mass(
    posterior: Posterior, chart: Softened, which: Indices, bulk: Climb, highest: Highest
) -> Flags:
    """Centre on a distant maximum where it has more mass than the one next to the truth."""
    space, rows = posterior.space, np.flatnonzero(highest.distant)
    values = highest.maxima.values[rows]
    # A maximum may lie on a bound, which the chart puts at infinity.
    margin = 0.1 * np.minimum(np.linalg.norm(posterior.root, axis=1), space.room(space.truth))
    start = chart.inward(np.clip(values, space.lower + margin, space.upper - margin))
    other = find_centres(posterior, chart, which[rows], start)
    with np.errstate(invalid="ignore"):
        own, new = (c.value + np.linalg.slogdet(c.basis)[1] for c in (bulk, other))
        better = (other.converged | other.stalled) & ((new > own[rows]) | ~bulk.converged[rows])
    other.converged[:] = True
    bulk.update(rows[better], Climb(*(array[better] for array in vars(other).values())))
    return np.isin(np.arange(len(which)), rows[better])


def _widen(task: Task, posterior: Posterior, which: Indices, line: Region, peaks: Floats) -> None:
    """The parameter along which a posterior is spread keeps the mode of its highest peak."""
    rows, axis, modes, halves, spread = spread_modes(posterior, which, line, peaks)
    local = np.isfinite(task.modes[rows, axis]) & (task.error[rows, axis] < ACCEPTABLE)
    modes[:, axis] = halves[:, :, axis] = np.where(local, task.modes[rows, axis], peaks[rows, axis])
    task.record(rows, modes, halves, np.zeros(modes.shape, dtype=bool), rough=True, spread=spread)


def _summary_size(posterior: Posterior) -> int:
    """The shorter the series, the more a state's estimate depends on the parameters."""
    data = posterior.likelihood.data
    steps = data.steps * data.structure.series
    few = len(posterior.root) <= 2 or len(data.structure.initial) > 6  # or each is costly
    return (32 if few else 64) * (4 if steps <= 6 else 2 if steps <= 16 else 1)
