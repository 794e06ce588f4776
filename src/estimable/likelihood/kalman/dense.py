"""The Kalman filter and smoother in matrix operations, which NumPy runs with nothing to compile.

Lanes with equal parameters and gaps share one covariance recursion, which stops once it settles.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np

from estimable.arrays import Floats
from estimable.likelihood.density import LOG_2PI
from estimable.likelihood.kalman.form import Linear
from estimable.likelihood.kalman.system import Belief, Evaluated, System, Table, at, joined
from estimable.likelihood.kalman.update import Update, updates
from estimable.likelihood.kernel import Lanes
from estimable.model.structure import STEP
from estimable.symbolic.backend import Array
from estimable.symbolic.expression import total, where
from estimable.symbolic.tangents import directions_of, value_of

_VALUES_AT_ONCE = 2**21  # in the matrices of the groups that are filtered together
# A combination of diffuse values is unseen if the data load on it this little, against the others.
_UNSEEN = 1e-9


class Dense:
    def __init__(self, form: Linear) -> None:
        self.form, self.system = form, System(form)
        scale = total(where(reading.mask, reading.log_slope, 0) for reading in form.readings)
        self._scales = {False: Table([[form.apart + scale]], form.known)}
        if form.joint:
            self._scales[True] = Table(
                [[form.apart + form.joint[0] + (STEP < 2) * form.joint[1]]], form.known
            )

    def terms(self, lanes: Lanes) -> Array:
        run = partial(self._terms, joint=lanes.joint)
        terms = _by_groups(self.system, lanes, run, self.system.varies)
        return terms + self._scales[lanes.joint](lanes)[..., 0, 0].T

    def smooth(self, lanes: Lanes) -> Sequence[Array]:
        count = len(self.form.readings)
        both = _by_groups(self._with_states, lanes, _smoothed, True)
        means, variances = np.moveaxis(both, 0, 2)[:, count:]
        return [*means, *variances, *means]

    def predict(self, lanes: Lanes) -> Floats:
        """The mean and variance of each line less its data, given the earlier steps, shaped
        (2, observed, steps, lanes). The variance is infinite where a diffuse value enters."""
        both = _by_groups(
            self.system, lanes, _predicted, self.system.varies, bool(self.form.diffuse)
        )
        return np.moveaxis(both, 0, 2)

    def vagueness(self, lanes: Lanes) -> float:
        """How many times the start's variance in an observation exceeds that of the noise."""
        with np.errstate(all="ignore"):
            start, blocks, _, measured, *_ = self.system(lanes, np.zeros((1, 1), dtype=np.intp))
            parts = blocks.slope @ start.root[:, None], blocks.loading
            inherited, own = ((x[:, :, : measured.shape[-1]] ** 2).sum(axis=-1) for x in parts)
            return float(np.where(own > 0, inherited / own, 0).max())

    @cached_property
    def _with_states(self) -> System:
        return System(self.form, [state.working for state in self.form.states])

    def _terms(self, system: Evaluated, joint: bool) -> Array:
        mean, terms, last, scale = system.start.mean, [], None, 0.0

        def by_step(rows: Array) -> Array:
            return rows.reshape(*rows.shape[:2], system.blocks.length, -1, rows.shape[-1]).sum(-2)

        for block, update in enumerate(updates(system)):
            if update is last:
                errors = _steady_errors(system, block, update, mean)
                terms.append(scale - 0.5 * by_step(errors * errors))
                break
            errors, mean = update.apply(system.rows(block, mean))
            if not joint:
                logs = np.log(np.diagonal(update.whitener, 0, 1, 2))
                if update.elimination is not None and self.form.has_fixed_pivots:
                    logs = logs - np.log(np.where(update.pivots > 0, update.pivots, 1))
                scale = by_step((logs - LOG_2PI / 2 * system.measured[:, block])[:, None, :, None])
            terms.append(scale - 0.5 * by_step((errors * errors)[:, None]))
            last = update
        return system.by_step(joined(terms, axis=-3))[:, :, 0]


