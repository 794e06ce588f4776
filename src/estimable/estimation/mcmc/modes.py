"""Sample each data set until its chains agree, and take each variable's mode."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimable.arrays import Flags, Floats, Indices
from estimable.errors import SettingsError
from estimable.estimation.centre import find_centres
from estimable.estimation.mcmc.chains import CHAINS, Chains, Effort, Run, Sampler
from estimable.estimation.mcmc.convergence import rhat_and_ess
from estimable.estimation.mcmc.kernel_density import kernel_modes
from estimable.estimation.mcmc.target import Form
from estimable.estimation.posterior import Posterior
from estimable.estimation.space import Stretched
from estimable.estimation.states import as_written
from estimable.likelihood.methods import Methods
from estimable.results import outcomes

RHAT_LIMIT = 1.01
# A data set whose chains miss the limit starts again with the next effort.
# NUTS is slower to forget a draw's distance from the centre, so it is thinned more.
EFFORTS = {
    "hmc": (Effort(2, 40, 1, 1, 0.8), Effort(3, 60, 2, 2, 0.85), Effort(4, 120, 5, 4, 0.9)),
    "nuts": (Effort(2, 40, 2, 3, 0.8), Effort(3, 60, 3, 4, 0.85), Effort(4, 120, 6, 5, 0.9)),
}
DIVERGING = 0.01  # a larger share of the draws calls for the next effort too
ADRIFT = 100  # usual standard deviations of an estimate


@dataclass
class SampledModes:
    values: Floats  # (n, free parameters), as written
    on_bound: Flags
    states: Floats  # (n, series, steps, states), as written
    outcome: NDArray[np.object_]
    rhat: Floats  # (n,): the largest over parameters and states
    ess: Floats  # (n,): the smallest bulk effective sample size
    divergences: Indices  # (n,)


class Draws(NamedTuple):
    """By name. States are (chain, draw, [series,] step)."""

    posterior: dict[str, Floats]
    sample_stats: dict[str, NDArray[Any]]


def sample_modes(
    methods: Methods,
    posterior: Posterior,
    which: Indices,
    *,
    sampler: Sampler = "hmc",
    seed: int = 0,
    draws: int = 500,
) -> SampledModes:
    """Kernel density modes from four chains of `draws` each. They are NaN where chains drift."""
    sampling = _Sampling(methods, posterior, which, sampler, seed, draws)
    for _ in sampling.runs():
        pass
    return sampling.modes


def sample_draws(
    methods: Methods,
    posterior: Posterior,
    index: int,
    *,
    sampler: Sampler = "hmc",
    seed: int = 0,
    draws: int = 500,
) -> Draws:
    """The draws behind `sample_modes` for one data set, in the units as written."""
    sampling = _Sampling(methods, posterior, np.array([index]), sampler, seed, draws)
    *_, run = sampling.runs()
    values, states = sampling.split(sampling.written(run.variables[0]))
    if states.shape[2] == 1:
        states = states[:, :, 0]
    space = posterior.space
    names = [name for name in space.structure.parameters if name not in space.fixed]
    named = {name: values[..., i] for i, name in enumerate(names)}
    named |= {state.name: states[..., i] for i, state in enumerate(methods.states)}
    return Draws(named, {name: stat[0] for name, stat in run.stats.items()})


class _Sampling:
    def __init__(
        self,
        methods: Methods,
        posterior: Posterior,
        which: Indices,
        sampler: Sampler,
        seed: int,
        draws: int,
    ) -> None:
        if methods.density is None:
            raise SettingsError(
                "MCMC cannot sample this model, because an observed variable has no disturbance "
                "of its own.",
                "Use quadrature (--marginal quadrature), which needs none.",
            )
        if draws < 100 or draws % 2:
            raise SettingsError(
                f"Each chain needs an even number of draws, at least 100, but got {draws}.",
                "R-hat compares the halves of the chains. Try 500.",
            )
        self.posterior, self.which, self.states = posterior, which, methods.states
        self.sampler, self.seed, self.draws = sampler, seed, draws
        data, self.chart = posterior.likelihood.data, Stretched(posterior.space)
        self.form = Form.of(methods.density, posterior.space, data)
        self.size, count = len(self.form.links), len(which)
        self.shape = (len(self.states), data.steps, data.structure.series)
        self.usual = self.chart.basis(posterior.root)
        self.centre, self.basis = self._fit()
        self.modes = SampledModes(
            np.full((count, self.size), np.nan),
            np.zeros((count, self.size), dtype=bool),
            np.full((count, *self.shape[::-1]), np.nan),
            np.full(count, outcomes.NOT_MIXED, dtype=object),
            np.full(count, np.nan),
            np.full(count, np.nan),
            np.zeros(count, dtype=np.intp),
        )

    def runs(self) -> Iterator[Run]:
        """Fills in `modes`, batch by batch. Gives the runs of which something was kept."""
        for attempt, effort in enumerate(EFFORTS[self.sampler]):
            # Chains can agree and still all miss a tail, where their trajectories diverge.
            diverged = self.modes.divergences > DIVERGING * CHAINS * self.draws
            unmixed = self.modes.outcome == outcomes.NOT_MIXED
            waiting = np.flatnonzero(unmixed | (diverged & (self.modes.outcome != outcomes.ADRIFT)))
            while len(waiting):
                width = self._width(len(waiting))
                rows, waiting = waiting[:width], waiting[width:]
                padded = np.resize(rows, width)
                which = self.which[padded]
                seeds = [[self.seed, index, attempt] for index in which]
                chains = Chains(self.form, self.posterior, self.sampler, which, seeds, effort)
                run = chains.run(self.centre[padded], self.basis[padded], self.draws)
                # Chains that mixed give way only to ones that diverge less.
                divergences = run.stats["diverging"].sum(axis=(1, 2))[: len(rows)]
                better = unmixed[rows] | (divergences < self.modes.divergences[rows])
                for i in np.flatnonzero(better):
                    self._summarise(int(rows[i]), run.variables[i].transpose(2, 0, 1).copy())
                    self.modes.divergences[rows[i]] = divergences[i]
                if better.any():
                    yield run

    def written(self, variables: Floats) -> Floats:
        """The last axis runs over the variables."""
        working = variables[..., self.size :].reshape(*variables.shape[:-1], *self.shape)
        states = np.moveaxis(as_written(self.states, np.moveaxis(working, -3, 0)), 0, -3)
        values = self.chart.outward(variables[..., : self.size])
        return np.concatenate([values, states.reshape(*values.shape[:-1], -1)], axis=-1)

    def split(self, variables: Floats) -> tuple[Floats, Floats]:
        """The parameters, and the states as (..., series, steps, states)."""
        states = variables[..., self.size :].reshape(*variables.shape[:-1], *self.shape)
        return variables[..., : self.size], states.swapaxes(-1, -3)

    def _fit(self) -> tuple[Floats, Floats]:
        """The peak of each marginal posterior nearest the truth, and a root of its covariance."""
        climb = find_centres(self.posterior, self.chart, self.which)
        peaked = climb.converged
        return (
            np.where(peaked[:, None], climb.point, self.chart.origin),
            np.where(peaked[:, None, None], climb.basis, self.usual),
        )

    def _width(self, waiting: int) -> int:
        """Data sets in a batch. Each width is compiled anew, so there are only two."""
        states, steps, series = self.shape
        numbers = CHAINS * self.draws * (self.size + max(states, 1) * steps * series)
        wide = int(np.clip(2**24 // numbers, 1, max(64 // series, 1)))
        narrow = min(wide, 4)
        return wide if waiting > 2 * narrow else narrow

    def _summarise(self, row: int, variables: Floats) -> None:
        """From draws shaped (variables, chains, draws)."""
        modes, space = self.modes, self.posterior.space
        flat = variables.reshape(len(variables), -1)
        offsets = np.linalg.solve(self.usual, flat[: self.size] - self.centre[row, :, None])
        # A state that the data fix varies by rounding alone, and has nothing to converge to.
        moving = np.ptp(flat, axis=1) > 1e-12 * np.abs(flat[:, 0])
        if not moving[: self.size].all():
            modes.outcome[row] = outcomes.UNDEFINED
            return
        with np.errstate(all="ignore"):
            rhat, ess = rhat_and_ess(variables[moving])
        modes.rhat[row], modes.ess[row] = rhat.max(initial=1.0), ess.min(initial=np.inf)
        found, rising = kernel_modes(flat, self.written)
        values, modes.states[row] = self.split(found)
        bounds = space.nearest_bound(values)
        spread = self.chart.outward(flat[: self.size].T).std(axis=0)
        gap = np.abs(values - bounds) / spread
        modes.on_bound[row] = gap < np.where(rising[: self.size], 0.3, 0.01)
        modes.values[row] = np.where(modes.on_bound[row], bounds, values)
        if modes.rhat[row] < RHAT_LIMIT:
            modes.outcome[row] = outcomes.ON_BOUND if modes.on_bound[row].any() else outcomes.FOUND
        elif np.mean((np.abs(offsets) > ADRIFT).any(axis=0)) > 0.1:
            modes.outcome[row] = outcomes.ADRIFT
            modes.values[row], modes.states[row], modes.on_bound[row] = np.nan, np.nan, False
        else:
            modes.outcome[row] = outcomes.NOT_MIXED
