"""The one profile: the highest density with a parameter or a derived quantity at a given value.

A stiff spring pulls the quantity to its target. Wherever the climb then comes to rest is a point of
the profile. So one code serves parameters and functions of them, and no start need obey the target.
"""

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.estimation.climbing import Hill, climb
from estimable.estimation.space import Chart, Stretched
from estimable.numerics.newton import Climb
from estimable.numerics.scoring import scores_along


def measure(chart: Chart, u: Floats, subjects: Indices) -> Floats:
    """Each row's subject. The free parameters count first, each in its stretched coordinate, and
    the derived quantities follow."""
    space, values = chart.space, chart.outward(u)
    table = u if isinstance(chart, Stretched) else Stretched(space).inward(values)
    if subjects.max(initial=0) >= u.shape[1]:
        derived = space.evaluate(space.structure.derived.values(), space.complete(values))
        table = np.concatenate([table, derived], axis=1)
    return table[np.arange(len(u)), subjects]


def slopes_of(chart: Chart, u: Floats, subjects: Indices, basis: Floats) -> Floats:
    """(n, columns): of each row's subject along the columns of its basis."""
    with np.errstate(all="ignore"):
        return scores_along(lambda u, own: measure(chart, u, own), u, subjects, basis)[:, 0]


def profile(
    hill: Hill,
    start: Floats,
    basis: Floats,
    subjects: Indices,
    targets: Floats,
    give: Floats,
    tolerance: float,
    iterations: int,
) -> Climb:
    """The values that come back are those of the hill alone, and the bases include the spring.

    Args:
        basis: Roughly that of the hill's curvature at the starts.
        give: The miss of each target that costs 1/2 in log density.
    """
    chart, everyone = hill.chart, np.arange(len(start))

    def spring(u: Floats, rows: Indices) -> Floats:
        return -0.5 * ((measure(chart, u, subjects[rows]) - targets[rows]) / give[rows]) ** 2

    pulled = hill.plus(spring)
    slopes = slopes_of(chart, start, subjects, basis)
    with np.errstate(all="ignore"):
        variance = (slopes**2).sum(axis=1, keepdims=True)
        along = np.nan_to_num((basis @ slopes[..., None])[..., 0] / variance)
        predicted = start + along * (targets - measure(chart, start, subjects))[:, None]
        placed = [_placed(chart, points, subjects, targets) for points in (predicted, start)]
        starts = np.array([*placed, start])
        heights = pulled.fenced(0)(np.concatenate(starts), np.tile(everyone, len(starts)))
        best = np.where(np.isfinite(heights), heights, -np.inf).reshape(len(starts), -1).argmax(0)
        narrowing = 1 - (1 + variance / give[:, None] ** 2) ** -0.5
        basis = basis - (narrowing * along)[..., None] * slopes[:, None]
        found = climb(pulled, starts[best, everyone], basis, tolerance, iterations)
        found.value -= spring(found.point, everyone)
    return found


def _placed(chart: Chart, u: Floats, subjects: Indices, targets: Floats) -> Floats:
    """With each subject that is a parameter on its target."""
    rows, stretched = np.flatnonzero(subjects < u.shape[1]), Stretched(chart.space)
    place, placed, wanted = (rows, subjects[rows]), u.copy(), np.zeros(u.shape)
    wanted[place] = targets[rows]
    placed[place] = (
        wanted if isinstance(chart, Stretched) else chart.inward(stretched.outward(wanted))
    )[place]
    return placed
