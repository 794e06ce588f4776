"""Move points until their likelihood equals the truth's on every data set (Levenberg-Marquardt)."""

from typing import NamedTuple

import numpy as np

from estimable.diagnosis.fingerprint import Fingerprint
from estimable.inference.data import Flags, Floats

DAMPINGS = np.append(0, np.logspace(-12, 2, 43))
SHARES = np.array([1.0, 0.3, 0.05])  # of the trust radius, tried together


class Match(NamedTuple):
    points: Floats
    gaps: Floats
    converged: Flags  # the gap is at the noise, or at a minimum


def match(
    fingerprint: Fingerprint,
    starts: Floats,
    free: Flags,
    iterations: int = 40,
    least_gain: float = 0.01,
    avoid_truth: bool = False,
) -> Match:
    """Only the `free` coordinates move. With `avoid_truth`, a search that nears it is dropped."""
    count, size = len(starts), int(free.sum())
    units = np.diag(fingerprint.scale)[free]  # steps are measured in these
    points, residuals = starts.copy(), _residuals(fingerprint, starts)
    gaps = _size(residuals)
    probe = np.clip(
        np.sqrt(fingerprint.noise), 1e-5, 0.3
    )  # what one difference changes the rows by
    axes = np.tile(np.eye(size), (count, 1, 1))
    lengths = np.tile(
        np.minimum(3 * probe * fingerprint.reach / fingerprint.scale, 1)[free], (count, 1)
    )
    radius, idle = np.full(count, 5.0), np.zeros(count, dtype=int)
    converged = np.isfinite(gaps) & ((gaps < 2 * fingerprint.noise) | (size == 0))
    active = np.flatnonzero(np.isfinite(gaps) & ~converged)

    def at(steps: Floats) -> tuple[Floats, Floats]:
        moved = points[active, None] + steps @ units
        rows = _residuals(fingerprint, moved.reshape(-1, points.shape[1]))
        return moved, rows.reshape(*moved.shape[:2], -1)

    for _ in range(iterations):
        if not len(active):
            break
        probes = axes[active] * lengths[active, :, None]
        slopes = (at(probes)[1] - residuals[active, None]) / lengths[active, :, None]
        slopes = np.nan_to_num(slopes, posinf=0, neginf=0)
        squares = np.linalg.qr(
            np.hstack([slopes, residuals[active, None]]).swapaxes(1, 2), mode="r"
        )
        left, values, right = np.linalg.svd(squares[:, :, :size], full_matrices=False)
        axes[active] = right @ axes[active]
        lengths[active] = np.clip(probe / (values + 1e-300), 1e-12, max(3 * probe, 1e-3))
        pull = np.einsum("nij,ni->nj", left, squares[:, :, size])
        steps = _damped_steps(values, pull, radius[active])
        moved, rows = at(steps @ axes[active])
        best = _size(rows).argmin(axis=1)
        chosen = np.arange(len(active)), best
        new = _size(rows[chosen])
        better = new < gaps[active]
        idle[active] = np.where(new < (1 - least_gain) * gaps[active], 0, idle[active] + 1)
        taken = np.linalg.norm(steps[chosen], axis=1)
        radius[active] = np.minimum(np.where(better, 4 * taken, 0.3 * taken), 8.0)
        points[active[better]] = moved[chosen][better]
        residuals[active[better]], gaps[active[better]] = rows[chosen][better], new[better]
        converged[active] = (gaps[active] < 2 * fingerprint.noise) | (idle[active] >= 2)
        distance = np.abs((points[active] - fingerprint.origin) / fingerprint.scale).max(axis=1)
        active = active[~converged[active] & ~(avoid_truth & (distance < 3e-3))]
    return Match(points, gaps, converged)


def _residuals(fingerprint: Fingerprint, points: Floats) -> Floats:
    # Far from a match, log densities differ by squares of large numbers. This tames them.
    return np.arcsinh(fingerprint.changes(points))


def _size(residuals: Floats) -> Floats:
    return np.nan_to_num(np.linalg.norm(residuals, axis=-1), nan=np.inf, posinf=np.inf)


def _damped_steps(values: Floats, pull: Floats, radius: Floats) -> Floats:
    """The least damped step within each share of the radius: (n, shares, size)."""
    values = values[:, None]
    damping = DAMPINGS[:, None] * np.maximum(values[..., :1], 1e-100)
    ladder = -pull[:, None] * values / (values**2 + damping**2 + 1e-300)
    sizes = np.linalg.norm(ladder, axis=2)
    allowed = np.minimum(radius, sizes[:, 0])[:, None] * SHARES
    rungs = np.minimum((sizes[:, None] > 1.5 * allowed[..., None]).sum(axis=2), len(DAMPINGS) - 1)
    return np.take_along_axis(ladder, rungs[..., None], axis=1)
