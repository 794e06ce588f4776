"""Starting points that rest on no guess: along valleys and axes, and all over the bounds."""

import numpy as np

from estimable.arrays import Floats
from estimable.diagnosis.dependence import related
from estimable.diagnosis.divergence import Divergence
from estimable.diagnosis.twins.orbit import Orbit
from estimable.numerics.square_roots import triangular

# Distances in lengths, the likeliest first. A parabola's other root lies at 4.
ALONG_AXES = (3, 6, 1.5, 12, 22, 150)
ALONG_VALLEYS = (1, 0.3, 3)
VALLEYS = 2
FARTHEST = 12.0  # in a log or logit


def spread(divergence: Divergence, orbit: Orbit, count: int, farthest: float = FARTHEST) -> Floats:
    """With the kinds in turn, so that any first few are a fair choice."""
    chart, lengths = divergence.chart, orbit.lengths
    kinds = [
        _rungs(np.diag(lengths)[orbit.free], ALONG_AXES),
        _rungs(_valleys(divergence.slopes * lengths, orbit) * lengths, ALONG_VALLEYS),
        _scattered(divergence, lengths, 4 * count, farthest) * orbit.free,
    ]
    for i, offsets in enumerate(kinds):
        near = ~(chart.space.bounded & (np.abs(offsets) > farthest)).any(axis=1)
        kinds[i] = offsets[near & divergence.allows(chart.origin + offsets)]
    turns = np.concatenate(
        [pace * np.arange(len(k)) for k, pace in zip(kinds, (1, 2, 2), strict=True)]
    )
    return chart.origin + np.vstack(kinds)[np.argsort(turns, kind="stable")[:count]]


def _rungs(directions: Floats, distances: tuple[float, ...]) -> Floats:
    return np.vstack([sign * each * directions for each in distances for sign in (1, -1)])


def _valleys(slopes: Floats, orbit: Orbit) -> Floats:
    """The directions in which parameters make up for each other best. A close twin lies there."""
    slopes = np.nan_to_num(slopes[:, orbit.free], posinf=0, neginf=0)
    sizes = np.linalg.norm(slopes, axis=0)
    sizes[sizes == 0] = 1
    weakest = np.linalg.svd(triangular(slopes / sizes))[2][:0:-1][:VALLEYS] / sizes
    return (
        weakest / np.abs(weakest).max(axis=1, keepdims=True) @ np.eye(len(orbit.free))[orbit.free]
    )


def _scattered(divergence: Divergence, lengths: Floats, count: int, farthest: float) -> Floats:
    chart, random = divergence.chart, np.random.default_rng(0)
    widths = 2.0 ** random.integers(1, 5, (count, 1)) * lengths
    widths = np.minimum(widths, np.where(chart.space.bounded, farthest / 4, np.inf))
    offsets = random.standard_normal(widths.shape) * widths
    # Every other one knows nothing of the truth where the bounds give a range.
    anywhere = random.logistic(size=widths.shape) - chart.origin
    offsets[::2] = np.where(chart.two_sided, anywhere, offsets)[::2]
    links = related(divergence.data.structure)
    return offsets * links[random.integers(len(links), size=count)]
