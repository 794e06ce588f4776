"""The static paper's Part I, and the shape of the posterior on that one data set."""

from dataclasses import replace
from typing import Any

import numpy as np

from estimable.arrays import Flags, Floats, Indices
from estimable.estimation.climbing import Hill
from estimable.estimation.maxima import is_found
from estimable.estimation.posterior import Posterior
from estimable.estimation.profiles import measure, profile
from estimable.estimation.space import Space, Stretched
from estimable.likelihood.data import ONLY
from estimable.model.simulate import drawn_noise
from estimable.points.representative import representative
from estimable.results.check import Horizon, Profile, Representative, Surface
from estimable.study.estimators import Simulation, by_maximum

MOST_PROFILES = 12
PROFILE_BUDGET = 1e10  # operations; beyond it only the vaguest parameters are drawn
VALUES_A_PROFILE = 60  # times the square of the number of parameters


def representative_point(simulation: Simulation) -> Floats:
    structure = simulation.model.structure
    parts = [
        representative(count, columns).ravel()
        for count, columns in [
            (structure.series, len(structure.initial_noise)),
            (simulation.steps * structure.series, len(drawn_noise(structure))),
        ]
        if columns
    ]
    return np.concatenate(parts)[None]


def fit_representative(
    simulation: Simulation, horizon: Horizon, ridge: Floats, landscape: bool
) -> dict[str, Any]:
    """The fields `representative` and, with `landscape`, `profiles` and `surface`."""
    methods, posterior = simulation.prepare(representative_point(simulation))
    fit = by_maximum(
        replace(simulation, region=None),
        replace(methods, states=()),
        simulation.setup.refined(methods, posterior),
        ONLY,
    )
    found = bool(is_found(fit.outcome)[0])
    shown = found & np.array([q.observable is not False for q in horizon.parameters.values()])
    estimate = np.where(shown, fit.values[0], np.nan)
    variance = np.where(shown, np.asarray(fit.local_variance)[0, : len(shown)], np.nan)
    fields: dict[str, Any] = {
        "representative": {
            name: Representative(estimate=estimate[i], local_variance=variance[i])
            for i, name in enumerate(horizon.parameters)
        }
    }
    if landscape:
        space = Space(simulation.model.structure)
        whole = replace(posterior, space=space, root=simulation.setup.released(space, ridge).root)
        centre = fit.values[0] if found and not fit.on_bound.any() else space.truth
        moving = np.array([q.observable is False for q in horizon.parameters.values()])
        fields |= _landscape(whole, centre, variance, ridge, moving & bool(len(ridge)))
    return fields


def _landscape(
    posterior: Posterior, centre: Floats, variance: Floats, ridge: Floats, moving: Flags
) -> dict[str, Any]:
    space, chart = posterior.space, Stretched(posterior.space)
    names = list(space.structure.parameters)
    widths = np.linalg.norm(chart.basis(posterior.root), axis=1)
    middle = chart.inward(centre)

    def grid(count: int, reach: float = 3) -> Floats:
        """Around both the estimate and the truth."""
        low, high = np.sort([middle, chart.origin], axis=0)
        return chart.outward(np.linspace(low - reach * widths, high + reach * widths, count)).T

    vagueness = widths * np.abs(chart.slopes(middle)) / np.maximum(np.abs(centre), 1e-300)
    affordable = int(PROFILE_BUDGET / (posterior.cost * VALUES_A_PROFILE * len(names) ** 2))
    vaguest = np.lexsort((-vagueness, np.isfinite(variance)))[
        : max(1, min(MOST_PROFILES, affordable))
    ]
    profiles, waiting = {}, np.sort(vaguest)
    for reach in (3, 7):  # wider, where a profile looks flat but is not
        values = grid(21, reach)
        heights = _profiles(posterior, centre, waiting, values)
        for k, row in zip(waiting, heights, strict=True):
            taylor = -0.5 * (values[k] - centre[k]) ** 2 / variance[k]
            profiles[names[k]] = Profile(
                values=values[k].tolist(), profile=row.tolist(), taylor=taylor.tolist()
            )
        if not len(waiting := waiting[~moving[waiting] & np.all(heights > -1, axis=1)]):
            break
    if len(names) < 2:
        return {"profiles": profiles}
    unit = posterior.root / np.linalg.norm(posterior.root, axis=1, keepdims=True)
    entangled = np.triu(np.abs(unit @ unit.T) + np.outer(moving, moving) + 1, 1)
    i, j = np.unravel_index(entangled.argmax(), entangled.shape)
    x, y = grid(41)[[i, j]]
    theta = np.tile(centre, (len(y), len(x), 1))
    theta[..., i], theta[..., j] = x, y[:, None]
    heights = posterior(theta.reshape(-1, len(names)), np.zeros(len(x) * len(y), dtype=int))
    walk = np.vstack([space.truth, ridge])[:, [i, j]] if moving.sum() == 2 else np.empty((0, 2))
    surface = Surface(
        names=(names[i], names[j]),
        x=x.tolist(),
        y=y.tolist(),
        log_posterior=[row.tolist() for row in np.split(_from_peak(heights), len(y))],
        ridge=sorted(map(tuple, walk.tolist())),
    )
    return {"profiles": profiles, "surface": surface}


def _profiles(posterior: Posterior, centre: Floats, held: Indices, grid: Floats) -> Floats:
    """The highest density with each of these parameters at each value in its row of `grid`."""
    chart, subjects = Stretched(posterior.space), np.repeat(held, grid.shape[1])
    basis, stops = chart.basis(posterior.root), chart.inward(grid.T).T[held]
    starts, give = np.tile(chart.inward(centre), (len(subjects), 1)), np.linalg.norm(basis, axis=1)
    hill = Hill(posterior, chart, 0 * subjects)
    found = profile(hill, starts, basis, subjects, stops.ravel(), 0.01 * give[subjects], 0.01, 16)
    reached = np.abs(measure(chart, found.point, subjects) - stops.ravel()) < 0.1 * give[subjects]
    heights = np.where(reached, found.value, np.nan).reshape(stops.shape)
    return np.array([_from_peak(row) for row in heights])


def _from_peak(heights: Floats) -> Floats:
    finite = np.isfinite(heights)
    return np.where(finite, heights - heights[finite].max(initial=-1e300), np.nan)
