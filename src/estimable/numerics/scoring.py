"""Many maximisations at once from exact first derivatives, where a Hessian is dear or misleading.

Far from a maximum the curvature is the outer product of the scores (Berndt, Hall, Hall and Hausman,
1974), which is never indefinite. Near one it is learnt by BFGS, as in Fletcher and Xu (1987). Each
round tries steps of several dampings and lengths side by side, since a call costs more than a lane.
"""

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.numerics.newton import Climb, Objective, at_offsets
from estimable.symbolic.tangents import Dual, as_dual

DAMPINGS = np.array([1 / 30, 1, 30])  # times the last that won, as in Levenberg and Marquardt
LENGTHS = np.array([0.3, 2.5])  # times the last that won; each step's own length is tried too
FAR = 1.0  # after a greater gain, what BFGS has learnt is out of date
CONDITION = 1e14  # the most by which the widths of a basis may differ
PATIENCE = 3  # rounds without a gain
HOPELESS = 20  # a rival is dropped if so many more of its last gains would leave it behind


def ascend(
    objective: Objective,
    start: Floats,
    basis: Floats,
    tolerance: float,
    iterations: int,
    parts: Objective | None = None,
    longest: Floats | float = np.inf,
    rivals: bool = False,
) -> Climb:
    """Damping and lengths are measured in `basis`. Both objectives must take dual numbers.

    Args:
        parts: Gives independent terms that add up to the objective. Without them the basis must
            be a fair guess of the curvature.
        longest: The most that one step may move each coordinate.
        rivals: Whether these are starts of one problem, of which only the best matter.
    """
    climb = Climb.at(objective, start, basis)
    metric, (count, _, size) = climb.basis.copy(), climb.basis.shape
    root = np.tile(np.eye(size), (count, 1, 1))  # of the inverse curvature, in the metric
    gradient, moved = np.zeros((2, count, size))
    damping, length, gain = np.full(count, 1e-3), np.ones(count), np.full(count, np.inf)
    idle = np.zeros(count, dtype=int)
    active = np.flatnonzero(np.isfinite(climb.value) & ~climb.converged)
    with np.errstate(all="ignore"):
        for _ in range(iterations):
            if not len(active):
                break
            scores = scores_along(parts or objective, climb.point[active], active, metric[active])
            slope = scores.sum(axis=1)
            root[active] = _learnt(root[active], moved[active], gradient[active] - slope)
            if scores.shape[1] >= 2 * size and (far := gain[active] > FAR).any():
                root[active[far]] = _from_scores(scores[far])
            gradient[active] = slope
            steps, dampings = _trials(root[active], slope, damping[active], length[active])
            moves = metric[active] @ steps
            shares = np.minimum(1, 1 / (np.abs(moves).mT / longest).max(axis=2))[:, None]
            steps, moves = (np.nan_to_num(each * shares) for each in (steps, moves))
            values = at_offsets(
                objective, climb.point[active], active, moves, np.eye(moves.shape[2])
            )
            values = np.where(np.isfinite(values), values, -np.inf)
            rows, best = np.arange(len(active)), values.argmax(axis=1)
            gain[active] = np.maximum(values[rows, best] - climb.value[active], 0)
            won = gain[active] > 0
            moved[active] = steps[rows, :, best] * won[:, None]
            climb.point[active] += moves[rows, :, best] * won[:, None]
            climb.value[active[won]] = values[rows, best][won]
            damping[active] = np.where(won, dampings[rows, best], damping[active])
            shorter = np.linalg.norm(steps, axis=1).min(axis=1) / 10
            length[active] = np.where(won, np.linalg.norm(moved[active], axis=1), shorter)
            idle[active] = np.where(gain[active] > tolerance, 0, idle[active] + 1)
            promised = (np.einsum("nij,ni->nj", root[active], slope) ** 2).sum(axis=1) / 2
            climb.converged[active] = (idle[active] > 0) & (promised < 3 * tolerance)
            climb.stalled[active] = ~climb.converged[active] & (idle[active] >= PATIENCE)
            settled = climb.converged | climb.stalled
            going = ~settled[active]
            if rivals and settled.any():
                hope = climb.value[active] + HOPELESS * np.maximum(gain[active], FAR / HOPELESS)
                going &= hope > climb.value[settled].max()
            active = active[going]
    climb.basis = metric @ root
    return climb


def scores_along(function: Objective, points: Floats, which: Indices, basis: Floats) -> Floats:
    """(n, parts, columns): exact slopes along the columns of each basis; 0 where there is none."""
    size = basis.shape[-1]
    directions = np.moveaxis(np.broadcast_to(basis, (*points.shape, size)), -1, 0)
    result = as_dual(function(Dual(points, directions), which), size)  # type: ignore[arg-type]
    slopes = np.moveaxis(result.tangent, 0, -1).reshape(len(points), -1, size)
    return np.nan_to_num(slopes, posinf=0, neginf=0)


def _from_scores(scores: Floats) -> Floats:
    _, strengths, axes = np.linalg.svd(scores, full_matrices=False)
    return axes.mT / np.maximum(strengths, strengths[:, :1] / CONDITION + 1e-100)[:, None]


def _learnt(root: Floats, step: Floats, change: Floats) -> Floats:
    """The BFGS update of a square root, wherever the slope fell along the step."""
    own = (np.linalg.pinv(root, 1 / CONDITION) @ step[..., None])[..., 0]
    bend = (step * change).sum(axis=1, keepdims=True)
    turn = own / np.linalg.norm(own, axis=1, keepdims=True) / np.sqrt(bend)
    new = root + step[..., None] * (turn[:, None] - (change / bend)[:, None] @ root)
    return np.where(np.isfinite(new).all(axis=(1, 2), keepdims=True), new, root)


def _trials(root: Floats, slope: Floats, damping: Floats, length: Floats) -> tuple[Floats, Floats]:
    """Steps (n, size, trials), and the damping of each as a share of the greatest curvature."""
    axes, widths, _ = np.linalg.svd(root)
    curvatures = np.maximum(widths, widths[:, :1] / CONDITION)[..., None] ** -2.0
    dampings = np.clip(damping[:, None] * DAMPINGS, CONDITION**-2, 1)
    added = np.column_stack([0 * damping, dampings])[:, None] * curvatures[:, -1:]
    own = axes @ ((axes.mT @ slope[..., None]) / (curvatures + added))
    units = (own / np.linalg.norm(own, axis=1, keepdims=True))[..., 1:]
    stretched = [units * (factor * length)[:, None, None] for factor in LENGTHS]
    steps = np.concatenate([own, *stretched], axis=2)
    return np.nan_to_num(steps), np.hstack([dampings[:, :1], *[dampings] * (1 + len(LENGTHS))])
