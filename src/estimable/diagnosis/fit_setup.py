"""How to fit this model: which likelihood is accurate enough, and what to hold fixed."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from estimable.arrays import Floats
from estimable.diagnosis.scenario import Scenario
from estimable.estimation.correction import corrected
from estimable.estimation.maxima import Twin
from estimable.estimation.posterior import Posterior
from estimable.estimation.space import Space, Stretched
from estimable.likelihood.data import Data
from estimable.likelihood.method import Likelihood, Method, OnceWorthIt
from estimable.likelihood.methods import Methods
from estimable.model.structure import Structure
from estimable.numerics.refine import root_mean_square

# How far an approximate likelihood may move an estimate, in its standard deviations.
ACCURATE = 0.05
CORRECTABLE = 0.4
WORTH_APPROXIMATING = 2.5  # Laplace is slow to compile, so it must save at least this factor
SPAN = 1.25  # the error is measured this many standard deviations to either side of the truth


@dataclass(frozen=True)
class FitSetup:
    """Plain values, so that it can travel to another process."""

    method: str
    root: Floats  # of the covariance of the free parameters' estimates
    fixed: tuple[str, ...] = ()
    twins: tuple[Twin, ...] = ()
    # Other minima of the divergence from the truth, as complete parameter vectors.
    rivals: Floats = field(default_factory=lambda: np.empty((0, 0)))
    error: float = 0.0  # of the likelihood, in standard deviations of an estimate
    refiner: str | None = None  # a costly likelihood that corrects `method`
    state_method: str | None = None  # a more exact smoother than `method`, if there is one

    def posterior(
        self, methods: Methods, data: Data, compiled: bool | OnceWorthIt = True
    ) -> Posterior:
        method = methods.by_name()[self.method]
        likelihood = Likelihood(method, data, compiled, tolerance=1e-7)
        step = 2e-3 if methods.is_exact else 0.05 if method.decisive else 0.01
        space = Space(data.structure, self.fixed)
        return Posterior(likelihood, space, self.root, step, has_edges=bool(methods.edges))

    def scanning(self, structure: Structure, names: Collection[str]) -> FitSetup:
        """With these fixed parameters free for a scan to choose, though no climb moves them."""
        fixed = tuple(name for name in self.fixed if name not in names)
        space = Space(structure, fixed)
        climbing = Space(structure, self.fixed).free[space.free]
        lift, rest = np.eye(len(climbing))[:, climbing], np.diag(~climbing)
        origin = Stretched(space).origin
        twins = tuple(
            replace(
                twin, point=lift @ twin.point + rest @ origin, fold=lift @ twin.fold @ lift.T + rest
            )
            for twin in self.twins
        )
        return replace(self, fixed=fixed, root=lift @ self.root, twins=twins)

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
        if self.fixed and not len(ridge):  # a threshold, which has no ridge
            root[~free, ~free] = 0.1 * np.maximum(np.abs(space.truth[~free]), 1)
        elif self.fixed:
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
    exact = scenario.refined(2e-3)
    ladder = methods.ladder[: methods.ladder.index(exact.level) + 1 if exact else 4]
    if exact and not ladder[0].decisive and ladder[1].cost < WORTH_APPROXIMATING * ladder[0].cost:
        ladder = ladder[1:]
    if (smoother := scenario.refined(0.03)) and smoother.level.has_states:
        setup = replace(setup, state_method=smoother.level.name)
    data = scenario.data(max(2, min(24, 1500 // (scenario.steps * scenario.structure.series))))
    chart = Stretched(Space(scenario.structure, fixed))
    steps = SPAN * chart.basis(root).T
    theta = chart.space.complete(chart.outward(chart.origin + np.vstack([steps, -steps])))

    def slopes(method: Method) -> Floats:
        which = np.tile(np.arange(data.count), len(theta))
        values = Likelihood.quickest(method, data)(np.repeat(theta, data.count, axis=0), which)
        with np.errstate(invalid="ignore"):
            return np.subtract(*values.reshape(2, len(steps), data.count)) / (2 * SPAN)

    wanted, errors = slopes(ladder[-1]), {}
    for method in ladder[:-1]:
        misses = np.nan_to_num(slopes(method) - wanted, nan=1.0)[np.isfinite(wanted)]
        errors[method.name] = root_mean_square(misses) if misses.size else 0.0
        if errors[method.name] < ACCURATE:
            break
    else:
        method = ladder[-1] if exact else methods.by_name()[min(errors, key=errors.__getitem__)]
    setup = replace(setup, error=errors.get(method.name, 0.0))
    correctable = not methods.main.decisive and errors.get(methods.main.name, 1.0) < CORRECTABLE
    if correctable and method is not methods.main:
        return replace(setup, refiner=method.name)
    return replace(setup, method=method.name)
