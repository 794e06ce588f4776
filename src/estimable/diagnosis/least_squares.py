"""Move points until their likelihood equals the truth's on every data set (Levenberg-Marquardt)."""

from typing import NamedTuple

import numpy as np

from estimable.arrays import Flags, Floats
from estimable.diagnosis.divergence import Divergence

DAMPINGS = np.logspace(-13, 2, 46)  # shares of the largest slope
SHARES = np.array([1.0, 0.3, 0.05])  # of the trust radius, tried together
MOST_LEAPS, LONGEST_LEAP = 8, 1.0


class Match(NamedTuple):
    points: Floats
    gaps: Floats
    converged: Flags  # the gap is at the noise, or at a minimum


def match(
    divergence: Divergence,
    starts: Floats,
    free: Flags,
    iterations: int = 40,
    least_gain: float = 0.01,
    avoid_truth: bool = False,
) -> Match:
    """Only the `free` coordinates move: one row for all starts, or one for each. With
    `avoid_truth`, a search that nears it is dropped."""
    count, size = starts.shape
    free = np.broadcast_to(free, starts.shape)
    used = free.any(axis=0)
    units = np.diag(divergence.scale)[used] * free[:, None]  # steps are measured in these
    points, residuals = starts.copy(), _residuals(divergence, starts)
    gaps = _size(residuals)
    best = Match(points.copy(), gaps.copy(), np.isfinite(gaps) & ~free.any(axis=1))
    best.converged[gaps < 2 * divergence.noise] = True
    radius, idle, leaps = np.full(count, 5.0), np.zeros(count, int), np.zeros(count, int)
    active = np.flatnonzero(np.isfinite(gaps) & ~best.converged)

    def at(steps: Floats) -> tuple[Floats, Floats]:
        moved = points[active, None] + steps @ units[active]
        rows = _residuals(divergence, moved.reshape(-1, size))
        return moved, rows.reshape(*moved.shape[:2], -1)

    for _ in range(iterations):
        if not len(active):
            break
        changes, slopes = divergence.jacobian(points[active])
        slopes = (slopes * _taming_slope(changes)[..., None]) @ units[active].mT
        values, axes, pull = _decomposed(slopes.mT, residuals[active])
        # In a narrow, curved valley every step that gains is tiny. Where the full step should
        # close the gap, take it even though it leads uphill: the next ones come down again.
        full = _damped_steps(values, pull, np.full(len(active), LONGEST_LEAP))[:, :1]
        promised = ((pull + values * full[:, 0]) ** 2 - pull**2).sum(axis=1) + gaps[active] ** 2
        steps = np.hstack([full, _damped_steps(values, pull, radius[active])])
        moved, rows = at(steps @ axes)
        sizes = _size(rows)
        leap = (promised < 0.1 * gaps[active] ** 2) & (sizes.min(axis=1) > 0.7 * gaps[active])
        leap &= (leaps[active] < MOST_LEAPS) & np.isfinite(sizes[:, 0])
        chosen = np.arange(len(active)), np.where(leap, 0, sizes.argmin(axis=1))
        taken = leap | (sizes[chosen] < gaps[active])
        gained = leap | (sizes[chosen] < (1 - least_gain) * gaps[active])
        idle[active], leaps[active] = np.where(gained, 0, idle[active] + 1), leaps[active] + leap
        length = np.linalg.norm(steps[chosen], axis=1)
        radius[active] = np.minimum(np.where(taken, 4 * length, 0.3 * length), 8.0)
        points[active[taken]] = moved[chosen][taken]
        residuals[active[taken]], gaps[active[taken]] = rows[chosen][taken], sizes[chosen][taken]
        closer = gaps < best.gaps
        best.points[closer], best.gaps[closer] = points[closer], gaps[closer]
        best.converged[active] = (gaps[active] < 2 * divergence.noise) | (idle[active] >= 2)
        distance = np.abs((points[active] - divergence.origin) / divergence.scale).max(axis=1)
        active = active[~best.converged[active] & ~(avoid_truth & (distance < 3e-3))]
    return best


def _decomposed(slopes: Floats, residuals: Floats) -> tuple[Floats, Floats, Floats]:
    """The slopes' singular values and directions, and the residuals' part along each."""
    stacked = np.hstack([np.nan_to_num(slopes, posinf=0, neginf=0), residuals[:, None]])
    triangle = np.asarray(np.linalg.qr(stacked.swapaxes(1, 2), mode="r"))
    left, values, right = np.linalg.svd(triangle[:, :, :-1], full_matrices=False)
    return values, right, np.einsum("nij,ni->nj", left, triangle[:, :, -1])


def _residuals(divergence: Divergence, points: Floats) -> Floats:
    """Far from a match, log densities differ by squares of large numbers. Their roots make the
    search ordinary least squares."""
    changes = divergence.changes(points)
    with np.errstate(invalid="ignore"):
        return changes / np.sqrt(np.hypot(1, changes))


def _taming_slope(changes: Floats) -> Floats:
    squares = 1 + changes**2
    return (1 + changes**2 / 2) / squares**1.25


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
