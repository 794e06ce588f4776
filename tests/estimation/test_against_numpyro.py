"""The default marginal modes against long NUTS runs of densities written here from scratch."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import stats
from jax.scipy.special import expit, log_ndtr, ndtr
from known import build
from scipy.ndimage import gaussian_filter1d

import estimable

numpyro = pytest.importorskip("numpyro")
pytestmark = pytest.mark.slow

DATA_SETS, CHAINS, WARMUP, DRAWS = 4, 8, 300, 2500


class Case(NamedTuple):
    model: estimable.Model
    T: int
    # From unbounded coordinates and a data set to the log density there, and to the parameters
    # and states, each on an unbounded scale.
    density: Callable
    links: list  # from those scales to the units as written: each parameter's, then the states'


def identity(x):
    return x


def log_beta(logit, a, b):
    """Of the logit of a Beta(a, b) variable."""
    return a * jax.nn.log_sigmoid(logit) + b * jax.nn.log_sigmoid(-logit)


def autoregression(observation, log_observation, level, T):
    """A stationary AR(1) state, sampled through its disturbances."""
    model = build(
        f"x[t] = mu + phi * (x[t-1] - mu) + sigma * eta[t]; {observation}",
        noise="eta",
        parameters={
            "mu": {"value": level, "prior": f"Normal({level}, 1)"},
            "phi": {"value": 0.8, "lower": 0, "upper": 1, "prior": "Beta(9, 3)"},
            "sigma": {"value": 0.5, "lower": 0, "prior": "Gamma(6, 10)"},
        },
        initial={"x": "mu + sigma / sqrt(1 - phi^2) * eta"},
    )

    def density(u, data):
        mu, phi, sigma, eta = u[0], expit(u[1]), jnp.exp(u[2]), u[3:]
        first = eta[0] / jnp.sqrt(1 - phi**2)
        _, rest = jax.lax.scan(lambda x, shock: (phi * x + shock,) * 2, first, eta[1:])
        x = mu + sigma * jnp.append(first, rest)
        prior = stats.norm.logpdf(mu, level) + log_beta(u[1], 9, 3) + 6 * u[2] - 10 * sigma
        return prior + jnp.sum(log_observation(data[:, 0], x) - eta**2 / 2), jnp.append(u[:3], x)

    return Case(model, T, density, [identity, expit, jnp.exp, identity])


def poisson():
    return autoregression("y[t] ~ Poisson(exp(x[t]))", lambda y, x: y * x - jnp.exp(x), 1, 30)


def volatility():
    return autoregression(
        "y[t] ~ Normal(0, exp(x[t] / 2))", lambda y, x: -(x + y**2 * jnp.exp(-x)) / 2, 0, 40
    )


def log_clayton(log_u, log_v, tau):
    """The density of C = (u^-theta + v^-theta - 1)^(-1 / theta)."""
    theta = 2 * tau / (1 - tau)
    total = jnp.exp(-theta * log_u) + jnp.exp(-theta * log_v) - 1
    return jnp.log1p(theta) - (1 + theta) * (log_u + log_v) - (2 + 1 / theta) * jnp.log(total)


def log_gumbel(log_u, log_v, tau):
    """The density of C = exp(-((-log u)^theta + (-log v)^theta)^(1 / theta))."""
    theta = 1 / (1 - tau)
    total = (-log_u) ** theta + (-log_v) ** theta
    root = total ** (1 / theta)
    powers = (theta - 1) * jnp.log(log_u * log_v) + (1 / theta - 2) * jnp.log(total)
    return powers + jnp.log(root + theta - 1) - root - log_u - log_v


def copula():
    tau = {"value": 0.5, "lower": 0, "upper": 1, "prior": "Beta(12, 12)"}
    model = build(
        "v[t] ~ GumbelCopula(v[t-1], tau_v);"
        "y[t] ~ ClaytonCopula(v[t], tau_y); z[t] ~ GumbelCopula(v[t], tau_z)",
        observed="y z",
        noise="eta",
        parameters={"tau_v": tau, "tau_y": tau, "tau_z": tau},
        initial={"v": "Phi(eta)"},
    )

    def density(u, data):
        (tau_v, tau_y, tau_z), scores, (log_y, log_z) = expit(u[:3]), u[3:], jnp.log(data.T)
        log_v = log_ndtr(scores)
        chain = log_gumbel(log_v[1:], log_v[:-1], tau_v).sum()
        seen = log_clayton(log_y, log_v, tau_y) + log_gumbel(log_z, log_v, tau_z)
        return log_beta(u[:3], 12, 12).sum() + chain + jnp.sum(seen - scores**2 / 2), u

    return Case(model, 20, density, [expit, expit, expit, ndtr])


def sample(case, data):
    """Draws as (data sets, variables, chains, draws)."""

    def chain(key, series):
        kernel = numpyro.infer.NUTS(
            potential_fn=lambda u: -case.density(u, series)[0], target_accept_prob=0.99
        )
        run = numpyro.infer.MCMC(kernel, num_warmup=WARMUP, num_samples=DRAWS, progress_bar=False)
        run.run(key, init_params=jnp.zeros(len(case.links) - 1 + case.T))
        variables = jax.vmap(lambda u: case.density(u, series)[1])(run.get_samples())
        return variables, run.get_extra_fields()["diverging"]

    keys = jax.random.split(jax.random.PRNGKey(0), CHAINS * len(data))
    draws, diverging = jax.lax.map(lambda pair: chain(*pair), (keys, data.repeat(CHAINS, axis=0)))
    assert diverging.mean() < 1e-3, "the reference is unsound"
    return np.asarray(draws).reshape(len(data), CHAINS, DRAWS, -1).transpose(0, 3, 1, 2)


def kernel_noise(chains):
    """The standard error of the usual answer from such a run: the mode of a kernel estimate."""
    grid = np.linspace(*np.quantile(chains, [0.001, 0.999]), 801)
    width = 1.06 * np.std(chains) * chains.size**-0.2 / (grid[1] - grid[0])
    counts = np.array([np.histogram(chain, grid)[0] for chain in chains], float)
    smooth = gaussian_filter1d(counts, width, axis=1)
    resampled = np.random.default_rng(0).integers(len(chains), size=(200, len(chains)))
    return np.std(grid[smooth[resampled].sum(axis=1).argmax(axis=1)])


def sharp_mode(chains, link):
    """The mode of `link(draw)`, with far less noise than a kernel estimate has.

    A polynomial is fitted to the log of a histogram by Poisson regression. Unlike a kernel
    estimate it does not smear the peak, so skew does not shift it.
    """
    low, high = np.quantile(chains, [0.001, 0.999])
    edges = np.linspace(low, high, 61)
    counts = np.histogram(chains, edges)[0]
    widths = np.diff(link(edges))
    basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(widths)), 5)
    grid = np.linspace(-1, 1, 4001)
    written = np.asarray(link((low + high) / 2 + grid * (edges[-1] - edges[1]) / 2))

    log_mean = np.log(counts + 0.5)
    for _ in range(6):
        mean = np.exp(log_mean)
        working = log_mean - np.log(widths) + counts / mean - 1
        fit = np.linalg.solve(basis.T * mean @ basis, basis.T * mean @ working)
        log_mean = basis @ fit + np.log(widths)
    return written[np.polynomial.legendre.legval(grid, fit).argmax()]


def gaps_and_noises(case, ours, data):
    """In posterior standard deviations, each as (data sets, variables)."""
    gaps, noises = np.empty((2, *ours.shape))
    links = case.links[:-1] + case.links[-1:] * case.T
    with jax.enable_x64(True):
        draws = sample(case, data)
        for index in np.ndindex(ours.shape):
            chains, link = draws[index], links[index[1]]
            assert numpyro.diagnostics.split_gelman_rubin(chains) < 1.01, "the reference is unsound"
            written = np.asarray(link(chains))
            mode, noise, spread = sharp_mode(chains, link), kernel_noise(written), np.std(written)
            gaps[index], noises[index] = (ours[index] - mode) / spread, noise / spread
    return gaps, noises


def test_the_reference_finds_the_mode_of_a_skewed_density():
    draws = np.log(np.random.default_rng(0).gamma(4, size=(CHAINS, 100_000)))
    assert sharp_mode(draws, np.exp) == pytest.approx(3, abs=0.03)


@pytest.mark.parametrize("make", [poisson, copula, volatility])
def test_default_marginal_modes_are_within_the_noise_of_long_runs(make):
    case = make()
    report = estimable.check(case.model, T=case.T, K=DATA_SETS, estimators="marginal")
    arrays, estimator = report.arrays[case.T], report[case.T].estimators["marginal"]
    found = arrays.estimates["marginal"]
    ours = np.hstack([found.parameters, found.states[:, 0, :, 0]])
    gaps, noises = gaps_and_noises(case, ours, arrays.data[:, 0])
    count, ratios = found.parameters.shape[1], {}
    for name, part in {"parameters": slice(count), "states": slice(count, None)}.items():
        gap, noise = (np.sqrt(np.nanmean(each[:, part] ** 2)) for each in (gaps, noises))
        largest = np.nanmax(np.abs(gaps[:, part]))
        print(
            f"{name} by {estimator.method}: RMS {gap:.3f} sd, max {largest:.3f}, noise {noise:.3f}"
        )
        ratios[name] = gap / noise
    assert not estimator.failures
    assert max(ratios.values()) < 1, ratios
