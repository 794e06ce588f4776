"""Run BlackJAX's HMC or NUTS on many data sets at once.

One compiled call is one transition of every chain. Python does the rest, so the code stays small
and Ctrl-C is heard at once. A data set's chains depend on its own seed and on nothing in the batch.
"""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import blackjax
import jax
import numpy as np
from blackjax.mcmc.integrators import IntegratorState, yoshida_coefficients
from numpy.typing import NDArray

from estimable.inference.data import Floats, Indices
from estimable.inference.mcmc.target import FRAME_AXES, Form, Frame, Target
from estimable.inference.posterior import Posterior

Sampler = Literal["hmc", "nuts"]

CHAINS = 4
# On N(0, I), a trajectory of length pi / 2 ends independent of its start. Going a little further
# makes up for the rejections.
LENGTH = 1.9
DOUBLINGS = 4
WINDOW = 40  # transitions in each part of the warm-up

_LOCK = threading.Lock()


@dataclass(frozen=True)
class Effort:
    windows: int  # of warm-up; after each but the last, the parameters are whitened anew
    thinning: int
    fineness: int  # how many times finer the leapfrog steps are than N(0, I) needs
    acceptance: float


class Run(NamedTuple):
    variables: Floats  # (n, variables, chains, draws), in the order of `Target.variables`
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

    def __init__(self, target: Target, sampler: Sampler) -> None:
        self.target, self._sampler = target, sampler
        self._executables: dict[tuple[str, int], Callable[..., Any]] = {}

    def start(self, position: Any, frame: Frame) -> Any:
        return self._call(self._start, (0, FRAME_AXES), position, frame)

    def variables(self, position: Any, frame: Frame) -> Any:
        return self._call(self.target.variables, (0, FRAME_AXES), position, frame)

    def advance(self, key: Any, frame: Frame, state: Any, step: Floats, leaps: int) -> Any:
        axes = (0, FRAME_AXES, 0, 0, None)
        return self._call(self._advance, axes, key, frame, state, step, np.int32(leaps))

    def _call(self, function: Callable[..., Any], axes: tuple[Any, ...], *args: Any) -> Any:
        name = function.__name__, len(args[0])
        if name not in self._executables:
            with _LOCK:  # so that two threads never compile the same code
                if name not in self._executables:
                    batched = jax.jit(jax.vmap(function, axes))
                    self._executables[name] = batched.lower(*args).compile()
        return self._executables[name](*args)

    def _start(self, position: Any, frame: Frame) -> Any:
        return blackjax.hmc.init(position, lambda x: self.target.log_density(x, frame))

    def _advance(self, key: Any, frame: Frame, state: Any, step: Any, leaps: Any) -> Any:
        nuts = self._sampler == "nuts"
        kernel = blackjax.nuts.build_kernel() if nuts else blackjax.hmc.build_kernel(_three_stages)
        state, info = kernel(
            jax.random.wrap_key_data(key, impl="threefry2x32"),
            state,
            lambda x: self.target.log_density(x, frame),
            step,
            np.ones(self.target.dimension),
            DOUBLINGS if nuts else leaps,
        )
        return state, {
            "acceptance_rate": info.acceptance_rate,
            "diverging": info.is_divergent,
            "energy": info.energy,
            "n_steps": info.num_integration_steps,
        }


@lru_cache(maxsize=32)
def _remembered(form: Form, steps: int, series: int, sampler: Sampler) -> _Compiled:
    return _Compiled(Target(form, steps, series), sampler)


class Chains:
    """Four chains for each data set in `which`, which start around `centre` with spread `basis`."""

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
            self._code = _remembered(form, self._data.steps, self._data.structure.series, sampler)
        self._which, self._effort = which, effort
        self._generators = [np.random.default_rng(seed) for seed in seeds]
        self._leaps = effort.fineness * math.ceil(0.25 * self._code.target.dimension**0.25)
        self._longest_step = LENGTH / self._leaps if sampler == "hmc" else 0.8
        self._step = np.full(len(which) * CHAINS, self._longest_step)

    def run(self, centre: Floats, basis: Floats, draws: int) -> Run:
        with jax.enable_x64(True), np.errstate(all="ignore"):
            self._warm_up(centre, basis)
            thinning, variables, stats = self._effort.thinning, [], []
            for count, (key, jitter) in enumerate(self._randomness(draws * thinning), 1):
                stats.append(self._advance(key, jitter))
                if count % thinning == 0:
                    variables.append(
                        np.asarray(self._code.variables(self._state.position, self._frame))
                    )
        shape = (len(self._which), CHAINS, draws, -1)
        every = {name: np.stack([s[name] for s in stats], 1).reshape(shape) for name in stats[0]}
        kept = {name: values[..., -1] for name, values in every.items()}
        kept["diverging"] = every["diverging"].any(axis=-1)
        table = np.stack(variables, axis=1).reshape(shape)
        return Run(np.ascontiguousarray(table.transpose(0, 3, 1, 2)), kept)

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
        for count, (key, jitter) in enumerate(self._randomness(WINDOW * self._effort.thinning)):
            acceptance = np.nan_to_num(self._advance(key, jitter)["acceptance_rate"])
            change = np.exp((acceptance - self._effort.acceptance) / (2 + count) ** 0.6)
            self._step = np.minimum(self._step * change, 1.2 * self._longest_step)
            seen.append(np.asarray(self._state.position)[:, : self._code.target.parameters].copy())
        self._step = np.minimum(self._step, self._longest_step)
        return np.stack(seen[5:], axis=1)

    def _randomness(self, count: int) -> Any:
        """For each transition, the chains' keys, and factors that keep the steps from resonating."""
        shape = (count, CHAINS)
        keys = [g.integers(2**32, size=(*shape, 2), dtype=np.uint32) for g in self._generators]
        jitters = [g.uniform(0.8, 1.2, shape) for g in self._generators]
        return zip(np.hstack(keys), np.hstack(jitters), strict=True)

    def _advance(self, key: Any, jitter: Floats) -> dict[str, NDArray[Any]]:
        step = self._step * jitter
        self._state, stats = self._code.advance(key, self._frame, self._state, step, self._leaps)
        stats |= {"lp": self._state.logdensity, "step_size": step}
        return {name: np.array(values) for name, values in stats.items()}


def _moments(draws: Floats) -> tuple[Floats, Floats]:
    """The mean and a covariance root of (n, draws, p), drawn towards N(0, I) where draws are few."""
    _, count, size = draws.shape
    trust = count / (count + 10 * size)
    mean = draws.mean(axis=1)
    offsets = draws - mean[:, None]
    variances, axes = np.linalg.eigh(offsets.mT @ offsets / count)
    return trust * mean, axes * np.sqrt(trust * np.abs(variances) + 1 - trust)[:, None]