def _by_groups(
    system: System,
    lanes: Lanes,
    run: Callable[[Evaluated], Array],
    stores_steps: bool,
    stepwise: bool = False,
) -> Array:
    """`run` gives (groups, steps, ..., members), and this gives (steps, ..., lanes)."""
    groups = system.groups(lanes)
    each = system.width * (lanes.data.steps if stores_steps else 16)
    batch = max(1, _VALUES_AT_ONCE // (each * (1 + directions_of([lanes.theta]))))
    with np.errstate(all="ignore"):
        parts = [
            run(system(lanes, groups.members[start : start + batch], stepwise))
            for start in range(0, len(groups.members), batch)
        ]
    whole = np.moveaxis(np.concatenate(parts), 0, -2)
    return whole.reshape(*whole.shape[:-2], -1)[..., groups.place]


def _steady_errors(system: Evaluated, first: int, update: Update, mean: Array) -> Array:
    """With a constant gain, the blocks that are left stand side by side as further columns."""
    count, split = system.block_count - first, update.used.shape[1]
    members = max(mean.shape[-1], system.surplus.shape[-1], system.blocks.offset.shape[-1])

    def abreast(rows: Array) -> Array:
        rows = rows[:, first:] if rows.shape[1] > 1 else rows
        rows = np.broadcast_to(rows, (len(mean), count, rows.shape[2], members)).swapaxes(1, 2)
        return rows.reshape(*rows.shape[:2], count * members)

    offset = system.blocks.offset
    errors = update.whiten(abreast(system.surplus + offset[:, :, :split]))
    reading, passing = update.apply(at(system.blocks.slope, first))
    pushes = abreast(offset[:, :, split:]) - update.gain @ errors
    means = joined([np.broadcast_to(mean, (*mean.shape[:2], members)), pushes[..., :-members]], -1)
    reach = members
    while reach < count * members:  # each round doubles how far back a mean's sum reaches
        later = means[..., reach:] + passing @ means[..., :-reach]
        means, passing, reach = (
            joined([means[..., :reach], later], -1),
            passing @ passing,
            2 * reach,
        )
    errors = errors + reading @ means
    return errors.reshape(len(mean), split, count, members).swapaxes(1, 2)


def _predicted(system: Evaluated) -> Floats:
    mean, split, moments = system.start.mean, system.measured.shape[-1], []
    step = np.arange(split) * system.blocks.length // split
    for block, update in enumerate(updates(system)):
        rows = system.rows(block, mean)
        errors, mean = update.apply(rows)
        own, white = update.spread[:, :split], update.apply(update.spread)[0]
        earlier = np.where(step[:, None] < step, white @ own.mT, 0)
        variance = ((own - earlier.mT @ white) ** 2).sum(axis=2)
        variance = np.where(update.vague[:, :split].any(axis=2), np.inf, variance)
        moments.append(
            np.broadcast_arrays(rows[:, :split] - earlier.mT @ errors, variance[..., None])
        )
    return np.stack([system.by_step(x) for x in np.moveaxis(np.array(moments), 0, 2)], axis=2)


def _smoothed(system: Evaluated) -> Array:
    """The mean and variance of every row given all data, (groups, steps, 2, rows, members).

    Diffuse values are filtered as further members with no data, and estimated by least squares
    at the end (de Jong, 1991).
    """
    mean, root, diffuse = system.start
    count, shape = diffuse.shape[-1], system.measured.shape[1:]
    step = np.arange(np.prod(shape)).reshape(shape) * system.blocks.length // shape[1]
    system = system._replace(measured=system.measured & (step < system.steps))  # not the padding
    if count:
        proper = Belief(mean, joined([root, diffuse * _modest_sds(system)], -1), diffuse[..., :0])
        system = system._replace(start=proper)
    errors, means, variances = _smoothed_columns(system, diffuse)
    if count:
        means, variances = _with_diffuse(errors, means, variances, count)
    return np.stack(np.broadcast_arrays(*map(system.by_step, (means, variances))), axis=2)


def _smoothed_columns(system: Evaluated, more: Array) -> tuple[Array, Array, Array]:
    """Carries back the slope and curvature of the later data's log density in the filtered mean
    (Bryson and Frazier's form), which inverts no covariance of the state."""
    mean, split, history = system.start.mean, system.measured.shape[-1], []
    for block, update in enumerate(updates(system)):
        own = system.rows(block, mean)
        rows = joined([own, at(system.blocks.slope, block) @ more], axis=-1)
        error, after = update.apply(rows)
        mean, more = after[..., : own.shape[-1]], after[..., own.shape[-1] :]
        white, state = update.apply(update.spread)
        with_errors = white @ update.spread[:, :split].mT
        rest = update.spread[:, :split] - with_errors.mT @ white
        variance, cross = (rest**2).sum(axis=2), state @ rest.mT
        reading, passing = update.apply(at(system.blocks.slope, block))
        filtered = rows[:, :split] - with_errors.mT @ error
        history.append((error, filtered, variance, cross, reading, passing))
    pull, curvature = np.zeros_like(after), np.zeros_like(passing)
    results = []
    for error, filtered, variance, cross, reading, passing in reversed(history):
        variance = variance - (cross * (curvature @ cross)).sum(axis=1)
        results.append((error, filtered + cross.mT @ pull, variance[..., None]))
        pull = passing.mT @ pull - reading.mT @ error
        curvature = reading.mT @ reading + passing.mT @ curvature @ passing
    errors, means, variances = (np.stack(each[::-1], axis=1) for each in zip(*results, strict=True))
    return errors, means, variances


def _modest_sds(system: Evaluated) -> Floats:
    """A diffuse value stays diffuse if it is given a variance too. One that is no larger than the
    noise costs no digits, and lets the filter start on observations that have no noise yet."""
    loadings = value_of(system.blocks.slope @ system.start.diffuse[:, None])
    sds = np.linalg.norm(value_of(system.blocks.loading), axis=-1, keepdims=True)
    ratios = sds / np.abs(loadings)
    least = np.where(ratios > 0, ratios, np.inf).min(axis=(1, 2))[:, None]
    return np.where(np.isfinite(least), least, 1.0)


def _with_diffuse(
    errors: Floats, means: Floats, variances: Floats, count: int
) -> tuple[Floats, Floats]:
    errors = errors.reshape(len(errors), 1, -1, errors.shape[-1])
    loadings, effects = np.nan_to_num(errors[..., -count:]), means[..., -count:]
    sizes = np.linalg.norm(loadings, axis=2, keepdims=True)
    sizes = np.where(sizes > 0, sizes, 1.0)
    left, strengths, right = np.linalg.svd(loadings / sizes, full_matrices=False)
    seen = strengths[:, :, None] > _UNSEEN
    along = (effects / sizes) @ right.mT
    unseen = effects / sizes - (along * seen) @ right
    lost = np.abs(unseen).sum(axis=-1) > np.sqrt(_UNSEEN) * np.abs(effects / sizes).sum(axis=-1)
    root = np.where(seen, along / strengths[:, :, None], 0)
    variances = variances + np.where(lost, np.inf, (root**2).sum(axis=-1))[..., None]
    return means[..., :-count] - root @ (left.mT @ errors[..., :-count]), variances
