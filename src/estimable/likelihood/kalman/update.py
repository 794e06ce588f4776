"""What the observations of one block do to the belief in the state, whatever their values.

Covariances are kept as square roots, so that a vague start costs half as many digits. Nothing is
added to any diagonal: a variance that vanishes gives NaN.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from estimable.arrays import Flags, Floats
from estimable.likelihood.kalman.system import Evaluated, at, joined
from estimable.numerics.square_roots import triangular
from estimable.stopping import checkpoint
from estimable.symbolic.backend import Array
from estimable.symbolic.tangents import Dual, as_dual, directions_of, value_of

# A covariance has settled once a block moves it by this share of the tolerance. The margin is for
# the many blocks in which it would still creep on.
_SETTLED = 1e-3
# What is left of a standard deviation is all rounding error below this share.
_SINGULAR = 1e-12
# A sum of loadings on diffuse values has cancelled if it is below this share of its terms.
_CANCELLED = 1e-9


class Update(NamedTuple):
    """An observation that pins down a diffuse value is a *pivot*. It says nothing else, so it is
    subtracted from the other rows until they are free of that value, and then set aside."""

    spread: Array  # (groups, rows, columns): a root of their covariance, before the observations
    vague: Floats  # (groups, rows, diffuse values): the loadings before the observations
    kept: Flags  # (groups, rows, 1): all but the observations that are missing
    elimination: Array | None  # (groups, rows, rows), in a block with pivots
    pivots: Floats  # (groups, observed): the size of each, else 0
    used: Flags  # (groups, observed, 1): measured, and no pivot
    whitener: Array  # (groups, observed, observed): the inverse of a Cholesky factor
    gain: Array  # (groups, states, observed): the state's covariance with the whitened rows
    root: Array  # of the next state's covariance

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
    slopes, loadings, measured = system.blocks.slope, system.blocks.loading, system.measured
    loadings = _triangle(loadings) if loadings.shape[1] == 1 else loadings
    changes = np.flatnonzero((measured[:, 1:] != measured[:, :-1]).any(axis=(0, 2)))
    constant_from = max(slopes.shape[1] - 1, loadings.shape[1] - 1, *(changes[-1:] + 1))
    _, root, diffuse = system.start
    for block in range(system.block_count):
        checkpoint()
        slope = at(slopes, block)
        spread = joined([slope @ root, at(loadings, block)], axis=-1)
        update, diffuse = _update(spread, _product(slope, diffuse), measured[:, block])
        steady = block >= constant_from and not np.any(update.vague != 0)
        if steady and _has_settled(update, root, _SETTLED * system.tolerance):
            yield from [update] * (system.block_count - block)
            return
        yield update
        root = update.root


def _update(spread: Array, vague: Array, measured: Flags) -> tuple[Update, Array]:
    groups, split = measured.shape
    kept = np.ones((groups, spread.shape[1], 1), dtype=bool)
    kept[:, :split, 0] = measured
    rows, elimination, pivots = spread, None, np.zeros(measured.shape)
    diffuse = _only(kept, vague)
    if np.any(np.abs(value_of(diffuse)[:, :split]) > 0):
        elimination, diffuse, pivots = _eliminate(diffuse, split)
        rows = elimination @ np.where(kept, spread, 0)
    used = (measured & (pivots == 0))[..., None]
    # A row that is not used gives way to one of independent noise.
    if not used.all() or rows.shape[-1] < split:
        kept_rows = joined([used, kept[:, split:]])
        rows = joined([np.where(kept_rows, rows, 0), np.eye(rows.shape[1], split) * ~kept_rows], -1)
    factors = _factors(_triangle(rows), split)
    fields = spread, value_of(vague), kept, elimination, pivots, used, *factors
    return Update(*fields), diffuse[:, split:]


def _triangle(root: Array) -> Array:
    """A lower triangular root of the same covariance. Its derivative, turned by the value's own
    rotation, is no triangle, but gives that of the covariance even where this is singular."""
    if not isinstance(root, Dual):
        return triangular(root.mT).mT
    rotation, upper = np.linalg.qr(root.value.mT)
    return Dual(upper.mT, root.tangent @ rotation)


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


def _factors(root: Array, split: int) -> tuple[Array, Array, Array]:
    """The whitener, the gain and the state's root: the blocks of a triangular root."""
    lower, identity = value_of(root), np.eye(split)
    own, gain, rest = lower[:, :split, :split], lower[:, split:, :split], lower[:, split:, split:]
    left = np.abs(np.diagonal(own, 0, 1, 2)) / np.linalg.norm(own, axis=2)
    valid = (left > _SINGULAR).all(axis=1)[:, None, None]
    # LAPACK swaps no rows of an upper triangle, so the units of the rows do not matter.
    whitener = _only(valid, np.linalg.inv(_only(valid, own, identity).mT).mT, np.nan)
    if isinstance(root, Dual):
        near, far = np.split(whitener @ root.tangent[:, :, :split], [split], axis=-1)
        turn = (identity / 2 - np.tri(split)) * (near + near.mT)
        of_gain, of_rest = np.split(root.tangent[:, :, split:], [split], axis=-1)
        whitener, gain, rest = (
            Dual(whitener, turn @ whitener),
            Dual(gain, of_gain + gain @ (near + turn).mT + rest @ far.mT),
            Dual(rest, of_rest - gain @ far),
        )
    signs = np.sign(np.diagonal(own, 0, 1, 2))[..., None]
    return signs * whitener, gain * signs.mT, rest


def _has_settled(update: Update, before: Array, error: float) -> bool:
    spread = update.spread[:, update.used.shape[1] :]
    sds = np.linalg.norm(value_of(spread), axis=-1, keepdims=True)

    def change(part: Callable[[Array], Array]) -> Array:
        return part(update.root) @ value_of(update.root).mT - part(before) @ value_of(before).mT

    if np.any(np.abs(change(value_of)) > error * sds * sds.mT):
        return False
    if not (directions := directions_of([spread])):
        return True
    half = change(lambda root: as_dual(root, directions).tangent)
    rates = np.where(sds > 0, np.linalg.norm(spread.tangent, axis=-1, keepdims=True) / sds, 0)
    rate = rates.max(axis=(2, 3), keepdims=True, initial=0)
    return not np.any(np.abs(half + half.mT) > error * rate * sds * sds.mT)
