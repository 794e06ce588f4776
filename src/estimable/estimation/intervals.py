"""95% intervals for parameters and derived quantities, which never cross a bound."""

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.estimation.maxima import Z_95
from estimable.estimation.posterior import Posterior
from estimable.estimation.space import Space, Stretched
from estimable.numerics.newton import maximise

_ROUNDS = 9
_BUDGET = 2e9  # operations for one Newton step of all the profiles
SIDES = np.array([-1.0, 1.0])


def quantities(space: Space, values: Floats) -> Floats:
    """All parameters and then the derived quantities, from the free parameters."""
    theta = space.complete(values)
    return np.concatenate([theta, space.evaluate(space.structure.derived.values(), theta)], axis=-1)


def standard_deviations(space: Space, values: Floats, root: Floats) -> Floats:
    slopes = space.gradients(space.structure.derived.values(), space.complete(values))
    return np.linalg.norm(
        np.vstack([np.eye(len(space.free)), slopes])[:, space.free] @ root, axis=1
    )


def is_affordable(posterior: Posterior, count: int) -> bool:
    """Whether profiles of so many quantities take only seconds."""
    data, size = posterior.likelihood.data, len(posterior.root)
    each = posterior.likelihood.method.cost * data.steps * data.structure.series
    return count * size * (size + 3) * each < _BUDGET


def curvature_intervals(space: Space, values: Floats, sd: Floats) -> Floats:
    """(quantities, 2). Symmetric in the log or logit of a bounded parameter."""
    ends = quantities(space, values) + Z_95 * SIDES[:, None] * sd
    chart, own = Stretched(space), np.flatnonzero(space.free)
    u = chart.inward(values)
    with np.errstate(all="ignore"):
        ends[:, own] = chart.outward(u + Z_95 * SIDES[:, None] * sd[own] / chart.slopes(u))
    return ends.T


def profile_intervals(posterior: Posterior, peak: float, wanted: Indices) -> Floats:
    """(wanted, 2): where each quantity's profile lies Z_95**2 / 2 below the peak. NaN for no limit.

    A spring pulls the quantity away from the posterior's centre. Wherever the search then comes
    to rest is a point of the profile, so the same code serves parameters and functions of them.
    """
    space, chart = posterior.space, Stretched(posterior.space)
    subject, side = np.repeat(wanted, 2), np.tile(SIDES, len(wanted))
    basis, everyone = chart.basis(posterior.root), np.arange(len(subject))
    root = chart.slopes(chart.origin)[:, None] * basis
    slack_unit = np.linalg.norm(
        space.gradients(c.slack for c in space.structure.constraints)[:, space.free] @ root, axis=1
    )

    def measure(u: Floats, rows: Indices) -> Floats:
        """Rises with each row's quantity; for a parameter, its stretched coordinate."""
        table = quantities(space, chart.outward(u))
        table[:, np.flatnonzero(space.free)] = u * np.sign(chart.slopes(chart.origin))
        return table[np.arange(len(u)), subject[rows]]

    def density(u: Floats) -> Floats:
        values = chart.outward(u)
        outside = np.minimum(space.slack(values), 0) / np.maximum(slack_unit, 1e-300)
        return posterior(values, np.zeros(len(u), dtype=int)) - 200 * (outside**2).sum(axis=1)

    points = np.tile(chart.origin, (len(subject), 1))
    bases = np.tile(basis, (len(subject), 1, 1))
    centre = measure(points, everyone)
    slopes = np.column_stack([measure(points + 1e-3 * b, everyone) - centre for b in basis.T])
    pull = width = 1.25 * Z_95 * 1e3 * np.linalg.norm(slopes, axis=1)
    # The pulls that came closest from inside and outside, each with its depth and its quantity.
    inner = np.column_stack([0 * pull, 0 * pull, quantities(space, space.truth)[subject]])
    outer, before = np.full(inner.shape, np.nan), inner[:, 2].copy()
    active = everyone[pull > 0]

    def pulled(u: Floats, positions: Indices) -> Floats:
        rows = active[positions]
        stretch = (measure(u, rows) - centre[rows] - side[rows] * pull[rows]) / width[rows]
        return density(u) - 12 * stretch**2

    with np.errstate(all="ignore"):
        for _ in range(_ROUNDS):
            if not len(active):
                break
            climb = maximise(pulled, points[active], bases[active], posterior.step, 1e-4, 25)
            points[active] = climb.point
            bases[active] = np.where(climb.converged[:, None, None], climb.basis, basis)
            depth = np.sqrt(2 * np.maximum(peak - density(climb.point), 0))
            values = quantities(space, chart.outward(climb.point))
            reached = np.column_stack(
                [pull[active], depth, values[np.arange(len(active)), subject[active]]]
            )
            within = depth < Z_95
            before[active[within]] = inner[active[within], 2]
            inner[active[within]], outer[active[~within]] = reached[within], reached[~within]
            share = (Z_95 - inner[:, 1]) / (outer[:, 1] - inner[:, 1])
            between = inner + share[:, None] * (outer - inner)
            further = pull * np.clip(1.01 * Z_95 / inner[:, 1], 1.01, 3)
            pull = np.where(np.isnan(share), further, between[:, 0])
            active = active[~(np.abs(depth - Z_95) < 0.01) | np.isnan(share[active])]
        share = (Z_95 - inner[:, 1]) / (outer[:, 1] - inner[:, 1])
        ends = inner[:, 2] + share * (outer[:, 2] - inner[:, 2])
    # A profile that never falls so far runs on to the quantity's own limit, if it has one.
    spread = standard_deviations(space, space.truth, root)[subject]
    settled = np.abs(inner[:, 2] - before) < 1e-2 * spread
    limits = np.where(
        settled, np.where(np.abs(inner[:, 2]) < 1e-2 * spread, 0, inner[:, 2]), np.nan
    )
    parameters = list(space.structure.parameters.values())
    for row in everyone[subject < len(parameters)]:
        parameter = parameters[subject[row]]
        limits[row] = parameter.lower if side[row] < 0 else parameter.upper
    return np.where(np.isnan(ends), limits, ends).reshape(-1, 2)
