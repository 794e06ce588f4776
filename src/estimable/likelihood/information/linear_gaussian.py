"""The exact Fisher information of a linear Gaussian model, by a recursion over time.

With standardised errors w, the score of a step is -w'dw plus a constant. Here dw = u - M w, where u
is known a step earlier, so the information is E[u'u] + |M + M'|^2 / 2. The filter's mean and its
derivatives are linear in the earlier errors. Filtering one column for each of those errors, and one
for the mean, gives a square root of that expectation, and QR keeps the columns few.
"""

from functools import lru_cache

import numpy as np

from estimable.arrays import Floats
from estimable.likelihood.data import Data
from estimable.likelihood.kalman.form import generative, linear_form
from estimable.likelihood.kalman.system import Evaluated, System, at, joined
from estimable.likelihood.kalman.update import Update, updates
from estimable.likelihood.kernel import Lanes
from estimable.likelihood.methods import Methods
from estimable.model.simulate import true_values
from estimable.numerics.square_roots import triangular
from estimable.symbolic.backend import Array
from estimable.symbolic.derivative import jacobian
from estimable.symbolic.expression import ZERO, symbol
from estimable.symbolic.tangents import Dual, as_dual, value_of

# Later blocks are taken to repeat the last one if, at its rate of change, they would drift from it
# by less than this share of the information.
_DRIFT = 1e-8
_TOLERANCE = 1e-10
_VALUES_AT_ONCE = 2**22

_system = lru_cache(maxsize=16)(System)


def of_linear_gaussian(methods: Methods, data: Data) -> Floats | None:
    structure, truth = data.structure, true_values(data.structure)
    if not (form := linear_form(generative(methods.step), None)):
        return None
    # The information of a link of the data is that of the data, unless something else moves it.
    levels = [reading.level for reading in form.readings]
    moving = [*map(symbol, structure.parameters), *(carry.symbol for carry in form.known)]
    if any(slope is not ZERO for row in jacobian(levels, moving) for slope in row):
        return None
    system, theta = _system(form), Dual.seeded(np.tile(truth, (structure.series, 1)))
    lanes = Lanes(data, theta, np.arange(structure.series), False, _TOLERANCE)
    groups = system.groups(lanes)
    values = system.width * (data.steps if system.varies else 1) * len(truth) ** 2
    batch = max(1, _VALUES_AT_ONCE // max(values, 1))
    with np.errstate(all="ignore"):
        parts = [
            _roots(
                system(lanes, groups.members[start : start + batch]),
                len(truth),
                system.is_invariant,
            )
            for start in range(0, len(groups.members), batch)
        ]
    roots = np.concatenate(parts).reshape(-1, len(truth), len(truth))[groups.place]
    return roots if np.isfinite(roots).all() else None


def _roots(system: Evaluated, directions: int, invariant: bool) -> Floats:
    """One square root for each group and member."""
    mean, size = system.start.mean, system.start.mean.shape[1]
    spread = np.zeros((len(mean), size, 0))
    length, observed = system.blocks.length, system.measured.shape[-1]
    last_rows = observed // length * (system.steps - (system.block_count - 1) * length)
    root, before, calm = np.zeros((1, 1, directions, directions)), None, 0
    for block, update in enumerate(updates(system)):
        of_mean, mean = update.apply(_as_predicted(system.rows(block, mean), observed))
        earlier = _as_predicted(at(system.blocks.slope, block) @ spread, observed)
        of_spread, spread = update.apply(joined([earlier, _new_errors(update, size)], axis=-1))
        spread = _compressed(spread)
        slopes = as_dual(of_mean, directions).tangent, as_dual(of_spread, directions).tangent
        left = system.block_count - block - 1
        own = _block_root(*slopes, observed if left else last_rows)
        root = triangular(joined([root, own]))
        if invariant and left:
            calm = (
                calm + length
                if before and before[0] is update and _repeats(before[1], own, root, left)
                else 0
            )
            before = update, own
            if calm > 2 * size:  # nothing is still on its way through the lags
                return triangular(root, np.sqrt(left - 1) * own, _block_root(*slopes, last_rows))
    return root


def _as_predicted(rows: Array, observed: int) -> Array:
    """The rows for data that equal their prediction at the true values."""
    return rows - value_of(rows) * (np.arange(rows.shape[1]) < observed)[:, None]


def _new_errors(update: Update, size: int) -> Floats:
    """Rows whose standardised errors are the columns of the identity."""
    factor = np.linalg.inv(value_of(update.whitener).mT).mT * update.used
    return np.pad(factor, [(0, 0), (0, size), (0, 0)])


def _compressed(spread: Array) -> Array:
    """Fewer columns with the same products, between the values and all their derivatives."""
    parts = (
        np.concatenate([spread.value[None], spread.tangent])
        if isinstance(spread, Dual)
        else spread[None]
    )
    count, groups, size, columns = parts.shape
    if columns <= 2 * count * size:
        return spread
    fewer = triangular(parts.transpose(1, 3, 0, 2).reshape(groups, columns, count * size))
    parts = fewer.reshape(groups, count * size, count, size).transpose(2, 0, 3, 1)
    return Dual(parts[0], parts[1:]) if isinstance(spread, Dual) else parts[0]


def _block_root(of_mean: Floats, of_spread: Floats, rows: int) -> Floats:
    """From the derivatives of the errors, each (directions, groups, observed, columns)."""
    directions, groups, observed, _ = of_spread.shape
    old, new = np.split(of_spread[:, :, :rows], [-observed], axis=-1)
    new = new[..., :rows]
    spread = np.concatenate([old, (new + new.mT) / np.sqrt(2)], axis=-1)
    shared = triangular(np.moveaxis(spread.reshape(directions, groups, 1, -1), 0, -1))
    return joined([shared, of_mean[:, :, :rows].transpose(1, 3, 2, 0)])


def _repeats(before: Floats, now: Floats, so_far: Floats, left: int) -> bool:
    sizes = np.sqrt((so_far**2).sum(axis=-2) + left * (now**2).sum(axis=-2))
    drift = np.abs(now.mT @ now - before.mT @ before) * left**2 / 2
    return bool(np.all(drift <= _DRIFT * sizes[..., None] * sizes[..., None, :]))
