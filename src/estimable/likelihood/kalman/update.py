"""What the observations of one block do to the belief in the state, whatever their values.

Nothing is added to any diagonal: a variance that vanishes gives NaN.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from estimable.arrays import Flags, Floats
from estimable.likelihood.kalman.form import SINGULAR
from estimable.likelihood.kalman.system import Evaluated, at
from estimable.stopping import checkpoint
from estimable.symbolic.backend import Array
from estimable.symbolic.tangents import Dual, value_of

# A covariance has settled once a block moves it by this share of the tolerance. The margin is for
# the many blocks in which it would still creep on.
_SETTLED = 1e-3
# A sum of loadings on diffuse values has cancelled if it is below this share of its terms.
_CANCELLED = 1e-9


class Update(NamedTuple):
    """An observation that pins down a diffuse value is a *pivot*. It says nothing else, so it is
    subtracted from the other rows until they are free of that value, and then set aside."""

    prior: Array  # (groups, rows, rows): the covariance before the observations
    vague: Floats  # (groups, rows, diffuse values): the loadings before the observations
    kept: Flags  # (groups, rows, 1): all but the observations that are missing
    elimination: Array | None  # (groups, rows, rows), in a block with pivots
    pivots: Floats  # (groups, observed): the size of each, else 0
    used: Flags  # (groups, observed, 1): measured, and no pivot
    whitener: Array  # (groups, observed, observed): the inverse of a Cholesky factor
    gain: Array  # (groups, states, observed): the state's covariance with the whitened rows
    covariance: Array  # of the next state

    def apply(self, rows: Array) -> tuple[Array, Array]:
        """From the rows' means: the standardised errors of prediction, and the next state."""
        if self.elimination is not None:
            rows = self.elimination @ np.where(self.kept, rows, 0)
        split = self.used.shape[1]
        errors = self.whiten(rows[:, :split])
        return errors, rows[:, split:] - self.gain @ errors

    def whiten(self, observed: Array) -> Array:
        return self.whitener @ _only(self.used, observed)


def updates(system: Evaluated) -> Iterator[Update]:
    """One for each block. Once the recursion has settled, they are one and the same object."""
    slopes, loadings = system.blocks.slope, system.blocks.loading
    noises, measured = loadings @ loadings.mT, system.measured
    changes = np.flatnonzero((measured[:, 1:] != measured[:, :-1]).any(axis=(0, 2)))
    constant_from = max(slopes.shape[1] - 1, noises.shape[1] - 1, *(changes[-1:] + 1))
    _, covariance, diffuse = system.start
    for block in range(system.count):
        checkpoint()
        slope = at(slopes, block)
        prior = slope @ covariance @ slope.mT + at(noises, block)
        update, diffuse = _update(prior, _product(slope, diffuse), measured[:, block])
        steady = block >= constant_from and not np.any(update.vague != 0)
        if steady and _has_settled(update, covariance, _SETTLED * system.tolerance):
            yield from [update] * (system.count - block)
            return
        yield update
        covariance = update.covariance


def _update(prior: Array, vague: Array, measured: Flags) -> tuple[Update, Array]:
    groups, split = measured.shape
    kept = np.ones((groups, prior.shape[-1], 1), dtype=bool)
    kept[:, :split, 0] = measured
    joint, elimination, pivots = prior, None, np.zeros(measured.shape)
    diffuse = _only(kept, vague)
    if np.any(np.abs(value_of(diffuse)[:, :split]) > 0):
        elimination, diffuse, pivots = _eliminate(diffuse, split)
        joint = elimination @ np.where(kept & kept.mT, prior, 0) @ elimination.mT
    used = (measured & (pivots == 0))[..., None]
    whitener = _whitener(_only(used & used.mT, joint[:, :split, :split], np.eye(split)))
    gain = _only(used.mT, joint[:, split:, :split]) @ whitener.mT
    left = joint[:, split:, split:] - gain @ gain.mT
    fields = prior, value_of(vague), kept, elimination, pivots, used, whitener, gain
    return Update(*fields, (left + left.mT) / 2), diffuse[:, split:]


def _only(wanted: Flags, values: Array, otherwise: Array = 0.0) -> Array:
    """Not a product, since an equation may give NaN at a step where it is not measured."""
    return values if wanted.all() else np.where(wanted, values, otherwise)


def _product(left: Array, right: Array) -> Array:
    """With exact zeros where the terms cancel."""
    if not right.shape[-1]:
        return np.zeros((*left.shape[:-1], 0))
    product = left @ right
    rounding = _CANCELLED * np.abs(value_of(left)) @ np.abs(value_of(right))
    return product - np.where(np.abs(value_of(product)) < rounding, value_of(product), 0)


def _eliminate(diffuse: Array, split: int) -> tuple[Array, Array, Floats]:
    """Gauss's elimination, by each observed row in turn that still loads on a diffuse value."""
    groups, rows, count = diffuse.shape
    elimination, pivots, every = np.eye(rows), np.zeros((groups, split)), np.arange(groups)
    for _ in range(count):
        sizes = np.nan_to_num(np.abs(value_of(diffuse)[:, :split]))
        if not sizes.any():
            break
        row = sizes.any(axis=2).argmax(axis=1)
        column = sizes[every, row].argmax(axis=1)
        size = sizes[every, row, column]
        pivots[every, row] += size
        multiples = diffuse[every, :, column] / diffuse[every, row, column][:, None]
        multiples = np.where(size[:, None] > 0, multiples, 0)
        operation = np.eye(rows) - multiples[..., None] * np.eye(rows)[row, None]
        elimination, diffuse = operation @ elimination, _product(operation, diffuse)
    return elimination, diffuse, pivots


def _whitener(covariance: Array) -> Array:
    matrix = value_of(covariance)
    identity = np.eye(matrix.shape[-1])
    valid = np.isfinite(matrix).all(axis=(1, 2), keepdims=True)
    factor = _cholesky(_only(valid, matrix, identity))
    left = np.diagonal(factor, 0, 1, 2) ** 2 / np.diagonal(matrix, 0, 1, 2)
    valid &= (left > SINGULAR).all(axis=1)[:, None, None]
    # LAPACK swaps no rows of an upper triangle, so the units of the rows do not matter.
    whitener = _only(valid, np.linalg.inv(_only(valid, factor, identity).mT).mT, np.nan)
    if not isinstance(covariance, Dual):
        return whitener
    lower_half = identity / 2 - np.tri(len(identity))
    return Dual(whitener, lower_half * (whitener @ covariance.tangent @ whitener.mT) @ whitener)


def _cholesky(matrices: Floats) -> Floats:
    """Zero for each matrix that is not positive definite, where NumPy would give up on all."""
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        if len(matrices) == 1:
            return np.zeros_like(matrices)
        return np.concatenate([_cholesky(half) for half in np.array_split(matrices, 2)])


def _has_settled(update: Update, before: Array, error: float) -> bool:
    split = update.used.shape[1]
    prior, change = update.prior[:, split:, split:], update.covariance - before
    sds = np.sqrt(np.abs(np.diagonal(value_of(prior), 0, 1, 2)))
    unit = sds[:, :, None] * sds[:, None]
    if np.any(np.abs(value_of(change)) > error * unit):
        return False
    if not (isinstance(change, Dual) and isinstance(prior, Dual)):
        return not isinstance(change, Dual)
    rates = np.where(unit > 0, np.abs(prior.tangent) / unit, 0).max((2, 3), None, True, 0)
    return not np.any(np.abs(change.tangent) > error * rates * unit)
