"""What the estimators maximise or integrate."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.estimation.space import Space
from estimable.likelihood.method import Likelihood, Method
from estimable.model.order import names_in
from estimable.model.structure import Structure
from estimable.numerics.newton import Objective
from estimable.symbolic.backend import Array
from estimable.symbolic.expression import symbol, walk
from estimable.symbolic.operations import JUMPS, KINKS

SWITCHES = {*KINKS, *JUMPS, "where"}
ROUGH_TOLERANCE, ROUGH_STEP = 1e-3, 0.05  # of a solver, and of differences that bear its noise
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

    def __call__(self, values: Array, which: Indices) -> Array:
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

    @property
    def rough(self) -> Posterior:
        """Good enough to look around with: any ODE is solved coarsely."""
        if not self.space.structure.continuous:
            return self
        likelihood = replace(self.likelihood, tolerance=ROUGH_TOLERANCE)
        return replace(self, likelihood=likelihood, step=max(self.step, ROUGH_STEP))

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
        return self.pooled * cost_of_value(
            self.likelihood.method, data.steps * data.structure.series
        )

    @cached_property
    def is_smooth(self) -> bool:
        """False if it may have kinks or cliffs, at which Newton's method comes to a halt."""
        return not (self.has_edges or _has_kinks(self.space.structure))


def cost_of_value(method: Method, steps: int) -> float:
    return (method.cost + OVERHEAD) * steps


def _has_kinks(structure: Structure) -> bool:
    """Whether the parameters decide a switch. One that noise decides is smoothed by integration."""
    roots = [] if structure.log_prior is None else [structure.log_prior]
    sources: dict[str, set[str]] = {}  # of each variable that is neither observed nor drawn
    for equation in structure.equations:
        draw, observed = equation.draw, equation.name in structure.observed
        roots += draw.arguments if draw else [equation.value]
        if draw and observed and (density := draw.distribution.log_density):
            term = density(symbol(equation.name, 0), *draw.arguments)
            roots += [node for node in walk([term]) if node.op == "abs"]
        elif not draw and not observed:
            starts = [
                start
                for lag, start in structure.initial.items()
                if lag.value[0] == equation.name and lag not in structure.start_draws
            ]
            sources[equation.name] = names_in([equation.value, *starts])
    moved = set(structure.parameters)
    for _ in sources:
        moved |= {name for name, used in sources.items() if used & moved}
    switches = (node for node in walk(roots) if node.op in SWITCHES)
    return any(
        names_in(node.args[:1] if node.op == "where" else node.args) & moved for node in switches
    )
