"""Real data, and a likelihood that is accurate enough on them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from estimable.arrays import Floats
from estimable.diagnosis.fit_setup import ACCURATE, FitSetup
from estimable.diagnosis.scenario import Scenario
from estimable.estimation.posterior import Posterior
from estimable.likelihood.data import Data
from estimable.likelihood.method import Likelihood, Method
from estimable.model.simulate import noise_dimension
from estimable.numerics.refine import refine

ROUGH = 0.03  # the error of a step's log density that a search can bear


@dataclass(frozen=True)
class Problem:
    """The scenario's values are the latest guess."""

    scenario: Scenario
    values: Floats  # (series, steps, observed)
    sides: Floats | None  # -1 or 1 where a value is only the limit that it lay beyond
    method: Method
    error: float = 0.0  # of the log likelihood

    @classmethod
    def of(cls, scenario: Scenario, values: Floats, sides: Floats | None = None) -> Problem:
        """With a grid filter where there is one, since it needs no guess of the states."""
        decisive = scenario.refined(ROUGH)
        return cls(scenario, values, sides, decisive.level if decisive else scenario.methods.main)

    @cached_property
    def guess(self) -> Data:
        """A calm simulated path for solvers to start from. One with no noise may be a saddle."""
        structure, steps = self.scenario.structure, self.scenario.steps
        noise = np.random.default_rng(0).standard_normal((1, noise_dimension(structure, steps)))
        return Data.simulated(structure, 0.05 * noise, steps, self.scenario.room)

    def posterior(self, root: Floats | None = None) -> Posterior:
        data = Data.observed(self.guess, self.values, self.sides)
        setup = FitSetup(self.method.name, np.eye(self.scenario.size) if root is None else root)
        return setup.posterior(self.scenario.methods, data).for_few_calls()

    def at(self, values: Floats) -> Problem:
        scenario = self.scenario.moved(values)
        scenario.methods = self.scenario.methods  # the equations are the same
        return replace(self, scenario=scenario)

    def refined(self, theta: Floats, wanted: float) -> Problem:
        """With the cheapest likelihood that is within `wanted` of the next at these points.
        Importance sampling is only asked for an error that hardly moves an estimate."""
        methods, data = self.scenario.methods, Data.observed(self.guess, self.values, self.sides)

        def heights(method: Method) -> Floats:
            return Likelihood.quickest(method, data)(theta, np.zeros(len(theta), dtype=int))

        ladder = [method for method in methods.ladder if method.decisive]
        wanted = wanted if ladder else ACCURATE
        found = refine(ladder or methods.ladder, heights, wanted, lambda gaps: np.abs(gaps).max())
        return replace(self, method=found.level, error=found.error)
