"""Newton's method for many small maximisations at once, from function values alone.

Each problem keeps a basis in which its own Hessian is near the identity. Differences are taken in
that basis, so no choice of units, offset or collinearity affects their accuracy.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from estimable.arrays import Flags, Floats, Indices
from estimable.numerics.eigen import eigen

# Points (n, p) and the problem each belongs to (n,) give values (n,); NaN where undefined.
Objective = Callable[[Floats, Indices], Floats]

FLATTEST = 0.04  # a basis grows at most fivefold an iteration
BACKTRACKS = np.array([0.4, 0.12, 0.03, 4e-3])


@dataclass
class Climb:
    point: Floats  # (n, p)
    value: Floats
    basis: Floats  # (n, p, p): basis @ basis.T is the inverse of minus the Hessian
    growth: Floats  # the log of the factor by which the basis's volume has grown
    converged: Flags
    stalled: Flags  # no step gained anything, yet it is not a clear maximum

    @classmethod
    def at(cls, objective: Objective, start: Floats, basis: Floats) -> Climb:
        """Before the first step. A basis with fewer columns than rows keeps a climb in its span."""
        count, size = len(start), basis.shape[-1]
        return cls(
            start.copy(),
            objective(start, np.arange(count)),
            np.array(np.broadcast_to(basis, (*start.shape, size))),
            np.zeros(count),
            np.full(count, size == 0),
            np.zeros(count, dtype=bool),
        )

    def update(self, rows: Indices, other: Climb) -> None:
        for name, array in vars(self).items():
            array[rows] = getattr(other, name)


def maximise(
    objective: Objective,
    start: Floats,
    basis: Floats,
    step: float,
    tolerance: float = 1e-6,
    iterations: int = 60,
    collapse: float = 1e9,
) -> Climb:
    """`step` is the difference step in standard deviations; `tolerance` bounds the squared
    Newton step in the same units. A peak that narrows by the factor `collapse` is taken for a
    pole, as when a variance goes to zero."""
    climb, count, size = Climb.at(objective, start, basis), len(start), basis.shape[-1]
    radius, idle = np.full(count, 4.0 + np.sqrt(size)), np.zeros(count, dtype=int)
    active = np.flatnonzero(np.isfinite(climb.value) & ~climb.converged)
    with np.errstate(all="ignore"):
        for _ in range(iterations):
            if not len(active):
                break
            before = climb.value[active]
            move, curved = _propose(objective, climb, active, step)
            length = np.linalg.norm(move, axis=1)
            done = curved & (length**2 < tolerance)
            move *= np.minimum(1, radius[active] / np.maximum(length, 1e-300))[:, None]
            share = _advance(objective, climb, active, move, done)
            radius[active] *= np.where(share == 1, 1 + (length > radius[active]), 0.5)
            radius[active] = np.maximum(radius[active], 1.0)
            gained = climb.value[active] - before > 0.1 * tolerance
            idle[active] = np.where(gained, 0, idle[active] + 1)
            # Noise in the values can keep the step from ever falling below the tolerance.
            done |= curved & ~gained & (length < 0.05) & (idle[active] > 1)
            climb.converged[active] = done
            climb.stalled[active] = ~done & (idle[active] >= 4)
            collapsed = climb.growth[active] < -np.log(collapse)
            active = active[~done & ~collapsed & (idle[active] < 4)]
    return climb


def at_offsets(
    objective: Objective, points: Floats, which: Indices, basis: Floats, offsets: Floats
) -> Floats:
    """Values (n, m) at `points + basis @ offset` for each of m offsets."""
    values, size = np.empty((len(points), len(offsets))), points.shape[1]
    batch = max(1, 2**19 // (offsets.shape[0] * size + 1))  # bounds the memory for many parameters
    for start in range(0, len(points), batch):
        part = slice(start, start + batch)
        # One large product, which leaves each parameter's values side by side in memory.
        rows = basis[part].swapaxes(0, 1)
        shifted = rows.reshape(size * rows.shape[1], offsets.shape[1]) @ offsets.T
        shifted += points[part].T.reshape(-1, 1)
        found = objective(shifted.reshape(size, -1).T, np.repeat(which[part], len(offsets)))
        values[part] = found.reshape(-1, len(offsets))
    return values


def falls_around(objective: Objective, climb: Climb, rows: Indices, distance: float) -> Floats:
    """How far the objective falls both ways along each column of these rows' bases."""
    axes = distance * np.eye(climb.basis.shape[-1])
    if not len(axes):
        return np.empty((len(rows), 0))
    around = at_offsets(
        objective, climb.point[rows], rows, climb.basis[rows], np.vstack([axes, -axes])
    )
    return climb.value[rows, None] - around


