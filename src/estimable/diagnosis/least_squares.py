"""Move points until their likelihood equals the truth's on every data set."""

import numpy as np

from estimable.arrays import Flags, Floats, Indices
from estimable.diagnosis.divergence import Divergence
from estimable.numerics.levenberg import Descent, IsKnown, descend


def match(
    divergence: Divergence,
    starts: Floats,
    free: Flags,
    iterations: int | Indices = 40,
    lengths: Floats | None = None,
    is_known: IsKnown | None = None,
) -> Descent:
    """Only the `free` coordinates move: the same for all starts, or shaped (stages, starts, p)."""

    def linearised(points: Floats, _: Indices) -> tuple[Floats, Floats]:
        # Far from a match, log densities differ by squares of large numbers. Their roots make the
        # search ordinary least squares.
        changes, slopes = divergence.jacobian(points)
        roots = np.sqrt(np.hypot(1, changes))
        return changes / roots, slopes * ((1 + roots**-4) / (2 * roots))[..., None]

    return descend(
        linearised,
        starts,
        divergence.scale if lengths is None else lengths,
        np.array(free, ndmin=3),
        iterations,
        2 * divergence.noise,
        divergence.chart.space.bounded,
        is_known,
    )
