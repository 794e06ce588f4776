"""Many least-squares problems at once, by Levenberg-Marquardt with a trust region.

An iteration takes one call for all lanes, since a call can cost the same whatever their number.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from estimable.arrays import Flags, Floats, Indices

# Of points and their lanes: the residuals (n, rows), and their Jacobians (n, rows, p).
type Linearised = Callable[[Floats, Indices], tuple[Floats, Floats]]
type IsKnown = Callable[[Floats, Indices], Flags]

DAMPINGS = np.logspace(-13, 3, 97)  # relative to the largest singular value
FIRST_RADIUS = 4.0  # in lengths
WIDEST = 2.5  # the longest step in a log or logit: far out, its slopes vanish for good
# In a narrow, curved valley every step that gains is tiny. So a step may lead uphill, as far as the
# highest of so many earlier points (Grippo, Lampariello and Lucidi, 1986).
MEMORY = 4
PATIENCE = 4  # iterations without progress after which a lane has converged
PROGRESS = 0.97  # the share of the least gap so far below which a gap counts as progress
QUICK = 0.05  # a gap that has fallen to this share within the memory is on its way to zero
WORTHWHILE = 0.3  # an early stage ends when it promises to remove less of the squared gap


class Descent(NamedTuple):
    points: Floats
    gaps: Floats  # the norms of the residuals; infinite where they are not numbers
    converged: Flags  # the gap is at the floor, or at a minimum


def descend(
    linearised: Linearised,
    starts: Floats,
    lengths: Floats,
    stages: Flags,
    iterations: int | Indices,
    floor: float,
    logarithmic: Flags,
    is_known: IsKnown | None = None,
) -> Descent:
    """Steps are measured in `lengths`, and cut short in the coordinates that are `logarithmic`.

    `stages`, shaped (stages, n or 1, p), says which coordinates move. Each lane goes through them
    at its own pace. It stops at a gap of `floor`, or at a point that `is_known`. After so many
    `iterations`, it goes on only for as long as it closes in quickly.
    """
    count, size = starts.shape
    if not count:
        return Descent(starts, np.empty(0), np.empty(0, bool))
    stages, last = np.broadcast_to(stages, (len(stages), count, size)), len(stages) - 1
    points, steps, active = starts.copy(), np.zeros_like(starts), np.arange(count)
    triangles, gaps = _reduced(*linearised(points, active), lengths)
    best = Descent(points.copy(), gaps.copy(), gaps <= floor)
    recent, radius = np.tile(gaps, (MEMORY, 1)), np.full(count, FIRST_RADIUS)
    widest = np.where(logarithmic, WIDEST / lengths, np.inf)
    stage, idle = np.zeros((2, count), int)
    active = active[np.isfinite(gaps) & ~best.converged]
    for iteration in range(2 * int(np.max(iterations))):
        planning = active
        while len(planning):
            free = stages[stage[planning], planning]
            steps[planning], promised = _step(triangles[planning], free, radius[planning])
            promised /= gaps[planning] ** 2
            spent = (promised < WORTHWHILE) | (idle[planning] >= PATIENCE // 2)
            ended = (stage[planning] == last) & (promised < (1 - PROGRESS) ** 2)
            best.converged[planning[ended]] = True
            planning = planning[spent & (stage[planning] < last)]
            stage[planning] += 1
            idle[planning], radius[planning] = 0, FIRST_RADIUS
        if not len(active := active[~best.converged[active]]):
            break
        step = np.clip(steps[active], -widest, widest)
        trials = points[active] + step * lengths
        triangle, gap = _reduced(*linearised(trials, active), lengths)
        length, gained = np.linalg.norm(step, axis=1), gap < gaps[active]
        # A lane that only its radius holds back is not idle, however little it gains.
        hindered = gained & (length > 0.9 * radius[active]) & (idle[active] == 0)
        radius[active] = np.where(gained, 3.0, 0.3) * length
        taken = gap < recent[:, active].max(axis=0)
        moved = active[taken]
        points[moved], triangles[moved], gaps[moved] = trials[taken], triangle[taken], gap[taken]
        recent[iteration % MEMORY] = gaps
        idle[active] = np.where(
            hindered | (gap < PROGRESS * best.gaps[active]), 0, idle[active] + 1
        )
        quick = gap < QUICK * recent[:, active].max(axis=0)
        has_time = np.broadcast_to(iteration + 1 < iterations, count)
        closer = gaps < best.gaps
        best.points[closer], best.gaps[closer] = points[closer], gaps[closer]
        best.converged[active] = (gaps[active] <= floor) | (idle[active] >= PATIENCE)
        active = active[~best.converged[active] & (quick | has_time[active])]
        if is_known:
            active = active[~is_known(points[active], active)]
    return best


def _reduced(residuals: Floats, jacobians: Floats, lengths: Floats) -> tuple[Floats, Floats]:
    """The triangular factor of each Jacobian with its residuals as a last column, and the gaps."""
    with np.errstate(all="ignore"):
        gaps = np.linalg.norm(residuals, axis=1)
        stacked = np.concatenate([jacobians * lengths, residuals[..., None]], axis=2)
        stacked[~(np.abs(stacked) < 1e100)] = 0  # its square must not overflow
    return np.asarray(np.linalg.qr(stacked, mode="r")), np.where(gaps < 1e100, gaps, np.inf)


def _step(triangles: Floats, free: Flags, radius: Floats) -> tuple[Floats, Floats]:
    """The least damped step within the radius, and the squared gap that a full one removes."""
    left, values, right = np.linalg.svd(triangles[..., :-1] * free[:, None], full_matrices=False)
    pull = np.einsum("nij,ni->nj", left, triangles[..., -1])
    damping = DAMPINGS[:, None, None] * np.maximum(values[:, :1], 1e-100)
    pull[values < 10 * damping[0]] = 0
    ladder = -pull * values / (values**2 + damping**2)
    sizes = np.linalg.norm(ladder, axis=2)
    rungs = np.maximum((sizes > radius).sum(axis=0) - 1, 0), np.arange(len(pull))
    shortened = ladder[rungs] / np.maximum(sizes[rungs] / radius, 1)[:, None]
    return np.einsum("nj,njk->nk", shortened, right) * free, (pull**2).sum(axis=1)
