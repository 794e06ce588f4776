"""Many maximisations at once by ranking alone, for a maximum on a kink or at the edge of a cliff.

This is the evolution strategy of Hansen (2016) with its rank-mu update alone, which suffices for a
large population. Its samples are fixed, so that a result can be repeated.
"""

import numpy as np

from estimable.arrays import Floats
from estimable.numerics.newton import Climb, Objective, at_offsets

BROOD = 12  # samples in a generation, for each dimension and one more
LEARNING = 0.7  # the share of the covariance that one generation replaces
GENERATIONS = 30  # at most, for each dimension and one more


def evolve(objective: Objective, start: Floats, basis: Floats, tolerance: float) -> Climb:
    """Converged where a generation's best quarter lies within `tolerance` of the best so far."""
    climb = Climb.at(objective, start, basis)
    size, centre = basis.shape[-1], start.copy()
    count, generator = BROOD * (size + 1), np.random.default_rng(0)
    merit = np.log((count // 4 + 1) / np.arange(1, count // 4 + 1))
    active = np.flatnonzero(np.isfinite(climb.value) & ~climb.converged)
    for _ in range(GENERATIONS * (size + 1)):
        if not len(active):
            break
        half = generator.standard_normal((count // 2, size))
        samples, own = np.vstack([half, -half]), climb.basis[active]
        values = at_offsets(objective, centre[active], active, own, samples)
        values = np.where(np.isfinite(values), values, -np.inf)
        order = np.argsort(-values, axis=1)[:, : len(merit)]
        values, elite = np.take_along_axis(values, order, axis=1), samples[order]
        better = values[:, 0] > climb.value[active]
        climb.point[active[better]] = (centre[active] + (own @ elite[:, 0, :, None])[..., 0])[
            better
        ]
        climb.value[active[better]] = values[better, 0]
        # Where every sample fell off the cliff, the weights are 0 and the basis shrinks.
        weights = merit * np.isfinite(values)
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), merit[-1])
        weighted = (weights[..., None] * elite).mT
        centre[active] += (own @ weighted.sum(axis=2, keepdims=True))[..., 0]
        lost = active[np.isinf(values[:, 0])]
        centre[lost] = climb.point[lost]
        spread = (1 - LEARNING) * np.eye(size) + LEARNING * weighted @ elite
        climb.basis[active] = own @ np.linalg.cholesky(spread)
        level = values[:, -1] > values[:, 0] - tolerance
        # A brood that has settled below the best point tries again from there.
        astray = level & (values[:, 0] < climb.value[active] - tolerance)
        centre[active[astray]] = climb.point[active[astray]]
        climb.converged[active] = level & ~astray
        active = active[~climb.converged[active]]
    return climb
