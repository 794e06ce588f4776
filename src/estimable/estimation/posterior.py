"""What the estimators maximise or integrate."""

from dataclasses import dataclass

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.estimation.space import Space
from estimable.likelihood.method import Likelihood
from estimable.numerics.newton import Objective


@dataclass(frozen=True)
class Posterior:
    """The likelihood times the prior, as a function of the free parameters."""

    likelihood: Likelihood
    space: Space
    root: Floats  # root @ root.T is roughly the covariance of an estimate
    step: float = 1e-3  # for differences, in standard deviations; larger where values are noisy
    with_prior: bool = True
    correction: Objective | None = None  # added to an approximate likelihood

    def __call__(self, values: Floats, which: Indices) -> Floats:
        with np.errstate(invalid="ignore"):
            prior = self.space.log_prior(values) if self.with_prior else 0.0
            correction = self.correction(values, which) if self.correction else 0.0
            return self.likelihood(self.space.complete(values), which) + correction + prior
