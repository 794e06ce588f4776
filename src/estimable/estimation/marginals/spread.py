"""The marginal modes of a posterior that is spread over many peaks along one parameter.

A weak signal leaves much of its mass among the noise peaks, which no Gaussian around one maximum
sees. The scan along that parameter gives each of its cells a Gaussian for the others, and their
mixture is the proposal of an importance sampler.
"""

import numpy as np
from scipy.special import ndtr, softmax

from estimable.arrays import Flags, Floats, Indices
from estimable.estimation.distant import Region, scan
from estimable.estimation.marginals.nodes import effective
from estimable.estimation.marginals.scores import climb_scores
from estimable.estimation.posterior import Posterior
from estimable.points.design import design

NODES, ENOUGH = 1024, 100  # for each posterior, and the fewest effective ones that give a mode
NEARBY = 4.0  # standard deviations from the highest maximum, which a local quadrature covers
NOTABLE = 0.1  # the share of the mass further away, from which that quadrature is not enough
WIDER = 1.3  # than the scan says, so that the proposal covers the tails
BATCH = 64  # posteriors at a time, which bounds the memory


def spread_modes(
    posterior: Posterior, which: Indices, line: Region, highest: Floats
) -> tuple[Indices, int, Floats, Floats, Floats]:
    """The rows whose posteriors are so spread, and the parameter along which. For those rows, the
    modes, the modes by each half of the nodes, and the standard deviations."""
    space, axis = posterior.space, int(line.axes[0])
    stops, sd = line.values[:, axis], np.linalg.norm(posterior.root[axis])
    gaps = np.abs(np.diff(stops))
    halves = np.array([np.append(gaps[0], gaps), np.append(gaps, gaps[-1])]) / 2
    halves = np.minimum(halves, 3 * halves.min(axis=0))  # not across what the survey left out
    starts, widths = stops - halves[int(stops[0] > stops[-1])], halves.sum(axis=0)
    others = np.delete(np.arange(len(space.truth)), axis)
    roots = WIDER * np.linalg.qr(line.roots[:, others].mT, mode="r").mT
    volumes = np.log(widths) + np.linalg.slogdet(roots)[1]

    heights, ends = scan(posterior, line, which)
    shares = np.nan_to_num(softmax(heights + volumes, axis=1))
    far = np.abs(stops - highest[:, axis, None]) > NEARBY * sd
    rows = np.flatnonzero((shares * far).sum(axis=1) > NOTABLE)
    normal = np.vstack([design(len(others) + 2, NODES // 2, "sobol", seed=half) for half in (0, 1)])
    levels, within, normal = ndtr(normal[:, 0]), ndtr(normal[:, 1]), normal[:, 2:]
    found = np.full((4, len(rows), len(space.truth)), np.nan)
    for first in range(0, len(rows), BATCH):
        own = rows[first : first + BATCH]
        chances = shares[own] ** 0.7  # flatter, since the scan's heights are rough
        chances /= chances.sum(axis=1, keepdims=True)
        cells = np.array([np.searchsorted(each[:-1], levels) for each in chances.cumsum(axis=1)])
        values = ends[own[:, None], cells]
        values[..., others] += (roots[cells] @ normal[..., None])[..., 0]
        values[..., axis] = starts[cells] + within * widths[cells]
        allowed, logs = space.allows(values), np.full(cells.shape, -np.inf)
        logs[allowed] = posterior(values[allowed], which[own][np.nonzero(allowed)[0]])
        logs += volumes[cells] + (normal**2).sum(axis=1) / 2
        logs -= np.log(np.take_along_axis(chances, cells, axis=1))
        weights = np.nan_to_num(softmax(np.fmax(logs, -np.inf), axis=1))
        good = effective(weights) > ENOUGH
        if good.any():
            place = first + np.flatnonzero(good)
            found[:, place] = _modes(values[good].mT, weights[good], space.lower, space.upper)
    kept: Flags = np.isfinite(found[0][:, others]).all(axis=1)
    return rows[kept], axis, found[0, kept], found[1:3, kept], found[3, kept]


def _modes(values: Floats, weights: Floats, lower: Floats, upper: Floats) -> Floats:
    """Values are (n, p, nodes). Each climb starts where the deciles lie closest."""
    deciles = np.quantile(
        values,
        np.linspace(0.01, 0.99, 11),
        axis=2,
        weights=np.broadcast_to(weights[:, None], values.shape),
        method="inverted_cdf",
    )
    spans = deciles[3:] - deciles[:-3]
    narrowest = spans.argmin(axis=0)[None]
    start = np.take_along_axis((deciles[3:] + deciles[:-3]) / 2, narrowest, axis=0)[0]
    spread = spans.min(axis=0) / 0.77  # the middle 30% of a Gaussian is so wide
    halves = values.reshape(*start.shape, 2, -1), weights.reshape(len(weights), 2, -1)
    modes = climb_scores(*halves, start, spread, lower, upper)[0]
    return np.concatenate([modes, spread[None]])
