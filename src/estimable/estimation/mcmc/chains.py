"""Run BlackJAX's HMC or NUTS on many data sets at once.

One compiled call is one transition of every chain. Python does the rest, so the code stays small
and Ctrl-C is heard at once. A data set's chains depend on its own seed and on nothing in the batch.
"""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Literal, NamedTuple

import blackjax
import jax
import numpy as np
from blackjax.mcmc.hmc import HMCInfo
from blackjax.mcmc.integrators import IntegratorState, yoshida_coefficients
from numpy.typing import NDArray

from estimable.arrays import Floats, Indices
from estimable.estimation.mcmc.target import FRAME_AXES, Form, Frame, Target
from estimable.estimation.posterior import Posterior
from estimable.stopping import checkpoint

Sampler = Literal["hmc", "nuts"]

CHAINS = 4
# On N(0, I), a trajectory of length pi / 2 ends independent of its start. Going a little further
# makes up for the rejections.
LENGTH = 1.9

_LOCK = threading.Lock()


@dataclass(frozen=True)
class Effort:
    windows: int  # of warm-up; after each but the last, the parameters are whitened anew
    window: int  # transitions in each
    thinning: int
    depth: int  # HMC: multiplies the steps that N(0, I) needs. NUTS: the most doublings.
    acceptance: float


class Run(NamedTuple):
    variables: Floats  # (n, chains, draws, variables), in the order of `Target.variables`
    stats: dict[str, NDArray[Any]]  # each (n, chains, draws), by ArviZ's names


def _three_stages(log_density: Callable[[Any], Any], _: Any) -> Callable[[Any, Any], Any]:
    """BlackJAX's `yoshida` integrator for unit masses, as a loop, so that the gradient compiles
    once. Near N(0, I) it loses far less energy than three leapfrog steps do."""
    kicks, drifts = np.array(yoshida_coefficients[::2]), np.array(yoshida_coefficients[1::2])

    def integrate(state: IntegratorState, step: Any) -> IntegratorState:
        def stage(state: Any, lengths: Any) -> tuple[IntegratorState, None]:
            position = state.position + step * lengths[0] * state.momentum
            value, slope = jax.value_and_grad(log_density)(position)
            momentum = state.momentum + step * lengths[1] * slope
            return IntegratorState(position, momentum, value, slope), None

        state = state._replace(momentum=state.momentum + step * kicks[0] * state.logdensity_grad)
        return jax.lax.scan(stage, state, (drifts, kicks[1:]))[0]

    return integrate


