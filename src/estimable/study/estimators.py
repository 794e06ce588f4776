"""Run one estimator on one chunk of design data sets. A task can run in any process."""

from dataclasses import dataclass, field, replace

import numpy as np

from estimable.arrays import Flags, Floats, Indices
from estimable.diagnosis.fit_setup import FitSetup
from estimable.diagnosis.scenario import Scenario
from estimable.estimation.distant import PILOTS, Region, highest_maxima, map_region
from estimable.estimation.intervals import standard_deviations
from estimable.estimation.marginals import marginal_modes
from estimable.estimation.maxima import straightened
from estimable.estimation.paper_checks import paper_checks
from estimable.estimation.posterior import Posterior
from estimable.estimation.space import Space
from estimable.estimation.states import marginal_state_modes, state_modes
from estimable.likelihood.data import Data
from estimable.likelihood.laplace.mode import ROUGH
from estimable.likelihood.method import Likelihood
from estimable.likelihood.methods import Methods
from estimable.model.simulate import noise_dimension
from estimable.points.design import design
from estimable.readers.model import Model
from estimable.results.check import Horizon, Settings

# Operations that quadrature may spend on the slices of one posterior.
QUADRATURE_BUDGET = 6e6
# Operations that a survey may spend if many peaks call for it: so many, and those of so many fits.
SURVEY_BUDGET, SURVEY_SHARE = 4e9, 3000
SMALL = 1e9  # operations on the fits of one horizon: about half a second


@dataclass(frozen=True)
class Simulation:
    """One horizon of a study."""

    model: Model
    steps: int
    longest: int
    settings: Settings
    setup: FitSetup
    # Of the fixed parameters, those that each data set chooses for itself in `likelihood`.
    scanned: tuple[str, ...] = ()
    region: Region | None = None  # where else a data set may have its highest maximum

    @property
    def scanning(self) -> Simulation:
        return replace(self, setup=self.setup.scanning(self.model.structure, self.scanned))

    def prepare(self, points: Floats) -> tuple[Methods, Posterior]:
        scenario = Scenario(self.model.structure, self.steps, self.longest)
        data = Data.simulated(scenario.structure, points, self.steps, scenario.room)
        methods = scenario.methods
        # Around an ODE, a quadrature's many lanes keep NumPy as busy as compiled code.
        nested = data.structure.continuous and self.setup.method != methods.main.name
        return methods, self.setup.posterior(methods, data, not (self.is_small or nested))

    @property
    def is_small(self) -> bool:
        """Whether NumPy, on one thread, finds all the maxima before JAX would have started."""
        structure, settings = self.model.structure, self.settings
        methods = Scenario(structure, self.steps).methods
        if not methods.is_static or structure.continuous or "marginal" in settings.estimators:
            return False
        values = settings.K * 3 * (len(structure.parameters) + 2) ** 2
        # Where a step waits for the one before, each of its operations is a call of its own.
        values += 200_000 * bool(structure.initial)
        return values * self.longest * structure.series * (methods.main.cost + 5) < SMALL


@dataclass
class Fits:
    """The first axis runs over data sets. Values are meaningless where none was found."""

    values: Floats  # complete parameter vectors
    outcome: np.ndarray
    on_bound: Flags  # (n, parameters)
    distant: Flags  # at another maximum than that next to the truth
    spike: Flags  # (n, parameters): the density grows without limit towards this one's bound
    local_variance: Floats | None = None  # of the parameters, then of the derived quantities
    states: Floats | None = None
    diagnostics: dict[str, Floats] = field(default_factory=dict)


