"""What the equations say, whatever is done to the system and measured of it.

Symbols: a parameter or constant is `symbol(name)`; a variable, noise or input at [t-k] is
`symbol(name, k)`, and a value that lasts for a series is `symbol(name, 0)`.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Final, Literal

from estimable.errors import Place
from estimable.model.parameter import Parameter
from estimable.model.source import NO_FILE, Source
from estimable.symbolic.expression import Expr, substitute, symbol

STEP = symbol("t")
TIME = symbol("time", "continuous")  # in a rate it runs; elsewhere it is the end of the step
DURATION = symbol("dt", "continuous")  # the length of a step, where the model does not set it

STATIONARY: Final = "stationary"
DIFFUSE: Final = "diffuse"
type Start = Sequence[Expr] | Literal["stationary", "diffuse"]  # the values at t = 0, -1, ...


@dataclass(frozen=True)
class Distribution:
    """`sample(noise, *arguments)` maps a standard normal through the inverse CDF.

    `log_density(value, *arguments)` is NaN or -inf outside the support and for invalid arguments.
    It is None where `sample` is a plain monotone equation, from which the density is derived.
    """

    name: str
    arguments: tuple[str, ...]  # a last one named "..." stands for any number of further ones
    sample: Callable[..., Expr]
    log_density: Callable[..., Expr] | None
    discrete: bool = False
    # The operation that maps the real line onto the support: "exp", "logistic" or "Phi".
    link: str | None = None
    # `log_tails(limit, *arguments)`: the log probabilities of at most and of more than the limit.
    log_tails: Callable[..., tuple[Expr, Expr]] | None = None
    # Where `sample` has no derivative: roughly the centre and the spread, before the link.
    bulk: Callable[..., tuple[Expr, Expr]] | None = None
    # Where quadrature of `sample` would be slow or poor. For a symmetric draw, its centre.
    mean: Callable[..., Expr] | None = None
    circular: bool = False  # the density repeats every turn; the first argument is the centre


@dataclass(frozen=True)
class Draw:
    """The right side of `~`. Its noise belongs to it alone."""

    distribution: Distribution
    arguments: tuple[Expr, ...]
    noise: str

    def bulk(self, arguments: Iterable[Expr]) -> tuple[Expr, Expr]:
        assert self.distribution.bulk, "only a sample without a derivative needs a stand-in"
        return self.distribution.bulk(*arguments)

    def substituted(self, replacements: Mapping[Expr, Expr]) -> Draw:
        return replace(self, arguments=tuple(substitute(self.arguments, replacements)))


@dataclass(frozen=True)
class Equation:
    """`name[t] = value`. For a draw, `value` is its sample in terms of its noise."""

    name: str
    value: Expr
    draw: Draw | None = None
    place: Place = field(default_factory=Place, compare=False)
    internal: bool = False  # made by the package, so never reported as a state
    rate: Expr | None = None  # d(name)/dt without doses, if `value` is a solution of that

    @property
    def symbols(self) -> frozenset[Expr]:
        """Those of a draw's arguments too, which its sample may have folded away."""
        return symbols_of([self.value, *(self.draw.arguments if self.draw else ())])

    def substituted(self, replacements: Mapping[Expr, Expr]) -> Equation:
        if replacements.keys().isdisjoint(self.symbols | (self.rate or self.value).symbols):
            return self
        value, rate = substitute([self.value, self.rate or self.value], replacements)
        draw = self.draw and self.draw.substituted(replacements)
        return replace(self, value=value, draw=draw, rate=self.rate and rate)


@dataclass(frozen=True)
class Constraint:
    """An inequality over parameters, which holds where `slack` is positive."""

    text: str
    slack: Expr


@dataclass(frozen=True)
class Dosing:
    """What the system does to each dose into one state."""

    fraction: Expr | None = None
    lag: Expr | None = None
    duration: Expr | None = None  # for doses that state none


@dataclass(frozen=True)
class Event:
    """States in continuous time take new values at each moment at which `trigger` comes true."""

    trigger: Expr  # of the states at [t], `TIME`, parameters and constants, as are the values
    states: Mapping[str, Expr]
    was_true: bool = True  # before the start; if not, the event may act at once
    in_turn: bool = False  # whether it sees what other events at the same moment have done


@dataclass(frozen=True)
class Limits:
    """A measured value beyond these is known only to lie there."""

    lower: float = -math.inf
    upper: float = math.inf


@dataclass(frozen=True, eq=False)
class System:
    parameters: Mapping[str, Parameter]
    observed: tuple[str, ...]
    equations: tuple[Equation, ...] = ()  # for each step, in any order
    # The states in continuous time, each with its rate, or its drift if it has a diffusion:
    # d(x) = rate * dt + the sum of diffusions[x][W] * d(W). Both use the states at [t].
    rates: tuple[Equation, ...] = ()
    diffusions: Mapping[str, Mapping[str, Expr]] = field(default_factory=dict)
    # Drawn or computed once for a series. Their noise is `start_noise(name, 1)`.
    lasting: tuple[Equation, ...] = ()
    starts: Mapping[str, Start] = field(default_factory=dict)
    noise: tuple[str, ...] = ()  # includes the noise of each draw
    constants: Mapping[str, float] = field(default_factory=dict)
    inputs: tuple[str, ...] = ()  # their values belong to the experiments
    dt: Expr = DURATION  # the length of a step
    longest: tuple[int, Place] | None = None  # the last step that has equations: pick(t, ...)
    events: tuple[Event, ...] = ()
    dosing: Mapping[str, Dosing] = field(default_factory=dict)
    censoring: Mapping[str, Limits] = field(default_factory=dict)
    derived: Mapping[str, Expr] = field(default_factory=dict)
    constraints: tuple[Constraint, ...] = ()
    log_prior: Expr | None = None
    boxed: bool = False  # the bounds only confine fits, and the equations hold beyond them
    source: Source = NO_FILE

    @property
    def symbols(self) -> frozenset[Expr]:
        """All that the equations and rates use."""
        spreads = [spread for row in self.diffusions.values() for spread in row.values()]
        lines = (*self.equations, *self.rates, *self.lasting)
        return symbols_of(spreads).union(*(line.symbols for line in lines))

    def substituted(self, replacements: Mapping[Expr, Expr]) -> System:
        """With symbols replaced in the equations of each step and in continuous time."""
        return replace(
            self,
            equations=tuple(equation.substituted(replacements) for equation in self.equations),
            rates=tuple(rate.substituted(replacements) for rate in self.rates),
            diffusions={
                name: dict(zip(row, substitute(row.values(), replacements), strict=True))
                for name, row in self.diffusions.items()
            },
        )


def symbols_of(values: Iterable[Expr]) -> frozenset[Expr]:
    return frozenset().union(*(value.symbols for value in values))


def start_noise(noise: str, lag: int) -> Expr:
    """The draw of a noise name in the start of [t - lag]."""
    return symbol(noise, ("start", lag))


def own_noise(name: str) -> str:
    """The name of the noise behind `name[t] ~ ...`."""
    return f"~{name}"


def drawn(
    name: str,
    distribution: Distribution,
    arguments: Sequence[Expr],
    place: Place,
    lasting: bool = False,
) -> Equation:
    """The equation of `name[t] ~ distribution(*arguments)`, or of `name ~ ...` if `lasting`."""
    noise = own_noise(name)
    draw = Draw(distribution, tuple(arguments), noise) if distribution.log_density else None
    score = start_noise(noise, 1) if lasting else symbol(noise, 0)
    return Equation(name, distribution.sample(score, *arguments), draw, place)
