"""Choose the likelihood methods that a model allows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from threading import Lock
from typing import Any, TypeVar

import numpy as np

from estimable.errors import ModelError
from estimable.likelihood.data import Data
from estimable.likelihood.density import Density, derive, no_density
from estimable.likelihood.direct.method import Direct
from estimable.likelihood.edges import support_edges
from estimable.likelihood.grid.base import Grid
from estimable.likelihood.grid.chain import Chain, ChainGrid, chain_form
from estimable.likelihood.grid.network import Network, network_form
from estimable.likelihood.grid.network_filter import NetworkGrid, table_rank
from estimable.likelihood.kalman.scalar import Kalman, linear_form
from estimable.likelihood.laplace.mode import Laplace
from estimable.likelihood.laplace.sampled import Sampled
from estimable.likelihood.method import Likelihood, Method
from estimable.likelihood.step import Hidden, inline
from estimable.model.simulate import true_values

GRID_SIZES = (24, 36, 54, 80, 128, 200, 320, 512)
LARGEST_TABLE = 600_000
SAMPLE_SIZES = (32, 128, 512, 2048)

Built = TypeVar("Built")
_LOCK = Lock()


@lru_cache(maxsize=64)
def _remembered(kind: Callable[..., Any], *form: Any) -> Any:
    return kind(*form)


def _build[Built](kind: Callable[..., Built], *form: Any) -> Built:
    """Equal forms share one method, and with it the compiled code."""
    with _LOCK:
        return _remembered(kind, *form)


@dataclass(frozen=True)
class Methods:
    main: Method  # exact where the model allows, else Laplace
    joint: Method | None  # None where no observed equation can be solved for a disturbance
    density: Density | None
    grid_form: Chain | Network | None
    states: tuple[Hidden, ...]
    edges: tuple[Method, ...] = ()  # give the ends of the data's range, where parameters move them

    @classmethod
    def of(cls, data: Data) -> Methods:
        """Needs a few simulated data sets, on which it checks that the data have a density."""
        step = inline(data.subset(8, 2000))
        try:
            density = derive(step)
        except ModelError as error:
            # Noise that reaches an observation only at later steps is fine for a Kalman filter.
            if not (linear := linear_form(step, None)):
                raise
            methods = cls(_build(Kalman, linear), None, None, None, linear.states)
            if not methods.is_finite(step.data):
                raise error from None
            return methods
        grid_form = None
        main: Method | None = None
        joint: Method | None = None
        if density.is_static:
            main = joint = _build(Direct, density)
        elif linear := linear_form(step, density):
            main = _build(Kalman, linear)
            joint = main if linear.joint else None
        else:
            grid_form = network_form(step) or chain_form(step, density)
        joint = joint or _build(Laplace, density)
        edges = tuple(
            _build(Direct, replace(density, terms=(edge,)))
            for edge in (support_edges(step) if density.is_static else ())
        )
        methods = cls(main or joint, joint, density, grid_form, density.states, edges)
        if methods.is_exact and not methods.is_finite(step.data):
            raise no_density(step.observations[-1])
        return methods

    @property
    def is_exact(self) -> bool:
        return not isinstance(self.main, Laplace)

    @property
    def is_static(self) -> bool:
        return isinstance(self.main, Direct)

    @property
    def has_hidden_states(self) -> bool:
        """Whether the model has hidden variables that the data and parameters leave uncertain."""
        return bool(self.states) and not self.is_static

    def grids(self) -> list[Method]:
        """Ever finer grid filters, if the model has one random state or is a copula network."""
        if isinstance(form := self.grid_form, Network):
            sizes = [size for size in (16, *GRID_SIZES) if size ** table_rank(form) < LARGEST_TABLE]
            return [_build(NetworkGrid, form, size) for size in sizes]
        return [_build(ChainGrid, form, size) for size in GRID_SIZES] if form else []

    def samplers(self) -> list[Method]:
        return [_build(Sampled, self.main, draws) for draws in SAMPLE_SIZES]

    def by_name(self) -> dict[str, Method]:
        """All by name, which is how a choice travels to another process."""
        others = [] if self.is_exact else [*self.grids(), *self.samplers()]
        return {method.name: method for method in [self.main, *others]}

    def smoother(self, method: Method) -> Method:
        """`method`, unless it cannot follow every hidden variable."""
        partial = isinstance(method, Grid) and not method.has_states
        return self.main if partial else method

    def is_finite(self, data: Data) -> bool:
        data = data.subset(2, 50)
        truth = np.tile(true_values(data.structure), (data.count, 1))
        values = Likelihood(self.main, data, compiled=False)(truth, np.arange(data.count))
        return bool(np.isfinite(values).any())