class _Compiled:
    """The functions of one target for a batch of chains, each compiled when first called."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._executables: dict[tuple[str, int], Callable[..., Any]] = {}

    def start(self, position: Any, frame: Frame) -> Any:
        def init(position: Any, frame: Frame) -> Any:
            return blackjax.hmc.init(position, lambda x: self.target.log_density(x, frame))

        return self._call("start", init, (), position, frame)

    def variables(self, position: Any, frame: Frame) -> Any:
        return self._call("variables", self.target.variables, (), position, frame)

    def hmc(self, key: Any, frame: Frame, state: Any, step: Floats, steps: int) -> Any:
        advance = partial(self._advance, blackjax.hmc.build_kernel(_three_stages))
        return self._call("hmc", advance, (0, 0, None), key, frame, state, step, np.int32(steps))

    def nuts(self, key: Any, frame: Frame, state: Any, step: Floats, doublings: int) -> Any:
        advance = partial(self._advance, blackjax.nuts.build_kernel(), limit=doublings)
        return self._call(f"nuts {doublings}", advance, (0, 0), key, frame, state, step)

    def _call(self, name: str, function: Any, later_axes: tuple[Any, ...], *args: Any) -> Any:
        key = name, len(args[0])
        if key not in self._executables:
            with _LOCK:  # so that two threads never compile the same code
                if key not in self._executables:
                    batched = jax.jit(jax.vmap(function, (0, FRAME_AXES, *later_axes)))
                    self._executables[key] = batched.lower(*args).compile()
        return self._executables[key](*args)

    def _advance(
        self, kernel: Any, key: Any, frame: Frame, state: Any, step: Any, limit: Any
    ) -> Any:
        key = jax.random.wrap_key_data(key, impl="threefry2x32")
        log_density = partial(self.target.log_density, frame=frame)
        state, info = kernel(key, state, log_density, step, np.ones(self.target.dimension), limit)
        energy = info.energy
        if isinstance(info, HMCInfo):  # its energy is the proposal's; ArviZ wants the draw's
            at_start = info.momentum @ info.momentum / 2 - state.logdensity
            energy = jax.numpy.where(info.is_accepted, energy, at_start)
        return state, {
            "acceptance_rate": info.acceptance_rate,
            "diverging": info.is_divergent,
            "energy": energy,
            "n_steps": info.num_integration_steps,
        }


@lru_cache(maxsize=32)
def _remembered(form: Form, steps: int, series: int) -> _Compiled:
    return _Compiled(Target(form, steps, series))


class Chains:
    """Four chains for each data set in `which`."""

    def __init__(
        self,
        form: Form,
        posterior: Posterior,
        sampler: Sampler,
        which: Indices,
        seeds: list[list[int]],
        effort: Effort,
    ) -> None:
        self._space, self._data = posterior.space, posterior.likelihood.data
        with _LOCK:
            self._code = _remembered(form, self._data.steps, self._data.structure.series)
        self._which, self._effort = which, effort
        self._generators = [np.random.default_rng(seed) for seed in seeds]
        if sampler == "hmc":
            steps = effort.depth * math.ceil(0.25 * self._code.target.dimension**0.25)
            self._transition = partial(self._code.hmc, steps=steps)
            self._longest_step = LENGTH / steps
        else:
            self._transition = partial(self._code.nuts, doublings=effort.depth)
            self._longest_step = 0.8
        self._step = np.full(len(which) * CHAINS, self._longest_step)

    def run(self, centre: Floats, basis: Floats, draws: int) -> Run:
        """They start around `centre`, with the covariance root `basis`."""
        table, stats = np.empty((len(self._step), draws, self._code.target.reported)), []
        with jax.enable_x64(True), np.errstate(all="ignore"):
            self._warm_up(centre, basis)
            for count, (key, jitter) in enumerate(self._randomness(draws * self._effort.thinning)):
                stats.append(self._advance(key, jitter))
                draw, since = divmod(count, self._effort.thinning)
                if since == 0:
                    table[:, draw] = self._code.variables(self._state.position, self._frame)
        shape = (len(self._which), CHAINS, draws, -1)
        every = {name: np.stack([s[name] for s in stats], 1).reshape(shape) for name in stats[0]}
        kept = {name: values[..., 0] for name, values in every.items()}
        kept["diverging"] = every["diverging"].sum(axis=-1) > 0
        return Run(table.reshape(shape), kept)

    def _warm_up(self, centre: Floats, basis: Floats) -> None:
        target, size = self._code.target, centre.shape[1]
        position = np.vstack([g.normal(size=(CHAINS, target.dimension)) for g in self._generators])
        for window in range(self._effort.windows):
            self._settle(position, centre, basis)
            seen = self._tune()
            if window + 1 < self._effort.windows:
                mean, root = _moments(seen.reshape(len(centre), -1, size))
                centre, basis = centre + np.einsum("nij,nj->ni", basis, mean), basis @ root
                position = np.array(self._state.position)
                offsets = position[:, :size].reshape(-1, CHAINS, size) - mean[:, None]
                position[:, :size] = (offsets @ np.linalg.inv(root).mT).reshape(-1, size)
        self._step = np.repeat(np.exp(np.log(self._step).reshape(-1, CHAINS).mean(axis=1)), CHAINS)

    def _settle(self, position: Floats, centre: Floats, basis: Floats) -> None:
        """Take up new coordinates. A chain that is out of the domain moves towards the centre."""
        frame = self._code.target.frame(self._space, self._data, self._which, centre, basis)

        def for_each_chain(axis: int, part: Any) -> Any:
            return jax.tree.map(lambda array: np.repeat(array, CHAINS, axis), part)

        parts = zip(FRAME_AXES, frame, strict=True)
        self._frame = jax.device_put(
            Frame(*(part if axis is None else for_each_chain(axis, part) for axis, part in parts))
        )
        for _ in range(8):
            self._state = self._code.start(position, self._frame)
            slopes = np.asarray(self._state.logdensity_grad)
            inside = np.isfinite(np.asarray(self._state.logdensity) + slopes.sum(axis=1))
            # A slope far above that of N(0, I) is a cliff, on which a chain would stick.
            inside &= (slopes**2).mean(axis=1) < 25
            if inside.all():
                break
            position = np.where(inside[:, None], position, position / 2)

    def _tune(self) -> Floats:
        """Steer each chain's step size. Gives the whitened parameters: (chains, draws, p)."""
        seen = []
        for count, (key, jitter) in enumerate(self._randomness(self._effort.window)):
            acceptance = np.nan_to_num(self._advance(key, jitter)["acceptance_rate"])
            change = np.exp((acceptance - self._effort.acceptance) / (2 + count) ** 0.6)
            self._step = np.minimum(self._step * change, 1.2 * self._longest_step)
            seen.append(np.asarray(self._state.position)[:, : self._code.target.parameters].copy())
        self._step = np.minimum(self._step, self._longest_step)
        return np.stack(seen[5:], axis=1)

    def _randomness(self, count: int) -> Any:
        """Each transition's keys, and factors that keep the step sizes from resonating."""
        shape = (count, CHAINS)
        keys = [g.integers(2**32, size=(*shape, 2), dtype=np.uint32) for g in self._generators]
        jitters = [g.uniform(0.8, 1.2, shape) for g in self._generators]
        return zip(np.hstack(keys), np.hstack(jitters), strict=True)

    def _advance(self, key: Any, jitter: Floats) -> dict[str, NDArray[Any]]:
        checkpoint()
        step = self._step * jitter
        self._state, stats = self._transition(key, self._frame, self._state, step)
        stats |= {"lp": self._state.logdensity, "step_size": step}
        return {name: np.array(values) for name, values in stats.items()}


def _moments(draws: Floats) -> tuple[Floats, Floats]:
    """The mean and a covariance root of (n, draws, p), drawn towards N(0, I) if draws are few."""
    _, count, size = draws.shape
    trust = count / (count + 10 * size)
    mean = draws.mean(axis=1)
    offsets = draws - mean[:, None]
    variances, axes = np.linalg.eigh(offsets.mT @ offsets / count)
    return trust * mean, axes * np.sqrt(trust * np.abs(variances) + 1 - trust)[:, None]
