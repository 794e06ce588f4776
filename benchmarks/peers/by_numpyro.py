"""NumPyro's NUTS, compiled once for all data sets and chains."""

import time
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer import MCMC, NUTS

from benchmarks.peers import CHAINS, DRAWS, WARMUP, Timed

jax.config.update("jax_enable_x64", True)

# From unbounded coordinates and one data set to the log density and the variables as written.
Density = Callable[[jax.Array, jax.Array], tuple[jax.Array, jax.Array]]


def _slides(u: jax.Array, z: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Centred, since the data say as much about each state as its past does."""
    a, x = jnp.tanh(u[0]), u[1:]
    squares = jnp.sum((x[1:] - a * x[:-1]) ** 2 + (z - a * x[1:]) ** 2)
    return (1 - len(z)) * jnp.log1p(-a * a) - squares / (2 * (1 - a * a)), jnp.append(a, x)


def _volatility(u: jax.Array, r: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Non-centred, since the data say little about each state."""
    mu, phi, sigma, eta = u[0], jnp.tanh(u[1]), jnp.exp(u[2]), u[3:]
    first = eta[0] / jnp.sqrt(1 - phi**2)
    _, rest = jax.lax.scan(lambda x, shock: (phi * x + shock,) * 2, first, eta[1:])
    h = mu + sigma * jnp.append(first, rest)
    density = jnp.log1p(-(phi**2)) + u[2] - jnp.sum(eta**2 + h + r**2 * jnp.exp(-h)) / 2
    return density, jnp.append(jnp.array([mu, phi, sigma]), h)


def slides_draws(data: np.ndarray, truth: dict[str, float]) -> Timed:
    start = np.tile([np.arctanh(truth["a"]), truth["x0"]], (len(data), 1))
    return _sample(_slides, np.hstack([start, data / truth["a"]]), data, together=True)


def volatility_draws(data: np.ndarray, truth: dict[str, float]) -> Timed:
    start = np.tile([truth["mu"], np.arctanh(truth["phi"]), np.log(truth["sigma"])], (len(data), 1))
    return _sample(_volatility, np.hstack([start, 0 * data]), data, together=False)


def _sample(density: Density, starts: np.ndarray, data: np.ndarray, together: bool) -> Timed:
    """`together` runs the chains under `vmap`, which pays where their trees are alike in depth."""

    def chain(inputs: tuple[jax.Array, ...]) -> jax.Array:
        key, start, series = inputs
        kernel = NUTS(potential_fn=lambda u: -density(u, series)[0])
        sampler = MCMC(kernel, num_warmup=WARMUP, num_samples=DRAWS, progress_bar=False)
        sampler.run(key, init_params=start)
        return jax.vmap(lambda u: density(u, series)[1])(sampler.get_samples())

    keys = jax.random.split(jax.random.PRNGKey(0), CHAINS * len(data))
    inputs = keys, starts.repeat(CHAINS, axis=0), data.repeat(CHAINS, axis=0)
    chains = jax.vmap(chain) if together else partial(jax.lax.map, chain)
    compiled = jax.jit(chains).lower(inputs).compile()
    started = time.perf_counter()
    draws = np.asarray(compiled(inputs))
    seconds = (time.perf_counter() - started) / len(data)
    return Timed(seconds, draws.reshape(len(data), CHAINS, DRAWS, -1))