def differences(
    objective: Objective, points: Floats, which: Indices, values: Floats, basis: Floats, step: float
) -> tuple[Floats, Floats]:
    """The gradient and minus the Hessian, along the columns of each basis."""
    size = basis.shape[-1]
    offsets, rows, columns = _stencil(size)
    rises = at_offsets(objective, points, which, basis, step * offsets) - values[:, None]
    ahead, behind, both = rises[:, :size], rises[:, size : 2 * size], rises[:, 2 * size :]
    bend = np.empty((len(points), size, size))
    bend[:, range(size), range(size)] = -ahead - behind
    bend[:, rows, columns] = bend[:, columns, rows] = ahead[:, rows] + ahead[:, columns] - both
    return (ahead - behind) / (2 * step), bend / step**2


@cache
def _stencil(size: int) -> tuple[Floats, Indices, Indices]:
    """Each axis both ways, then each pair of axes; and those pairs."""
    axes = np.eye(size)
    rows, columns = np.triu_indices(size, 1)
    return np.vstack([axes, -axes, axes[rows] + axes[columns]]), rows, columns


def _propose(
    objective: Objective, climb: Climb, active: Indices, step: float
) -> tuple[Floats, Flags]:
    """Renew the bases. Gives each Newton step in its new basis, and whether it is to a maximum."""
    basis = climb.basis[active]
    here = climb.point[active], active, climb.value[active]
    gradient, bend = differences(objective, *here, basis, step)
    # Where the stencil leaves the domain, stand still and shrink it.
    broken = ~np.isfinite(bend).all(axis=(1, 2))
    gradient[broken], bend[broken] = 0, 400 * np.eye(basis.shape[-1])
    curvatures, axes = eigen(bend)
    widths = np.clip(np.abs(curvatures), FLATTEST, 1e8) ** -0.5
    climb.basis[active] = basis @ (axes * widths[:, None])
    climb.growth[active] += np.log(widths).sum(axis=1)
    move = np.einsum("nij,ni->nj", axes, gradient) * widths
    # At a saddle the gradient shows no way out, but the curvature does.
    move = np.where(curvatures < -FLATTEST, np.copysign(np.maximum(np.abs(move), 0.3), move), move)
    return move, ~broken & (curvatures[:, 0] > FLATTEST) & (curvatures[:, -1] < 1e3)


def _advance(
    objective: Objective, climb: Climb, active: Indices, move: Floats, done: Flags
) -> Floats:
    """Take each step, or the best of some shorter ones. Gives the share taken."""
    points, direction = climb.point[active], np.einsum("nij,nj->ni", climb.basis[active], move)
    values = objective(points + direction, active)
    share = np.ones(len(active))
    worse = ~(np.isfinite(values) & (done | (values > climb.value[active])))
    if worse.any():
        shorter = at_offsets(
            objective, points[worse], active[worse], direction[worse, :, None], BACKTRACKS[:, None]
        )
        shorter = np.column_stack([climb.value[active[worse]], shorter])
        best = np.where(np.isfinite(shorter), shorter, -np.inf).argmax(axis=1)
        share[worse] = np.append(0, BACKTRACKS)[best]
        values[worse] = shorter[np.arange(len(best)), best]
    climb.point[active] = points + share[:, None] * direction
    climb.value[active] = values
    return share
