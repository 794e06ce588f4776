"""The ordered list of likelihood methods, and those that one model gets from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from threading import RLock
from typing import Any

import numpy as np

from estimable.errors import ModelError
from estimable.likelihood.data import Data
from estimable.likelihood.density import Density, derive, no_density
from estimable.likelihood.diffusion.method import diffusion_ladder
from estimable.likelihood.direct.method import Direct
from estimable.likelihood.discrete.form import discrete_names
from estimable.likelihood.discrete.method import discrete_ladder
from estimable.likelihood.edges import support_edges
from estimable.likelihood.effects.conditional import effects_of, given
from estimable.likelihood.effects.quadrature import AdaptiveQuadrature, Conditional
from estimable.likelihood.grid.chain import ChainGrid, chain_form
from estimable.likelihood.grid.network import network_form
from estimable.likelihood.grid.network_filter import NetworkGrid, table_rank
from estimable.likelihood.kalman.form import (
    generative,
    linear_form,
    not_linear,
    with_diffuse_starts,
)
from estimable.likelihood.kalman.method import Kalman
from estimable.likelihood.laplace.mode import Laplace
from estimable.likelihood.laplace.sampled import Sampled
from estimable.likelihood.method import Likelihood, Method
from estimable.likelihood.step import Hidden, Step, inline
from estimable.model.diffusions import motion_of
from estimable.model.simulate import true_values

# Ever more accurate methods. One that is exact stands alone.
type Ladder = Sequence[Method]

GRID_SIZES = (24, 36, 54, 80, 128, 200, 320, 512)
LARGEST_TABLE = 600_000  # cells, for one lane
SAMPLE_SIZES = (32, 128, 512, 2048)


def _diffusion(step: Step, density: Density | None) -> Ladder:
    if not (motion := motion_of(step.data.structure.equations)):
        return []
    return diffusion_ladder(motion, step.data, lambda data: Methods.of(data).ladder)


def _direct(step: Step, density: Density | None) -> Ladder:
    return [_build(Direct, density)] if density and density.is_static else []


def _kalman(step: Step, density: Density | None) -> Ladder:
    if discrete_names(step):
        return []
    # A gap in a lagged observation may leave it linear only in logs.
    linear = linear_form(step, density) or linear_form(generative(step), None)
    return [_build(Kalman, linear)] if linear else []


def _random_effects(step: Step, density: Density | None) -> Ladder:
    structure = step.data.structure
    if not (effects := effects_of(structure)):
        return []
    try:
        inner = Methods.of(replace(step.data, structure=given(structure, effects)))
    except ModelError:  # an effect is an observation's only noise
        return []
    if not inner.is_exact:
        return []
    links = {state.name: state.link for state in step.hidden}
    pairs = tuple((state.link, links[state.name]) for state in inner.states)
    conditional = _build(Conditional, effects, inner.main, pairs)
    ladder = [_build(AdaptiveQuadrature, conditional, size) for size in SAMPLE_SIZES]
    return [_build(Laplace, density), *ladder] if density and inner.is_static else ladder


def _refuse_diffuse(step: Step, density: Density | None) -> Ladder:
    """The methods from here on need a distribution for every start."""
    if step.data.structure.diffuse:
        raise not_linear(step)
    return []


def _discrete(step: Step, density: Density | None) -> Ladder:
    return discrete_ladder(step, _build) if discrete_names(step) else []


def _copula_grids(step: Step, density: Density | None) -> Ladder:
    if not (density and (network := network_form(step))):
        return []
    sizes = [size for size in (16, *GRID_SIZES) if size ** table_rank(network) < LARGEST_TABLE]
    return [_build(NetworkGrid, network, size) for size in sizes] if len(sizes) > 1 else []


def _chain_grids(step: Step, density: Density | None) -> Ladder:
    if not (density and (chain := chain_form(step, density))):
        return []
    return [_build(Laplace, density), *(_build(ChainGrid, chain, size) for size in GRID_SIZES)]


def _laplace(step: Step, density: Density | None) -> Ladder:
    if not density:
        return []
    laplace = _build(Laplace, density)
    return [laplace, *(_build(Sampled, laplace, draws) for draws in SAMPLE_SIZES)]


# The first that applies is used. `density` is None where an observation cannot be solved for a
# disturbance of its own step, a hidden draw is discrete, or an SDE is not linear.
METHODS: tuple[Callable[[Step, Density | None], Ladder], ...] = (
    _diffusion,
    _direct,
    _kalman,
    _random_effects,
    _refuse_diffuse,
    _discrete,
    _copula_grids,
    _chain_grids,
    _laplace,
)


@dataclass(frozen=True)
class Methods:
    ladder: Ladder
    step: Step
    density: Density | None
    states: tuple[Hidden, ...]  # those that are reported

    @classmethod
    def of(cls, data: Data) -> Methods:
        """Needs a few simulated data sets, on which it checks that the data have a density."""
        step, density, refusal = with_diffuse_starts(inline(data.subset(8, 2000))), None, None
        try:
            if not (discrete_names(step) or motion_of(data.structure.equations)):
                density = derive(step)
        except ModelError as error:
            refusal = error
        ladder = next(filter(None, (applies(step, density) for applies in METHODS)), [])
        if not ladder or (len(ladder) == 1 and not _is_finite(ladder[0], step.data)):
            raise refusal or no_density(step.observations[-1])
        internal = {equation.name for equation in data.structure.equations if equation.internal}
        return cls(ladder, step, density, tuple(s for s in step.hidden if s.name not in internal))

    @property
    def main(self) -> Method:
        """The cheapest."""
        return self.ladder[0]

    @property
    def is_exact(self) -> bool:
        return len(self.ladder) == 1

    @property
    def is_static(self) -> bool:
        """Whether the parameters and the data leave nothing random."""
        return bool(self.density and self.density.is_static)

    @property
    def has_hidden_states(self) -> bool:
        return bool(self.states) and not self.is_static

    @cached_property
    def joint(self) -> Method | None:
        """The method that can also maximise the states out, if the model has a joint density."""
        if self.main.has_joint:
            return self.main
        proper = self.density and not self.step.data.structure.diffuse
        return _build(Laplace, self.density) if proper else None

    @property
    def why_no_joint_density(self) -> str:
        """Of the parameters and the hidden states, for an estimator that moves them together."""
        if names := discrete_names(self.step):
            return (
                f"it moves the hidden states along slopes, and {names[0]} is discrete; the "
                "likelihood estimator sums it out, and gives its most probable path"
            )
        if motion_of(self.step.data.structure.equations):
            return "a path in continuous time has no density to maximise or sample"
        if self.step.data.structure.diffuse:
            return "a diffuse start has no density"
        return "an observation has no noise of its own, so there is no joint density"

    @cached_property
    def edges(self) -> tuple[Method, ...]:
        """Their terms are the ends of the data's range, where parameters move them."""
        if not (self.density and self.is_static):
            return ()
        ends = support_edges(self.step)
        return tuple(_build(Direct, replace(self.density, terms=(end,))) for end in ends)

    def by_name(self) -> dict[str, Method]:
        """A name is how a choice travels to another process."""
        return {method.name: method for method in self.ladder}

    def smoother(self, method: Method) -> Method:
        return method if method.has_states else self.main


def _is_finite(method: Method, data: Data) -> bool:
    data = data.subset(2, 50)
    truth = np.tile(true_values(data.structure), (data.count, 1))
    likelihood = Likelihood(method, data, compiled=False, tolerance=1e-4)
    return bool(np.isfinite(likelihood(truth, np.arange(data.count))).any())


_LOCK = RLock()


@lru_cache(maxsize=64)
def _remembered(kind: Callable[..., Any], *form: Any) -> Any:
    return kind(*form)


def _build[Built](kind: Callable[..., Built], *form: Any) -> Built:
    """Equal forms share one method, and with it the compiled code."""
    with _LOCK:
        return _remembered(kind, *form)
