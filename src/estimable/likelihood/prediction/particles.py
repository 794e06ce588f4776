"""Predictions of any model, by a particle filter on evenly spread points.

The particles are sorted before they are resampled, and each moves by a point of a lattice, so the
error falls almost in proportion to their number (Gerber and Chopin, 2015). Where the data leave
nothing random, one particle is exact, and all steps are taken at once.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from scipy.special import ndtri, softmax

from estimable.arrays import Floats, Indices
from estimable.likelihood.data import Data
from estimable.likelihood.kernel import Lanes, is_data, work
from estimable.likelihood.prediction.clouds import gathered, lattice, resampled, weighed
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
from estimable.symbolic.expression import Expr

FEWEST, MOST = 256, 4096  # particles for each series
BUDGET = 2e8  # operations, which NumPy does in about half a second
PARTICLE_COST = 150  # operations' worth of weighing, sorting and resampling one
_VALUES_AT_ONCE = 2**17
# The draws of the start are gathered, in a few rounds, around what the data say at a few stages,
# until the weights are worth enough equal ones.
_ROUNDS, _STAGES, _ENOUGH = 3, 6, 100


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
                    found = self._run(
                        program, now, series, resampled(*cloud, MOST, self._random), MOST
                    )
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
        for kind in np.array_split(np.arange(kinds), -(-kinds // batch)):
            series = self._first[kind]
            for k, (lags, logs) in enumerate(self._filter(series, *self._first_draws(series))):
                yield kind, np.full(len(kind), k), lags, softmax(logs, axis=1)

    def _first_draws(self, series: Indices) -> tuple[Floats, Floats]:
        """The noise of the start, with log weights. What lasts for a series is never drawn again,
        so its particles must begin where the data will put them."""
        size, count = len(self._data.structure.initial_noise), self._count
        scores, logs = lattice(size, count, self._random), np.zeros((len(series), count))
        stages = np.geomspace(1, self._data.steps, _STAGES).astype(int) - 1
        for _ in range(0 if self._is_moving else _ROUNDS):
            passed = enumerate(self._filter(series, scores, logs))
            seen = np.array([logs for step, (_, logs) in passed if step in stages])
            if (softmax(seen, axis=2) ** 2).sum(axis=2).max() < 1 / _ENOUGH:
                break
            scores, logs = gathered(scores, seen, lattice(size, count, self._random))
        return scores, logs

    def _filter(
        self, series: Indices, scores: Floats, logs: Floats
    ) -> Iterator[tuple[Floats, Floats]]:
        """The particles' lags and log weights before each step."""
        misses = [each.mean - each.seen for each in self._observations]
        program = Program([self._log_density, *misses, *(carry.next for carry in self._carries)])
        drawn = dict(zip(self._data.structure.initial_noise, scores, strict=True))
        starts = Program(carry.start for carry in self._carries)
        lags = self._run(starts, 0 * series, series, [], self._count, drawn)
        for step in range(self._data.steps):
            yield lags, logs
            found = self._run(program, np.full(len(series), step), series, lags, self._count)
            log_density, missed, lags = np.split(found, [1, 1 + len(misses)])
            logs = weighed(logs, log_density[0], missed)
            if self._is_moving:
                lags = resampled(lags, softmax(logs, axis=1), self._count, self._random)
                logs = np.zeros_like(logs)

    def _run(
        self,
        program: Program,
        step: Indices,
        series: Indices,
        lags: Iterable[Floats],
        count: int,
        drawn: dict[Expr, Floats] | None = None,
    ) -> Floats:
        """The program's values, shaped (values, rows, particles), with new noise."""
        checkpoint()
        values = bind(self._data.structure, self._theta) | dict(zip(self._lags, lags, strict=False))
        needed = symbols_of(program.roots)
        noises = [noise for noise in self._noises if noise in needed]
        values |= drawn or zip(noises, lattice(len(noises), count, self._random), strict=True)
        for leaf in needed - values.keys():
            path = self._data.paths[leaf]
            values[leaf] = path[step, np.minimum(series, path.shape[1] - 1), None]
        found, shape = program(values, replace(NUMPY, tolerance=TOLERANCE)), (len(step), count)
        return np.reshape([np.broadcast_to(each, shape) for each in found], (-1, *shape))
