"""How to fit this model: which likelihood is accurate enough, and what to hold fixed."""

from dataclasses import dataclass, replace

import numpy as np

from estimable.diagnosis.bench import Bench
from estimable.inference.correction import corrected
from estimable.inference.data import Data, Floats
from estimable.inference.engine import Engine
from estimable.inference.grid import Grid
from estimable.inference.maxima import Twin
from estimable.inference.method import Likelihood, Method
from estimable.inference.network import Network
from estimable.inference.posterior import Posterior
from estimable.inference.space import Space, Stretched

# How far an approximate likelihood may move an estimate, in its standard deviations.
ACCURATE = 0.05
CORRECTABLE = 0.4
SPAN = 1.25  # the error is measured this many standard deviations to either side of the truth


@dataclass(frozen=True)
class Fitting:
    """Plain values, so that it can travel to another process."""

    method: str
    root: Floats  # of the covariance of the free parameters' estimates
    fixed: tuple[str, ...] = ()
    twins: tuple[Twin, ...] = ()
    error: float = 0.0  # of the likelihood, in standard deviations of an estimate
    refiner: str | None = None  # a costly likelihood that corrects `method`
    state_method: str | None = None  # a more exact smoother than `method`, if there is one

    def posterior(self, engine: Engine, data: Data, compiled: bool = True) -> Posterior:
        method = engine.methods()[self.method]
        likelihood = Likelihood(method, data, compiled, tolerance=1e-7)
        step = 0.05 if isinstance(method, Grid) else 2e-3 if engine.is_exact else 0.01
        return Posterior(likelihood, Space(data.structure, self.fixed), self.root, step)

    @property
    def label(self) -> str:
        return f"{self.method}, corrected by {self.refiner}" if self.refiner else self.method

    def refined(self, engine: Engine, posterior: Posterior) -> Posterior:
        if not self.refiner:
            return posterior
        return corrected(
            posterior, replace(posterior.likelihood, method=engine.methods()[self.refiner])
        )

    def released(self, space: Space, ridge: Floats) -> "Fitting":
        """With no parameter held and no twin folded, given points on the ridge."""
        free = Space(space.structure, self.fixed).free
        root = np.zeros((len(free), len(free)))
        root[np.ix_(free, free)] = self.root
        if self.fixed:
            moves = ridge - space.truth
            tangents = np.linalg.lstsq(moves[:, ~free], moves)[0]
            root[:, ~free] = tangents.T * 0.5 * np.abs(moves[:, ~free]).max(axis=0)
        return replace(self, root=root, fixed=(), twins=())


def choose_fitting(bench: Bench, root: Floats, fixed: tuple[str, ...]) -> Fitting:
    """The cheapest likelihood whose error hardly moves an estimate; failing that, the best."""
    engine = bench.engine
    fitting = Fitting(engine.main.name, root, fixed)
    if engine.is_exact:
        return fitting
    if exact := bench.grid_within(2e-3):
        reference, grids = exact[0], engine.grids()
        others = grids[: grids.index(reference)]
        smoother = (bench.grid_within(0.03) or exact)[0]
        if engine.smoother(smoother) is smoother:
            fitting = replace(fitting, state_method=smoother.name)
    else:
        *others, reference = engine.samplers()[:3]
    data = bench.data(max(2, min(24, 1500 // (bench.steps * bench.structure.series))))
    chart = Stretched(Space(bench.structure, fixed))
    steps = SPAN * chart.basis(root).T
    theta = chart.space.complete(chart.outward(chart.origin + np.vstack([steps, -steps])))

    def slopes(method: Method) -> Floats:
        which = np.tile(np.arange(data.count), len(theta))
        values = Likelihood.quickest(method, data)(np.repeat(theta, data.count, axis=0), which)
        with np.errstate(invalid="ignore"):
            return np.subtract(*values.reshape(2, len(steps), data.count)) / (2 * SPAN)

    # Laplace is neither quick nor accurate on a copula's sharp tails.
    cheapest = [] if exact and isinstance(engine.grid_form, Network) else [engine.main]
    wanted, errors = slopes(reference), {}
    for method in [*cheapest, *others]:
        misses = np.nan_to_num(slopes(method) - wanted, nan=1.0)[np.isfinite(wanted)]
        errors[method.name] = float(np.sqrt(np.mean(misses**2))) if misses.size else 0.0
        if errors[method.name] < ACCURATE:
            break
    else:
        method = reference if exact else engine.methods()[min(errors, key=errors.__getitem__)]
    fitting = replace(fitting, error=errors.get(method.name, 0.0))
    if method is not engine.main and errors.get(engine.main.name, np.inf) < CORRECTABLE:
        return replace(fitting, refiner=method.name)
    return replace(fitting, method=method.name)
