"""The data sets and likelihoods on which a verdict rests. No option of a study changes them."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from typing import cast

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.diagnosis.divergence import Divergence
from estimable.likelihood.data import ONLY, Data
from estimable.likelihood.method import Likelihood, Method
from estimable.likelihood.methods import Methods
from estimable.model.series import distinct_series
from estimable.model.simulate import drawn_noise, noise_dimension, true_values
from estimable.model.structure import STEP, Structure
from estimable.numerics.ode.effort import effort_of
from estimable.numerics.refine import Refined, refine
from estimable.points.corrections import correct
from estimable.points.design import design
from estimable.symbolic.expression import symbol

TOLERANCE, ROUGH_TOLERANCE = 1e-10, 1e-6
ROUGH_ODE_TOLERANCES = (1e-3, 1e-5, 1e-7, 1e-9)
ROUGH_ERROR = 0.05  # in a term of the log likelihood, which does not mislead a search
DEAR = 150  # implicit steps in a solve, of which walks and searches would take some hundreds
COSTLY = 5000  # operations a step, above which a likelihood gets fewer data sets
SOBOL_DIMENSIONS = 32  # beyond these, a net gains nothing on the usual design
EXTRA_STEPS = 14  # compiled code has room to try whether a few more steps remove a ridge


class Scenario:
    def __init__(self, structure: Structure, steps: int, longest: int = 0) -> None:
        """`longest` is the study's largest horizon, for which compiled code is made."""
        self.structure, self.steps, self.longest = structure, steps, max(longest, steps)
        self.size = len(structure.parameters)

    @property
    def room(self) -> int:
        return self.longest + EXTRA_STEPS

    @cached_property
    def methods(self) -> Methods:
        return _methods(_distinct(self.structure)[0], min(self.steps, 2000))

    @cached_property
    def distinct(self) -> Scenario:
        """With one series of each kind, which is all that a verdict needs."""
        structure = _distinct(self.structure)[0]
        if structure is self.structure:
            return self
        scenario = Scenario(structure, self.steps, self.longest)
        scenario.methods = self.methods
        return scenario

    @property
    def repeats(self) -> Indices:
        """How many series each of the distinct ones stands for."""
        return _distinct(self.structure)[1]

    def data(self, count: int, steps: int | None = None, spread_counts: bool = False) -> Data:
        structure, steps = self.structure, steps or self.steps
        dimension = noise_dimension(structure, steps)
        # A few rows of a design are mirror images or too alike, so few data sets are plain draws.
        points = design(dimension, count, "auto" if count >= 256 else "random")
        if spread_counts:
            # Equal likelihoods are equal on unlikely data too, and rare counts add directions.
            draws = [e.draw for e in structure.equations if e.draw and e.draw.distribution.discrete]
            counts = {symbol(draw.noise, 0) for draw in draws}
            wide = np.tile([n in counts for n in drawn_noise(structure)], steps * structure.series)
            points = points.copy()
            points[::2, dimension - len(wide) :] *= np.where(wide, 1.8, 1)
        return Data.simulated(structure, points, steps, self.room)

    def for_spreads(self, count: int) -> Data:
        """Draws with the right variances. A whole design would cost more than a small verdict."""
        points = correct(
            design(noise_dimension(self.structure, self.steps), count, "random").copy()
        )
        return Data.simulated(self.structure, points, self.steps, self.room)

    def count_for(self, method: Method, rows: int, least: int, steps: int | None = None) -> int:
        """How many data sets give about so many rows."""
        each = self.structure.series * ((steps or self.steps) if method.stepwise else 1)
        return max(-(-rows // each), -(-least // self.structure.series))

    def divergence(
        self,
        method: Method,
        finer: Method | None = None,
        rough: bool = False,
        steps: int | None = None,
    ) -> Divergence:
        """On one series of each kind. A `rough` one is for searching."""
        if self.distinct is not self:
            return self.distinct.divergence(method, finer, rough, steps)
        if not method.stepwise:
            rows, least = 2 * self.size + 8 if rough else 4 * self.size + 40, 1
        elif method.cost > COSTLY:
            rows, least = (100 + 4 * self.size, 2) if rough else (600 + 10 * self.size, 3)
        else:
            rows, least = (150 + 4 * self.size, 3) if rough else (2000 + 20 * self.size, 12)
        count = self.count_for(method, rows, least, steps)
        data = self.data(count, steps, spread_counts=self.methods.is_static)
        tolerance = ROUGH_TOLERANCE if rough else TOLERANCE
        if rough and self.structure.continuous and self.methods.is_static:
            tolerance = self._rough_ode_tolerance
        likelihood = Likelihood.quickest(method, data, tolerance)
        refined = Likelihood.quickest(finer or method, data, tolerance / 100)
        return Divergence(likelihood, refined, self.methods.edges)

    @cached_property
    def is_dear(self) -> bool:
        """Whether a stiff ODE is so slow to solve that the verdict must rest on the slopes at the
        true values, without walks or searches."""
        if not (self.structure.continuous and self.methods.is_static):
            return False
        # No other solve has this tolerance, so none that is remembered can stand in.
        likelihood = Likelihood(self.methods.main, self.distinct.data(1), False, 2e-6)
        return effort_of(lambda: likelihood(true_values(self.structure)[None], ONLY)) > DEAR

    @cached_property
    def _rough_ode_tolerance(self) -> float:
        """The loosest that follows the true path, which may magnify small errors."""
        data, truth = self.data(1), true_values(self.structure)[None]

        def terms(tolerance: float) -> Floats:
            return Likelihood(self.methods.main, data, False, tolerance).terms(truth, ONLY)

        return refine(ROUGH_ODE_TOLERANCES, terms, ROUGH_ERROR).level

    @property
    def short_steps(self) -> int:
        """A horizon that shows all that the full one does, but for precision."""
        structure = self.structure
        timed = any(STEP in equation.value.symbols for equation in structure.equations)
        varies = timed or structure.inputs or structure.times
        return (
            self.steps if varies else min(self.steps, 30 + 3 * self.size + len(structure.initial))
        )

    def many_data_sets(self, method: Method) -> Data:
        """Enough for Cramér-Rao bounds good to about 1%."""
        if not method.decisive:
            return self.data(int(np.clip(self.count_for(method, 512, 256), 16, 2048)))
        rows, least = (4096, 32) if method.cost > COSTLY else (2**16, 256)
        count = int(np.clip(self.count_for(method, rows, least), 16, 8192))
        dimension = noise_dimension(self.structure, self.steps)
        if method.stepwise or dimension > SOBOL_DIMENSIONS:
            return self.data(count)
        # A whole series' squared score is a quartic, for which a Sobol net halves the error.
        points = design(dimension, 1 << (count - 1).bit_length(), "sobol")
        return Data.simulated(self.structure, points, self.steps, self.room)

    def refined(self, error: float) -> Refined[Method] | None:
        """The cheapest likelihood that can decide a verdict and whose terms have at most this RMS
        error, or else the most accurate. None if no likelihood can decide alone."""
        ladder = [method for method in self.methods.ladder if method.decisive]
        return (
            refine(ladder, lambda each: self.distinct._terms_at_truth(each), error)
            if ladder
            else None
        )

    @cached_property
    def _terms_at_truth(self) -> Callable[[Method], Floats]:
        steps = min(self.steps, 60)
        data = self.data(-(-max(200, 3 * steps) // (steps * self.structure.series)), steps)
        theta, which = np.tile(true_values(self.structure), (data.count, 1)), np.arange(data.count)

        def terms(method: Method) -> Floats:
            found = Likelihood(method, data, compiled=False).terms(theta, which)
            return found if method.stepwise else found / np.sqrt(steps)  # the share of one step

        return cast(Callable[[Method], Floats], cache(terms))

    def moved(self, values: Floats) -> Scenario:
        """The same model at other true values."""
        parameters = {
            name: replace(parameter, value=float(value))
            for (name, parameter), value in zip(
                self.structure.parameters.items(), values, strict=True
            )
        }
        return Scenario(replace(self.structure, parameters=parameters), self.steps, self.longest)


_distinct = lru_cache(maxsize=32)(distinct_series)


@lru_cache(maxsize=32)
def _methods(structure: Structure, steps: int) -> Methods:
    return Methods.of(Scenario(structure, steps).data(8))
