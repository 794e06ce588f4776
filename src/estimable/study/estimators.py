"""Run one estimator on one chunk of design data sets. A task can run in any process."""

from dataclasses import dataclass, field, replace

import numpy as np

from estimable.diagnosis.bench import Bench
from estimable.diagnosis.fitting import Fitting
from estimable.inference.data import Data, Flags, Floats, Indices
from estimable.inference.engine import Engine
from estimable.inference.laplace import ROUGH
from estimable.inference.marginals import marginal_modes
from estimable.inference.maxima import find_maxima
from estimable.inference.method import Likelihood
from estimable.inference.paper_checks import paper_checks
from estimable.inference.posterior import Posterior
from estimable.inference.states import marginal_state_modes, state_modes
from estimable.model.model import Model
from estimable.results import outcomes
from estimable.results.check import Settings

# Operations that quadrature may spend on the slices of one posterior.
QUADRATURE_BUDGET = 6e6
SMALL = 1e9  # operations on the fits of one horizon: about half a second


@dataclass(frozen=True)
class Job:
    """One horizon of a study."""

    model: Model
    steps: int
    longest: int
    settings: Settings
    fitting: Fitting

    def prepare(self, points: Floats) -> tuple[Engine, Posterior]:
        bench = Bench(self.model.structure, self.steps, self.longest)
        data = Data.simulated(bench.structure, points, self.steps, bench.room)
        return bench.engine, self.fitting.posterior(bench.engine, data, not self.is_small)

    @property
    def is_small(self) -> bool:
        """Whether NumPy, on one thread, finds all the maxima before JAX would have started."""
        structure, settings = self.model.structure, self.settings
        engine = Bench(structure, self.steps).engine
        if not engine.is_static or structure.continuous or "marginal" in settings.estimators:
            return False
        values = settings.K * 3 * (len(structure.parameters) + 2) ** 2
        # Where a step waits for the one before, each of its operations is a call of its own.
        values += 200_000 * bool(structure.initial)
        return values * self.longest * structure.series * (engine.main.cost + 5) < SMALL


@dataclass
class Fits:
    """The first axis runs over data sets. Values are meaningless where none was found."""

    values: Floats  # complete parameter vectors
    outcome: np.ndarray
    on_bound: Flags  # (n, parameters)
    local_variance: Floats | None = None  # of the parameters, then of the derived quantities
    states: Floats | None = None
    diagnostics: dict[str, Floats] = field(default_factory=dict)


def run_estimator(job: Job, method: str, points: Floats) -> Fits:
    """`method` is "joint", "likelihood", "quadrature" or "mcmc"."""
    engine, posterior = job.prepare(points)
    which = np.arange(len(points))
    if method == "mcmc":
        return _by_mcmc(job, engine, posterior, which)
    if method != "joint":
        posterior = job.fitting.refined(engine, posterior)
    if method == "quadrature":
        return _by_quadrature(job, engine, posterior, which)
    if method == "joint" and engine.joint:
        joint = replace(posterior.likelihood, method=engine.joint, joint=True)
        posterior = replace(posterior, likelihood=joint, step=min(posterior.step, 0.01))
    return by_maximum(job, engine, posterior, which)


def by_maximum(job: Job, engine: Engine, posterior: Posterior, which: Indices) -> Fits:
    space = posterior.space
    if job.settings.paper:
        maxima = find_maxima(posterior, which)
        paper_checks(posterior, which, maxima)
    else:
        maxima = find_maxima(posterior, which, job.fitting.twins)
        if engine.edges:
            maxima.outcome[~maxima.found] = outcomes.AT_EDGE
    theta = space.complete(maxima.values)
    with np.errstate(all="ignore"):
        slopes = space.gradients(space.structure.derived.values(), theta)[..., space.free]
        own = np.full(theta.shape, np.nan)
        own[:, space.free] = np.where(maxima.on_bound, np.nan, (maxima.root**2).sum(axis=2))
        local_variance = np.hstack([own, ((slopes @ maxima.root) ** 2).sum(axis=2)])
    fits = _fits(engine, posterior, maxima.values, maxima.outcome, maxima.on_bound)
    fits.local_variance = local_variance
    if fits.states is not None and (found := maxima.found).any():
        smoother = _smoother(engine, posterior.likelihood)
        fits.states[found] = state_modes(engine.states, smoother, theta[found], which[found])
    return fits


def _by_quadrature(job: Job, engine: Engine, posterior: Posterior, which: Indices) -> Fits:
    likelihood, space = replace(posterior.likelihood, tolerance=ROUGH), posterior.space
    size = len(space.truth)
    cost = (likelihood.method.cost + 10) * job.steps * space.structure.series + 300 * size
    most_nodes = int(min(QUADRATURE_BUDGET / (5 * size * cost), 256))
    result = marginal_modes(replace(posterior, likelihood=likelihood), which, most_nodes)
    fits = _fits(engine, posterior, result.values, result.outcome, result.on_bound)
    fits.diagnostics["mode_error"] = result.error
    if fits.states is not None:
        exact = None
        if job.fitting.state_method and likelihood.method is engine.main:
            exact = replace(likelihood, method=engine.methods()[job.fitting.state_method])
        smoother = _smoother(engine, likelihood)
        for rows, nodes, weights in result.summaries:
            fits.states[rows] = marginal_state_modes(
                engine.states, smoother, exact, space.complete(nodes), weights, which[rows]
            )
    return fits


def _by_mcmc(job: Job, engine: Engine, posterior: Posterior, which: Indices) -> Fits:
    from estimable.inference.mcmc import sample_modes

    paper, seed = job.settings.paper, job.settings.seed
    result = sample_modes(engine, posterior, which, sampler="nuts" if paper else "hmc", seed=seed)
    fits = _fits(engine, posterior, result.values, result.outcome, result.on_bound)
    fits.diagnostics = {"rhat": result.rhat, "ess": result.ess}
    fits.diagnostics["divergences"] = result.divergences.astype(float)
    if fits.states is not None:
        fits.states = result.states
    return fits


def _fits(
    engine: Engine, posterior: Posterior, values: Floats, outcome: np.ndarray, on_bound: Flags
) -> Fits:
    space, data = posterior.space, posterior.likelihood.data
    flags = np.zeros((len(values), len(space.free)), dtype=bool)
    flags[:, space.free] = on_bound
    shape = (len(values), space.structure.series, data.steps, len(engine.states))
    states = np.full(shape, np.nan) if engine.has_hidden_states else None
    return Fits(space.complete(values), outcome, flags, states=states)


def _smoother(engine: Engine, likelihood: Likelihood) -> Likelihood:
    return replace(likelihood, method=engine.smoother(likelihood.method))
