"""What the estimators maximise or integrate."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.estimation.space import Space
from estimable.likelihood.method import Likelihood
from estimable.numerics.newton import Objective
from estimable.symbolic.expression import walk

SWITCHES = {"min", "max", "abs", "where", "less", "less_equal", "floor"}
OVERHEAD = 10  # operations that a step of a lane costs, beside the method's own


@dataclass(frozen=True)
class Posterior:
    """The likelihood times the prior, as a function of the free parameters. It takes duals too."""

    likelihood: Likelihood
    space: Space
    # root @ root.T is roughly the covariance of an estimate. No climb moves a row of zeros.
    root: Floats
    step: float = 1e-3  # for differences, in standard deviations; larger where values are noisy
    with_prior: bool = True
    correction: Objective | None = None  # added to an approximate likelihood
    has_edges: bool = False  # whether the range of the data moves with the parameters
    # Above 1, the log likelihood is the mean over so many data sets: minus the divergence.
    pooled: int = 1

    def __call__(self, values: Floats, which: Indices) -> Floats:
        heights = self.likelihood(*self._lanes(values, which))
        with np.errstate(all="ignore"):
            if self.pooled > 1:
                heights = heights.reshape(len(which), self.pooled).mean(axis=1)
            return heights + self._rest(values, which)

    def parts(self, values: Floats, which: Indices) -> Floats:
        """(n, parts): the independent terms of the likelihood, and last all the rest."""
        terms = self.likelihood.terms(*self._lanes(values, which)).reshape(len(which), -1)
        return np.concatenate([terms / self.pooled, self._rest(values, which)[:, None]], axis=1)

    def around(self, values: Floats, root: Floats) -> Posterior:
        """With charts centred on other values."""
        return replace(self, space=self.space.at(values), root=root)

    def for_few_calls(self) -> Posterior:
        """Compiled only if each step must wait for the last, and a call is slow for it."""
        likelihood = self.likelihood
        slow = Likelihood.quickest(likelihood.method, likelihood.data).compiled
        waits = bool(self.space.structure.initial) or not likelihood.method.stepwise
        return replace(self, likelihood=replace(likelihood, compiled=slow and waits))

    def _lanes(self, values: Floats, which: Indices) -> tuple[Floats, Indices]:
        theta = self.space.complete(values)
        if self.pooled == 1:
            return theta, which
        rows, sets = np.divmod(np.arange(len(which) * self.pooled), self.pooled)
        return theta[rows], sets

    def _rest(self, values: Floats, which: Indices) -> Floats:
        prior = self.space.log_prior(values) if self.with_prior else 0.0
        return prior + (self.correction(values, which) if self.correction else np.zeros(len(which)))

    @property
    def cost(self) -> float:
        """Roughly the operations for one value."""
        data = self.likelihood.data
        steps = data.steps * data.structure.series * self.pooled
        return (self.likelihood.method.cost + OVERHEAD) * steps

    @cached_property
    def is_smooth(self) -> bool:
        """False if it may have kinks or cliffs, at which Newton's method comes to a halt."""
        structure = self.space.structure
        drawn = [e.draw.arguments if e.draw else [e.value] for e in structure.equations]
        roots = [root for each in drawn for root in each]
        roots += [structure.log_prior] if structure.log_prior is not None else []
        known = {"t", *structure.inputs, *structure.constants, *structure.observed}
        return not self.has_edges and not any(
            leaf.value[0] not in known
            for node in walk(roots)
            if node.op in SWITCHES
            for deciding in (node.args[:1] if node.op == "where" else node.args)
            for leaf in deciding.symbols
        )
