"""What every model comes down to, whether it was written as equations or as functions.

Symbols: a parameter or constant is `symbol(name)`; a variable, noise or input at [t-k] is
`symbol(name, k)`; the step number is `STEP`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from estimable.errors import Place
from estimable.model.parameter import Parameter
from estimable.symbolic.expression import Expr, symbol

STEP = symbol("t")


@dataclass(frozen=True)
class Distribution:
    """`sample(noise, *arguments)` maps a standard normal through the inverse CDF.

    `log_density(value, *arguments)` is NaN or -inf outside the support and for invalid arguments.
    It is None where `sample` is a plain monotone equation, from which the density is derived.
    """

    name: str
    arguments: tuple[str, ...]
    sample: Callable[..., Expr]
    log_density: Callable[..., Expr] | None
    discrete: bool = False
    # The operation that maps the real line onto the support: "exp", "logistic" or "Phi".
    link: str | None = None


@dataclass(frozen=True)
class Draw:
    """The right side of `~`. Its noise belongs to it alone."""

    distribution: Distribution
    arguments: tuple[Expr, ...]
    noise: str


@dataclass(frozen=True)
class Equation:
    """`name[t] = value`. For a draw, `value` is its sample in terms of its noise."""

    name: str
    value: Expr
    draw: Draw | None = None
    place: Place = field(default_factory=Place, compare=False)
    internal: bool = False  # made by the package, so never reported as a state


@dataclass(frozen=True)
class Schedule:
    """The steps at which a variable is measured: a list, or every so many."""

    steps: tuple[int, ...] = ()
    every: int | None = None
    gaps: tuple[tuple[int, int], ...] = ()  # (step, series) from 0, which real data lack

    def mask(self, horizon: int) -> NDArray[np.bool_]:
        steps = np.arange(1, horizon + 1)
        return steps % self.every == 0 if self.every else np.isin(steps, self.steps)

    def lanes(self, horizon: int, series: int, count: int) -> NDArray[np.bool_]:
        """The mask for `count` data sets, shaped (steps, lanes), or (steps, 1) if all agree."""
        mask = self.mask(horizon)[:, None]
        if not self.gaps:
            return mask
        mask, gaps = np.tile(mask, series), np.array(self.gaps)
        mask[tuple(gaps[gaps[:, 0] < horizon].T)] = False
        return np.tile(mask, count) if series > 1 else mask


@dataclass(frozen=True)
class Constraint:
    """An inequality over parameters, which holds where `slack` is positive."""

    text: str
    slack: Expr


@dataclass(frozen=True, eq=False)
class Structure:
    parameters: Mapping[str, Parameter]
    # Each uses only those before it at [t]. Noise and inputs appear at lag 0 only: a lagged one
    # is an internal variable.
    equations: tuple[Equation, ...]
    observed: tuple[str, ...]
    noise: tuple[str, ...]  # drawn at every step; includes the noise of each draw
    # The value at t = 1 of each `symbol(name, k)`, for every k up to the name's largest lag, in
    # terms of parameters, constants and `initial_noise`.
    initial: Mapping[Expr, Expr] = field(default_factory=dict)
    initial_noise: tuple[Expr, ...] = ()
    constants: Mapping[str, float] = field(default_factory=dict)
    # Each of shape (steps,), or (series, steps) where it differs between series.
    inputs: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    times: Mapping[str, Schedule] = field(default_factory=dict)
    derived: Mapping[str, Expr] = field(default_factory=dict)
    constraints: tuple[Constraint, ...] = ()
    log_prior: Expr | None = None
    series: int = 1
    continuous: bool = False  # some equations are ODEs, integrated over a step of length `dt`
