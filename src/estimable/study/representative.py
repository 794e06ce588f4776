"""The static paper's Part I, and the shape of the posterior on that one data set."""

from dataclasses import replace
from typing import Any

import numpy as np

from estimable.inference.data import Flags, Floats, Indices
from estimable.inference.maxima import climb_from
from estimable.inference.method import Likelihood
from estimable.inference.posterior import Posterior
from estimable.inference.space import Space, Stretched
from estimable.model.simulate import drawn_noise
from estimable.points.representative import representative
from estimable.results.check import Horizon, Profile, Representative, Surface
from estimable.study.estimators import Job, by_maximum, is_found

MOST_PROFILES = 12
ONLY = np.zeros(1, dtype=int)


def representative_point(job: Job) -> Floats:
    structure = job.model.structure
    parts = [
        representative(count, columns).ravel()
        for count, columns in [
            (structure.series, len(structure.initial_noise)),
            (job.steps * structure.series, len(drawn_noise(structure))),
        ]
        if columns
    ]
    return np.concatenate(parts)[None]


def fit_representative(
    job: Job, horizon: Horizon, ridge: Floats, landscape: bool
) -> dict[str, Any]:
    """The fields `representative` and, with `landscape`, `profiles` and `surface`."""
    engine, posterior = job.prepare(representative_point(job))
    likelihood = posterior.likelihood
    quickest = Likelihood.quickest(likelihood.method, likelihood.data, likelihood.tolerance)
    posterior = replace(posterior, likelihood=quickest)
    fit = by_maximum(job, replace(engine, states=()), job.fitting.refined(engine, posterior), ONLY)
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
        space = Space(job.model.structure)
        whole = replace(posterior, space=space, root=job.fitting.released(space, ridge).root)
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

    def profile(i: int) -> Profile:
        """Wider if it looks flat but is not."""
        for reach in (3, 7):
            found = _profile(posterior, centre, i, grid(21, reach)[i], variance[i])
            if moving[i] or any(height is None or height < -1 for height in found.profile):
                break
        return found

    vagueness = widths * np.abs(chart.slopes(middle)) / np.maximum(np.abs(centre), 1e-300)
    vaguest = np.lexsort((-vagueness, np.isfinite(variance)))[:MOST_PROFILES]
    profiles = {names[i]: profile(i) for i in sorted(vaguest)}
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


def _profile(
    posterior: Posterior, centre: Floats, held: int, values: Floats, variance: float
) -> Profile:
    structure, root = posterior.space.structure, posterior.root
    others = Space(structure, (list(structure.parameters)[held],))
    # The last columns of Q span the moves that leave the held parameter alone.
    across = np.linalg.qr(root[held, :, None], mode="complete")[0][:, 1:]
    rest = replace(posterior, space=others, root=np.delete(root @ across, held, axis=0))

    def density(free: Floats, rows: Indices) -> Floats:
        return posterior(np.insert(free, held, values[rows], axis=1), 0 * rows)

    start = np.tile(np.delete(centre, held), (len(values), 1))
    heights = climb_from(rest, density, np.arange(len(values)), start, 1e-3).log_density
    return Profile(
        values=values.tolist(),
        profile=_from_peak(heights).tolist(),
        taylor=(-0.5 * (values - centre[held]) ** 2 / variance).tolist(),
    )


def _from_peak(heights: Floats) -> Floats:
    finite = np.isfinite(heights)
    return np.where(finite, heights - heights[finite].max(initial=-1e300), np.nan)
