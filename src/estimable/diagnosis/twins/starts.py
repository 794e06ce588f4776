"""Starting points that rest on no guess: out along each axis, and all over the bounds."""

import numpy as np

from estimable.arrays import Floats
from estimable.diagnosis.twins.orbit import Orbit
from estimable.estimation.space import Stretched

RUNGS = (3, 6, 1.5, 12, 30, 150)  # in lengths; a parabola's other root lies at 4
FARTHEST = 12.0  # in a log or logit


def spread(chart: Stretched, orbit: Orbit, count: int, farthest: float = FARTHEST) -> Floats:
    """The likeliest first, with the two kinds in turn, so that any first few are a fair choice."""
    lengths = orbit.lengths
    bounded, random = chart.space.bounded, np.random.default_rng(0)
    axes = np.vstack(
        [sign * rung * np.diag(lengths)[orbit.free] for rung in RUNGS for sign in (1, -1)]
    )
    shape = (4 * count, len(lengths))
    widths = 2.0 ** random.integers(1, 5, (shape[0], 1))
    scattered = random.standard_normal(shape) * np.minimum(
        widths * lengths, np.where(bounded, farthest / 4, np.inf)
    )
    # Every other one knows nothing of the truth where the bounds give a range.
    anywhere = random.logistic(size=shape) - chart.origin
    scattered[::2] = np.where(chart.two_sided, anywhere, scattered)[::2]
    kinds = []
    for offsets in (axes, scattered * orbit.free):
        points = chart.origin + offsets[~(bounded & (np.abs(offsets) > farthest)).any(axis=1)]
        kinds.append(points[chart.space.allows(chart.outward(points))])
    turn = np.concatenate([np.arange(len(kinds[0])), 2 * np.arange(len(kinds[1])) + 0.5])
    return np.vstack(kinds)[np.argsort(turn)[:count]]