def surveyed(simulation: Simulation, horizon: Horizon) -> Simulation:
    """With the region that its data sets could prefer. The papers climb from the truth alone."""
    settings, structure = simulation.settings, simulation.model.structure
    if settings.paper or settings.estimators == ["joint"]:
        return simulation
    # Holding one at the truth is harmless only on a ridge that any data set can slide along.
    special = bool(horizon.ridge and horizon.ridge.holds_nearby is False)
    own = horizon.parameters
    scanned = [
        name
        for name in simulation.setup.fixed
        if special or own[name].observable or own[name].range
    ]
    if not scanned and len(simulation.setup.fixed) == len(own):  # nothing is left to fit
        return simulation
    half = design(noise_dimension(structure, simulation.steps), PILOTS // 2, "random")
    pilots = simulation.prepare(np.hstack([half, -half]).reshape(PILOTS, -1))[1].for_few_calls()
    setup = replace(simulation.setup, twins=straightened(pilots, simulation.setup.twins))
    simulation = replace(simulation, setup=setup, scanned=tuple(scanned))
    setup = simulation.scanning.setup
    if not len(setup.root):  # every parameter is held
        return simulation
    space = Space(structure, setup.fixed)
    pilots = replace(pilots, space=space, root=setup.root)
    rivals = setup.rivals.reshape(-1, len(space.free))[:, space.free]
    budget = SURVEY_BUDGET + SURVEY_SHARE * pilots.cost * (len(space.truth) + 2) ** 2
    return replace(simulation, region=map_region(pilots, budget, setup.twins, rivals))


def run_estimator(simulation: Simulation, method: str, points: Floats) -> Fits:
    """`method` is "joint", "likelihood", "quadrature" or "mcmc"."""
    if method == "joint":
        simulation = replace(simulation, region=None)
    elif method == "likelihood":
        simulation = simulation.scanning
    methods, posterior = simulation.prepare(points)
    which = np.arange(len(points))
    if method == "mcmc":
        return _by_mcmc(simulation, methods, posterior, which)
    if method != "joint":
        posterior = simulation.setup.refined(methods, posterior)
    if method == "quadrature":
        return _by_quadrature(simulation, methods, posterior, which)
    if method == "joint" and methods.joint:
        joint = replace(posterior.likelihood, method=methods.joint, joint=True)
        posterior = replace(posterior, likelihood=joint, step=min(posterior.step, 0.01))
    return by_maximum(simulation, methods, posterior, which)


def by_maximum(
    simulation: Simulation, methods: Methods, posterior: Posterior, which: Indices
) -> Fits:
    space = posterior.space
    maxima, distant, spike = highest_maxima(
        posterior, which, simulation.setup.twins, simulation.region
    )
    if simulation.settings.paper:
        paper_checks(posterior, which, maxima)
    theta = space.complete(maxima.values)
    with np.errstate(all="ignore"):
        variances = standard_deviations(space, maxima.values, maxima.root) ** 2
    variances[maxima.at_cliff] = np.nan
    own, size = np.full(theta.shape, np.nan), len(space.truth)
    own[:, space.free] = np.where(
        maxima.on_bound | ~posterior.root.any(axis=1), np.nan, variances[:, :size]
    )
    local_variance = np.hstack([own, variances[:, size:]])
    fits = _fits(methods, posterior, maxima.values, maxima.outcome, maxima.on_bound)
    fits.local_variance, fits.distant, fits.spike[:, space.free] = local_variance, distant, spike
    if fits.states is not None and (found := maxima.found).any():
        smoother = _smoother(methods, posterior.likelihood)
        fits.states[found] = state_modes(methods.states, smoother, theta[found], which[found])
    return fits


def _by_quadrature(
    simulation: Simulation, methods: Methods, posterior: Posterior, which: Indices
) -> Fits:
    likelihood, space = replace(posterior.likelihood, tolerance=ROUGH), posterior.space
    size = len(space.truth)
    cost = (likelihood.method.cost + 10) * simulation.steps * space.structure.series + 300 * size
    most_nodes = int(min(QUADRATURE_BUDGET / (5 * size * cost), 256))
    result = marginal_modes(
        replace(posterior, likelihood=likelihood),
        which,
        most_nodes,
        simulation.setup.twins,
        simulation.region,
    )
    fits = _fits(methods, posterior, result.values, result.outcome, result.on_bound)
    fits.diagnostics["mode_error"], fits.distant = result.error, result.distant
    if fits.states is not None:
        exact = None
        if simulation.setup.state_method and likelihood.method is methods.main:
            exact = replace(likelihood, method=methods.by_name()[simulation.setup.state_method])
        smoother = _smoother(methods, likelihood)
        for rows, nodes, weights in result.summaries:
            fits.states[rows] = marginal_state_modes(
                methods.states, smoother, exact, space.complete(nodes), weights, which[rows]
            )
    return fits


def _by_mcmc(
    simulation: Simulation, methods: Methods, posterior: Posterior, which: Indices
) -> Fits:
    from estimable.estimation.mcmc import sample_modes

    paper, seed = simulation.settings.paper, simulation.settings.seed
    result = sample_modes(methods, posterior, which, sampler="nuts" if paper else "hmc", seed=seed)
    fits = _fits(methods, posterior, result.values, result.outcome, result.on_bound)
    fits.diagnostics = {"rhat": result.rhat, "ess": result.ess}
    fits.diagnostics["divergences"] = result.divergences.astype(float)
    if fits.states is not None:
        fits.states = result.states
    return fits


def _fits(
    methods: Methods, posterior: Posterior, values: Floats, outcome: np.ndarray, on_bound: Flags
) -> Fits:
    space, data = posterior.space, posterior.likelihood.data
    flags = np.zeros((len(values), len(space.free)), dtype=bool)
    flags[:, space.free] = on_bound
    shape = (len(values), space.structure.series, data.steps, len(methods.states))
    states = np.full(shape, np.nan) if methods.has_hidden_states else None
    return Fits(
        space.complete(values),
        outcome,
        flags,
        np.zeros(len(values), dtype=bool),
        np.zeros_like(flags),
        states=states,
    )


def _smoother(methods: Methods, likelihood: Likelihood) -> Likelihood:
    return replace(likelihood, method=methods.smoother(likelihood.method))
