"""How to fit this model: which likelihood is accurate enough, and what to hold fixed."""

from dataclasses import dataclass, replace

import numpy as np

from estimable.arrays import Floats
from estimable.diagnosis.scenario import Scenario
from estimable.estimation.correction import corrected
from estimable.estimation.maxima import Twin
from estimable.estimation.posterior import Posterior
from estimable.estimation.space import Space, Stretched
from estimable.likelihood.data import Data
from estimable.likelihood.grid.base import Grid
from estimable.likelihood.grid.network import Network
from estimable.likelihood.method import Likelihood, Method
from estimable.likelihood.methods import Methods

# How far an approximate likelihood may move an estimate, in its standard deviations.
ACCURATE = 0.05
CORRECTABLE = 0.4
SPAN = 1.25  # the error is measured this many standard deviations to either side of the truth


@dataclass(frozen=True)
class FitSetup:
    """Plain values, so that it can travel to another process."""

    method: str
    root: Floats  # of the covariance of the free parameters' estimates
    fixed: tuple[str, ...] = ()
    twins: tuple[Twin, ...] = ()
    error: float = 0.0  # of the likelihood, in standard deviations of an estimate
    refiner: str | None = None  # a costly likelihood that corrects `method`
    state_method: str | None = None  # a more exact smoother than `method`, if there is one

    def posterior(self, methods: Methods, data: Data, compiled: bool = True) -> Posterior:
        method = methods.by_name()[self.method]
        likelihood = Likelihood(method, data, compiled, tolerance=1e-7)
        step = 0.05 if isinstance(method, Grid) else 2e-3 if methods.is_exact else 0.01
        return Posterior(likelihood, Space(data.structure, self.fixed), self.root, step)

    @property
    def label(self) -> str:
        return f"{self.method}, corrected by {self.refiner}" if self.refiner else self.method

    def refined(self, methods: Methods, posterior: Posterior) -> Posterior:
        if not self.refiner:
            return posterior
        return corrected(
            posterior, replace(posterior.likelihood, method=methods.by_name()[self.refiner])
        )

    def released(self, space: Space, ridge: Floats) -> FitSetup:
        """With no parameter held and no twin folded, given points on the ridge."""
        free = Space(space.structure, self.fixed).free
        root = np.zeros((len(free), len(free)))
        root[np.ix_(free, free)] = self.root
        if self.fixed:
            moves = ridge - space.truth
            tangents = np.linalg.lstsq(moves[:, ~free], moves)[0]
            root[:, ~free] = tangents.T * 0.5 * np.abs(moves[:, ~free]).max(axis=0)
        return replace(self, root=root, fixed=(), twins=())


def choose_setup(scenario: Scenario, root: Floats, fixed: tuple[str, ...]) -> FitSetup:
    """The cheapest likelihood whose error hardly moves an estimate; failing that, the best."""
    methods = scenario.methods
    setup = FitSetup(methods.main.name, root, fixed)
    if methods.is_exact:
        return setup
    if exact := scenario.grid_within(2e-3):
        reference, grids = exact[0], methods.grids()
        others = grids[: grids.index(reference)]
        smoother = (scenario.grid_within(0.03) or exact)[0]
        if methods.smoother(smoother) is smoother:
            setup = replace(setup, state_method=smoother.name)
    else:
        *others, reference = methods.samplers()[:3]
    data = scenario.data(max(2, min(24, 1500 // (scenario.steps * scenario.structure.series))))
    chart = Stretched(Space(scenario.structure, fixed))
    steps = SPAN * chart.basis(root).T
    theta = chart.space.complete(chart.outward(chart.origin + np.vstack([steps, -steps])))

    def slopes(method: Method) -> Floats:
        which = np.tile(np.arange(data.count), len(theta))
        values = Likelihood.quickest(method, data)(np.repeat(theta, data.count, axis=0), which)
        with np.errstate(invalid="ignore"):
            return np.subtract(*values.reshape(2, len(steps), data.count)) / (2 * SPAN)

    # Laplace is neither quick nor accurate on a copula's sharp tails.
    cheapest = [] if exact and isinstance(methods.grid_form, Network) else [methods.main]
    wanted, errors = slopes(reference), {}
    for method in [*cheapest, *others]:
        misses = np.nan_to_num(slopes(method) - wanted, nan=1.0)[np.isfinite(wanted)]
        errors[method.name] = float(np.sqrt(np.mean(misses**2))) if misses.size else 0.0
        if errors[method.name] < ACCURATE:
            break
    else:
        method = reference if exact else methods.by_name()[min(errors, key=errors.__getitem__)]
    setup = replace(setup, error=errors.get(method.name, 0.0))
    if method is not methods.main and errors.get(methods.main.name, np.inf) < CORRECTABLE:
        return replace(setup, refiner=method.name)
    return replace(setup, method=method.name)
