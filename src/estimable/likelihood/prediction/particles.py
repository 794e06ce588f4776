"""Predictions of any model, by a particle filter on evenly spread points.

The particles are sorted before they are resampled, and each moves by a point of a lattice, so the
error falls almost in proportion to their number (Gerber and Chopin, 2015). Where the data leave
nothing random, one particle is exact, and all steps are taken at once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtri, softmax

from estimable.arrays import Floats, Indices
from estimable.likelihood.data import Data
from estimable.likelihood.kernel import Lanes, is_data, work
from estimable.likelihood.prediction.laws import free_step, measured_step
from estimable.likelihood.prediction.predictor import TAIL, TOLERANCE, Forecasts, Predictions
from estimable.likelihood.step import reached
from estimable.likelihood.terms import Outputs
from estimable.model.series import kinds_of
from estimable.model.simulate import bind, drawn_noise
from estimable.model.system import symbols_of
from estimable.stopping import checkpoint
from estimable.symbolic.backend import NUMPY
from estimable.symbolic.evaluate import Program

FEWEST, MOST = 256, 4096  # particles for each series
BUDGET = 2e8  # operations, which NumPy does in about half a second
PARTICLE_COST = 150  # operations' worth of weighing, sorting and resampling one
_VALUES_AT_ONCE = 2**17
_NEAREST = 0.02  # the share of particles that carries on if none could have given the data


class Particles:
    def __init__(self, data: Data, theta: Floats, seed: int) -> None:
        structure, self._data, self._theta = data.structure, data, theta
        self._random = np.random.default_rng(seed)
        self._observations, self._free = free_step(structure)
        self._laws = [part for each in self._observations for part in each.solved(data)[0]]
        self._log_density, self._carries = measured_step(data)
        self._lags = [carry.symbol for carry in self._carries]
        self._noises = [*drawn_noise(structure), *structure.initial_noise]
        past = reached(self._lags, self._carries)
        self._is_moving = not past.isdisjoint(drawn_noise(structure))
        self._is_known = past.isdisjoint(self._noises)
        # Series with the same data and inputs are filtered once.
        used = (past | symbols_of([*self._laws, self._log_density])).difference(self._noises)
        columns = [data.paths[leaf].T for leaf in used if is_data(leaf)]
        own = [column for column in columns if len(column) == structure.series]
        self._first, self._kinds = kinds_of(own, structure.series)
        self._count = 1
        if not (self._is_known and symbols_of(self._laws).isdisjoint(self._noises)):
            cost = work([*self._laws, *(carry.next for carry in self._carries)]) + PARTICLE_COST
            self._count = int(
                np.clip(BUDGET / (cost * data.steps * len(self._first)), FEWEST, MOST)
            )
        self.name = f"by a filter with {self._count} particles" if self._count > 1 else "exactly"

    def predictions(self) -> Predictions:
        laws = self._mean_laws()
        mean, below, above, mass = (laws[part::4, self._kinds] for part in range(4))
        share = self._random.random(mass.shape)
        below, above = below + share * mass, above + (1 - share) * mass
        least = np.maximum(np.minimum(below, above), np.finfo(float).tiny)
        return Predictions(mean, np.sign(above - below) * ndtri(least))

    def _mean_laws(self) -> Floats:
        """Each part of each observation's law, given the earlier steps: (parts, kinds, steps)."""
        steps, program = np.arange(self._data.steps), Program(self._laws)
        laws = np.empty((len(self._laws), len(self._first), len(steps)))
        for kinds, step, lags, weights in self._clouds():
            found = self._run(program, step, self._first[kinds], lags, self._count)
            usable = weights * np.isfinite(found)
            laws[:, kinds, step] = np.where(usable > 0, found * usable, 0).sum(axis=2) / usable.sum(
                axis=2
            )
        return laws

    def forecasts(self, after: Indices, count: int) -> Forecasts:
        observed = [part for each in self._observations for part in (each.mean, each.value)]
        program = Program([*observed, *(carry.next for carry in self._free)])
        results = np.empty((3, len(self._observations), len(after), count))
        for kinds, step, lags, weights in self._clouds():
            for row in np.flatnonzero(np.isin(step, after)):
                series = np.flatnonzero((self._kinds == kinds[row]) & (after == step[row]))
                cloud = lags[:, [row] * len(series)], weights[[row] * len(series)]
                for ahead in range(count if len(series) else 0):
                    now = after[series] + ahead
                    found = self._run(program, now, series, self._resampled(*cloud, MOST), MOST)
                    means, values = found[: len(observed) : 2], found[1 : len(observed) : 2]
                    limits = np.quantile(values, [TAIL, 1 - TAIL], axis=2, method="inverted_cdf")
                    results[:, :, series, ahead] = means.mean(axis=2), *limits
                    cloud = found[len(observed) :], np.full(found.shape[1:], 1 / MOST)
        return Forecasts(*results)

    def _clouds(self) -> Iterator[tuple[Indices, Indices, Floats, Floats]]:
        """Rows, each a kind of series at a step, with the weighted particles before that step."""
        count, steps, kinds = self._count, self._data.steps, len(self._first)
        batch = max(1, _VALUES_AT_ONCE // count)
        if self._is_known:
            lanes = Lanes(
                self._data, np.tile(self._theta, (kinds, 1)), self._first, False, TOLERANCE
            )
            paths = np.reshape(Outputs(self._carries, self._lags)(lanes), (-1, steps, kinds, 1))
            for start in range(0, kinds * steps, batch):
                kind, step = np.divmod(np.arange(start, min(start + batch, kinds * steps)), steps)
                yield kind, step, paths[:, step, kind], np.full((len(kind), count), 1 / count)
            return
        first = Program(carry.start for carry in self._carries)
        means = [each.mean - each.seen for each in self._observations]
        program = Program([self._log_density, *means, *(carry.next for carry in self._carries)])
        for kind in np.array_split(np.arange(kinds), -(-kinds // batch)):
            series, logs = self._first[kind], np.zeros((len(kind), count))
            lags = self._run(first, 0 * kind, series, [], count)
            for step in range(steps):
                yield kind, np.full(len(kind), step), lags, softmax(logs, axis=1)
                found = self._run(program, np.full(len(kind), step), series, lags, count)
                lags = found[1 + len(means) :]
                logs = _weighed(logs, found[0], found[1 : 1 + len(means)])
                if self._is_moving:
                    lags, logs = (
                        self._resampled(lags, softmax(logs, axis=1), count),
                        np.zeros_like(logs),
                    )

    def _run(
        self, program: Program, step: Indices, series: Indices, lags: Sequence[Floats], count: int
    ) -> Floats:
        """The program's values, shaped (values, rows, particles), with new noise."""
        checkpoint()
        values = bind(self._data.structure, self._theta) | dict(zip(self._lags, lags, strict=False))
        needed = symbols_of(program.roots)
        noises = [noise for noise in self._noises if noise in needed]
        values |= zip(noises, self._scores(len(noises), count), strict=True)
        for leaf in needed - values.keys():
            path = self._data.paths[leaf]
            values[leaf] = path[step, np.minimum(series, path.shape[1] - 1), None]
        found = program(values, replace(NUMPY, tolerance=TOLERANCE))
        return np.reshape(
            [np.broadcast_to(x, (len(step), count)) for x in found], (-1, len(step), count)
        )

    def _scores(self, dimension: int, count: int) -> Floats:
        """Normal scores from a shifted Kronecker lattice along the particles' order."""
        turns = _irrationals(dimension)[:, None] * np.arange(count)
        return ndtri((turns + self._random.random((dimension, 1))) % 1)

    def _resampled(self, lags: Floats, weights: Floats, count: int) -> Floats:
        """Equally likely particles, in order along one direction through all the lags."""
        finite = np.nan_to_num(lags, posinf=0, neginf=0)
        spread = finite.std(axis=2, keepdims=True)
        along = np.tensordot(_irrationals(len(lags)), finite / np.where(spread > 0, spread, 1), 1)
        order = np.argsort(np.broadcast_to(along, weights.shape), axis=1)
        sums = np.cumsum(np.take_along_axis(weights, order, axis=1), axis=1)
        taken = np.floor(count * sums / sums[:, -1:] + self._random.random()).astype(np.intp)
        chosen = np.repeat(order.ravel(), np.diff(taken, prepend=0).ravel()).reshape(-1, count)
        lags = np.broadcast_to(lags, (len(lags), *weights.shape))
        return np.take_along_axis(lags, chosen[None], axis=2)


def _irrationals(count: int) -> Floats:
    """Powers of the root of x^(count + 1) = x + 1, whose multiples fill a cube most evenly."""
    root = 2.0
    for _ in range(64):  # each round gains at least a binary digit
        root = (1 + root) ** (1 / (count + 1))
    return root ** -np.arange(1.0, count + 1)


def _weighed(logs: Floats, log_density: Floats, misses: Floats) -> Floats:
    """The new log weights. Where all would vanish, they go to the nearest predictions."""
    new = np.nan_to_num(logs + log_density, nan=-np.inf, posinf=-np.inf, neginf=-np.inf)
    if (lost := np.isinf(new).all(axis=1)).any():
        distance = np.nan_to_num(np.abs(misses[:, lost]).sum(axis=0), nan=np.inf)
        near = np.quantile(distance, _NEAREST, axis=1, method="lower", keepdims=True)
        new[lost] = np.where(distance <= near, 0, -np.inf)
    return new
