"""Weighted particles, shaped (values, rows, particles): how they are spread, renewed and moved."""

import numpy as np
from scipy.special import logsumexp, ndtri

from estimable.arrays import Floats

_NEAREST = 0.02  # the share of particles that carries on if none could have given the data
_WIDER = 1.5  # a proposal's variance against its target's, so that it covers the tails


def lattice(dimension: int, count: int, random: np.random.Generator) -> Floats:
    """Normal scores from a shifted Kronecker lattice along the particles' order."""
    turns = _irrationals(dimension)[:, None, None] * np.arange(count)
    return ndtri((turns + random.random((dimension, 1, 1))) % 1)


def _irrationals(count: int) -> Floats:
    """Powers of the root of x^(count + 1) = x + 1, whose multiples fill a cube most evenly."""
    root = 2.0
    for _ in range(64):  # each round gains at least a binary digit
        root = (1 + root) ** (1 / (count + 1))
    return root ** -np.arange(1.0, count + 1)


def resampled(values: Floats, weights: Floats, count: int, random: np.random.Generator) -> Floats:
    """Equally likely particles, in order along one direction through all the values."""
    values = np.broadcast_to(values, (len(values), *weights.shape))
    finite = np.where(np.isfinite(values), values, 0)
    spread = finite.std(axis=2, keepdims=True)
    along = np.tensordot(_irrationals(len(values)), finite / np.where(spread > 0, spread, 1), 1)
    order = np.argsort(along, axis=1)
    sums = np.cumsum(np.take_along_axis(weights, order, axis=1), axis=1)
    taken = np.floor(count * (sums / sums[:, -1:]) + random.random()).astype(np.intp)
    chosen = np.repeat(order.ravel(), np.diff(taken, prepend=0).ravel()).reshape(1, -1, count)
    return np.take_along_axis(values, chosen, axis=2)


def weighed(logs: Floats, log_density: Floats, misses: Floats) -> Floats:
    """The new log weights. Where all would vanish, they go to the nearest predictions."""
    new = np.nan_to_num(logs + log_density, nan=-np.inf, posinf=-np.inf, neginf=-np.inf)
    if (lost := np.isinf(new).all(axis=1)).any():
        distance = np.nan_to_num(np.abs(misses[:, lost]).sum(axis=0), nan=np.inf)
        near = np.quantile(distance, _NEAREST, axis=1, method="lower", keepdims=True)
        new[lost] = np.where(distance <= near, 0, -np.inf)
    return new


def gathered(scores: Floats, logs: Floats, fresh: Floats) -> tuple[Floats, Floats]:
    """`fresh` normal scores, moved to where each set of log weights puts `scores`, and the log
    weights that make them standard normal again. A share of them stays where it is.

    The largest weights are cut to one size, so that a few particles cannot make a fit collapse
    (Koblents and Míguez, 2015).
    """
    size, rows, count = len(scores), *logs.shape[1:]
    enough = min(max(int(np.sqrt(count)), 4 * size), count)
    cut = np.sort(logs, axis=2)[..., -enough, None]
    weights = np.exp(np.nan_to_num(np.minimum(logs - cut, 0)))[:, :, None]
    weights /= weights.sum(axis=3, keepdims=True)
    points = scores.swapaxes(0, 1)
    centres = (weights * points).sum(axis=3, keepdims=True)
    deviations = np.sqrt(_WIDER * weights) * (points - centres)
    roots = np.linalg.qr(deviations.mT, mode="r").mT
    centres = np.concatenate([np.zeros((1, rows, size, 1)), centres])
    roots = np.concatenate([np.broadcast_to(np.eye(size), (1, rows, size, size)), roots])
    # Runs of a lattice are evenly spread too.
    part = np.arange(count) * len(roots) // count
    moved = (centres + roots @ fresh.swapaxes(0, 1))[part, :, :, np.arange(count)].transpose(
        1, 2, 0
    )
    densities = -0.5 * (np.linalg.solve(roots, moved - centres) ** 2).sum(axis=2)
    densities -= np.linalg.slogdet(roots)[1][..., None]
    return moved.swapaxes(0, 1), densities[0] - logsumexp(densities, axis=0)
