"""The information of many experiments at once, each of them one series of a single structure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from estimable.arrays import Flags, Floats, Indices
from estimable.diagnosis.information import MOST_FAILED
from estimable.diagnosis.scenario import Scenario
from estimable.errors import ModelError
from estimable.likelihood.data import Data
from estimable.likelihood.effects.conditional import effects_of, given
from estimable.likelihood.information.independent import of_independent_observations
from estimable.likelihood.information.routes import exact_information
from estimable.likelihood.information.sampled import sum_scores
from estimable.likelihood.method import Likelihood, Method
from estimable.likelihood.methods import Methods
from estimable.model.experiment import Experiment
from estimable.model.lowering import has_memory, lower
from estimable.model.series import of_series, shifted
from estimable.model.simulate import drawn_noise, noise_dimension, simulate
from estimable.model.structure import Structure
from estimable.model.system import DURATION, STEP, System
from estimable.points.design import design
from estimable.stopping import checkpoint
from estimable.symbolic.expression import symbol

_ERROR = 2e-2  # of a log density, under design data
_TOLERANCE = 1e-6  # of inner solvers under design data, whose own error is far larger
_MOST_VALUES = 2**20  # over all steps, series and data sets of one structure
_RETRIES = 24  # halvings of a batch, in search of the experiments that have no information
_NO_NOISE = 1e-120  # an observation that varies by less has a variance that underflows
_FEW = 4  # series that show which likelihood applies


@dataclass(frozen=True)
class Batch:
    """Gives a square root of each experiment's information, at each node.

    Under `given_effects` the random effects count as further parameters, and the nodes are
    values of theirs too. That is an approximation to search on, with no integral in it.
    """

    system: System
    steps: int  # of experiments that have no times of their own
    shifts: Mapping[str, Floats]  # how far each node lies from the true values
    given_effects: bool = False
    count: int = 0  # design data sets, or 0 for an exact route
    room: int = 0  # the steps for which those have disturbances of their own
    rung: int = 0  # which of the ever more accurate likelihoods scores them

    @property
    def nodes(self) -> int:
        return max(map(len, self.shifts.values()), default=1)

    def __call__(self, experiments: Sequence[Experiment]) -> Floats:
        """Shaped (experiments, nodes, parameters, parameters). NaN where there is none."""
        structure, steps = self.structure(experiments[:1])
        nodes, size = structure.series, len(structure.parameters)
        roots = np.full((len(experiments), nodes, size, size), np.nan)
        width = max(1, _MOST_VALUES // (nodes * steps * max(self.count, 16)))
        waiting = np.array_split(np.arange(len(experiments)), -(-len(experiments) // width))
        retries = _RETRIES
        while waiting:
            checkpoint()
            which = waiting.pop()
            try:
                found = self._roots(*self.structure([experiments[i] for i in which.tolist()]))
            except ModelError:
                found = None
            if found is not None:
                roots[which] = found.reshape(len(which), nodes, size, size)
            elif len(which) > 1 and (retries := retries - 1) >= 0:
                waiting += np.array_split(which, 2)
        return roots

    def structure(self, experiments: Sequence[Experiment]) -> tuple[Structure, int]:
        structure = lower(self.system, experiments)
        steps = structure.steps(self.steps)
        structure = shifted(structure, self.shifts, steps)
        if self.given_effects:
            effects = effects_of(structure)
            signs = _balanced_signs(len(effects))
            names = [effect.parameter.value[0] for effect in effects]
            structure = shifted(
                given(structure, effects), dict(zip(names, signs, strict=True)), steps
            )
        return structure, steps

    def probe(self, experiment: Experiment) -> tuple[Methods, Data]:
        structure, steps = self.structure([experiment])
        data = _few_data_sets(structure, steps)
        return Methods.of(data), data

    def is_additive(self, experiment: Experiment) -> bool:
        """Whether each measurement adds its own information, whatever the others are."""
        system = self.system
        by_step = system.inputs or system.symbols & {STEP, DURATION}
        if self.count or by_step or system.diffusions or has_memory(system):
            return False
        return of_independent_observations(*self.probe(experiment)) is not None

    def of_design_data(self, experiment: Experiment, rows: int) -> Self:
        """The same by design data, with about so many independent scores for each experiment."""
        methods, data = self.probe(experiment)
        rows = max(rows, 24 * len(self.system.parameters))
        refined = Scenario(data.structure, data.steps).refined(_ERROR)
        rung = list(methods.by_name()).index(refined.level.name) if refined else 0
        count = max(16, 8 * rows // data.steps) if methods.ladder[rung].stepwise else rows
        return replace(self, count=count, room=data.steps, rung=rung)

    def method(self, methods: Methods) -> Method:
        return methods.ladder[min(self.rung, len(methods.ladder) - 1)]

    def _roots(self, structure: Structure, steps: int) -> Floats | None:
        size, usable = len(structure.parameters), np.flatnonzero(_is_noisy(structure, steps))
        roots = np.full((structure.series, size, size), np.nan)
        if not len(usable):
            return roots
        structure = of_series(structure, usable)
        sample = np.unique(np.linspace(0, len(usable) - 1, _FEW).astype(np.intp))
        methods = Methods.of(_few_data_sets(of_series(structure, sample), steps))
        found: Floats | None
        if self.count:
            found = self._sampled(methods, structure, steps)
        elif (found := exact_information(methods, _few_data_sets(structure, steps))) is None:
            return None
        missing = max(size - found.shape[1], 0)
        roots[usable] = np.linalg.qr(np.pad(found, [(0, 0), (0, missing), (0, 0)]), mode="r")
        return roots

    def _sampled(self, methods: Methods, structure: Structure, steps: int) -> Floats:
        """All experiments get the same disturbances, so that their differences are smooth."""
        starts, each = len(structure.initial_noise), len(drawn_noise(structure))
        own = design(max(starts + self.room * each, 1), self.count)
        more = np.random.default_rng(0).normal(size=(max(steps - self.room, 0) * each, self.count))
        later = np.hstack([own[:, starts:], more.T])[:, : steps * each]
        later = np.tile(later.reshape(self.count, steps, each), structure.series)
        points = np.hstack(
            [np.tile(own[:, :starts], structure.series), later.reshape(self.count, -1)]
        )
        data = Data.simulated(structure, points, steps, self.room)
        sums = sum_scores(Likelihood.quickest(self.method(methods), data, _TOLERANCE))
        counts = sums.counts.sum(axis=0)
        counts = np.where(counts < (1 - MOST_FAILED) * self.count, np.nan, counts)
        return np.concatenate(list(sums.roots), axis=1) / np.sqrt(counts)[:, None, None]


def _few_data_sets(structure: Structure, steps: int) -> Data:
    points = design(max(noise_dimension(structure, steps), 1), 2, "random")
    return Data.simulated(structure, points, steps)


def _is_noisy(structure: Structure, steps: int) -> Flags:
    """The series that have a density: not one that measures the log of an empty compartment."""
    points = design(max(noise_dimension(structure, steps), 1), 2, "random")
    paths, usable = (
        simulate(structure, points, steps, checked=False),
        np.ones(structure.series, bool),
    )
    for equation in structure.equations:
        if equation.name in structure.observed:
            one, other = np.split(paths[symbol(equation.name, 0)], 2, axis=1)
            least = -1 if equation.draw and equation.draw.distribution.discrete else _NO_NOISE
            with np.errstate(invalid="ignore"):
                fine = np.isfinite(one - other) & (np.abs(one - other) > least)
            mask = structure.mask(equation.name, steps)
            usable &= (fine if mask is None else fine | ~mask).all(axis=0)
    return usable


def _balanced_signs(count: int) -> Floats:
    """Rows of 1 and -1 with the means and products of independent standard normal draws."""
    rows: Indices = np.arange(1, count + 1)[:, None] & np.arange(1 << count.bit_length())
    return 1.0 - 2 * (np.bitwise_count(rows) % 2)
