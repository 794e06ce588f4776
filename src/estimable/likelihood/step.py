"""One time step of a model with every variable inlined, in coordinates that suit inference.

A positive or (0, 1)-valued hidden variable is carried as its log, logit or normal score. There it
is unbounded, and log-normal and Gaussian copula models turn out to be linear.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from estimable.arrays import Floats
from estimable.likelihood.data import Data
from estimable.model.simulate import bind, drawn_noise, true_values
from estimable.model.structure import Structure
from estimable.model.system import STEP, Draw, Equation, start_noise, symbols_of
from estimable.symbolic.backend import Array
from estimable.symbolic.derivative import derivative
from estimable.symbolic.evaluate import Program
from estimable.symbolic.expression import Expr, absolute, apply, log, substitute, symbol, where
from estimable.symbolic.invert import expand_logs, log_abs, log_of, split_exp, with_logs_expanded
from estimable.symbolic.special import LOG_ROOT_TWO_PI, require


@dataclass(frozen=True)
class Carry:
    """A value handed from one step to the next."""

    symbol: Expr
    start: Expr
    next: Expr


@dataclass(frozen=True)
class Hidden:
    """A hidden variable: `linked(link, working)` is its value as written."""

    name: str
    working: Expr
    link: str | None


@dataclass(frozen=True)
class Term:
    """An equation, inlined. A hidden draw has an unknown of its own, its working value."""

    equation: Equation
    value: Expr
    arguments: tuple[Expr, ...] = ()
    control: Expr | None = None


@dataclass(frozen=True)
class Step:
    carries: list[Carry]
    hidden: list[Hidden]  # internal variables included
    observations: list[Term]
    draws: list[Term]  # hidden, and observed ones that others need where they are missing
    noises: list[Expr]
    start_noises: list[Expr]
    guess: dict[Expr, Expr]  # each unknown, in terms of the data's hidden paths
    data: Data
    # Starts that are not normal: `start_noises` stand for them, and these terms mend the density.
    weights: tuple[Expr, ...] = ()

    @property
    def disturbances(self) -> list[Expr]:
        """What an observation can be solved for: noises, and hidden draws such as t errors."""
        observed = self.data.structure.observed
        hidden = [t.control for t in self.draws if t.control and t.equation.name not in observed]
        return [*self.noises, *hidden]

    def at_truth(self, node: Expr, changes: Mapping[Expr, Array] | None = None) -> Floats:
        """An expression along the simulated paths, shaped (steps, lanes)."""
        solved = {  # an ODE need not be solved again for a path that is known
            state.working: self.data.paths[symbol(state.name, 0)]
            for state in self.hidden
            if state.working.op == "component" and state.working.symbols.isdisjoint(changes or ())
        }
        (result,) = Program([node], solved)({**self.truth, **solved, **(changes or {})})
        return result + np.zeros((self.data.steps, self.data.count * self.data.structure.series))

    @property
    def truth(self) -> dict[Expr, Floats]:
        """Every symbol along the simulated paths."""
        values = bind(self.data.structure, true_values(self.data.structure)) | self.data.paths
        return values | {unknown: self.data.column(guess) for unknown, guess in self.guess.items()}


def linked(link: str | None, working: Expr) -> Expr:
    return apply(link, working) if link else working


def unlinked(link: str | None, value: Expr) -> Expr:
    if link == "exp":
        return log_of(value)
    return apply({"Phi": "Phi_inv", "logistic": "logit"}[link], value) if link else value


def unknown(name: str, role: object = 0) -> Expr:
    """Solvers' own symbols, apart from the data's symbols of the same name."""
    return symbol(name, ("unknown", role))


def reached(roots: Iterable[Expr], carries: Iterable[Carry]) -> frozenset[Expr]:
    """The symbols on which these expressions depend, now or through earlier steps."""
    uses = {carry.symbol: (carry.next.symbols, carry.start.symbols) for carry in carries}
    symbols = fresh = symbols_of(roots)
    while used := [each for leaf in fresh for each in uses.pop(leaf, ())]:
        fresh = frozenset().union(*used)
        symbols |= fresh
    return symbols


def split_carries(carries: list[Carry], random: Iterable[Expr]) -> tuple[list[Carry], list[Carry]]:
    """Those that the data and parameters determine, and those that these unknowns reach."""
    touched, known = set(random), carries
    while found := [
        c.symbol for c in known if not touched.isdisjoint(symbols_of([c.next, c.start]))
    ]:
        touched.update(found)
        known = [carry for carry in known if carry.symbol not in touched]
    return known, [carry for carry in carries if carry.symbol in touched]


def inline(data: Data) -> Step:
    structure = data.structure
    links = _links(data)
    noises = {noise: unknown(*noise.value) for noise in drawn_noise(structure)}
    starts = {noise: unknown(*noise.value) for noise in structure.initial_noise}
    guess = {new: old for old, new in (noises | starts).items()}
    written = noises | starts
    working = {lag: unknown(*lag.value) for lag in structure.initial}
    reshaped = {lag: draw for lag, draw in structure.start_draws.items() if draw.distribution.bulk}
    for lag, carry in working.items():
        written[lag] = linked(links.get(lag.value[0]), carry)
        guess[carry] = unlinked(links.get(lag.value[0]), lag)

    def rewrite(node: Expr) -> Expr:
        return expand_logs(substitute([node], written)[0])

    for lag, first in reshaped.items():
        centre, spread = first.bulk(map(rewrite, first.arguments))
        control = starts[start_noise(first.noise, 1)]
        written[structure.initial[lag]] = linked(first.distribution.link, centre + spread * control)

    used = symbols_of(equation.value for equation in structure.equations)
    used |= {symbol(lag.value[0], 0) for lag in structure.initial}
    hidden, observations, draws = [], [], []
    for equation in structure.equations:
        name, now, draw = equation.name, symbol(equation.name, 0), equation.draw
        term = Term(equation, rewrite(equation.value))
        link = links.get(name)
        if draw:
            noises.pop(symbol(draw.noise, 0))
            control = unknown(name, "drawn")
            value = linked(draw.distribution.link, control)
            term = Term(equation, value, tuple(map(rewrite, draw.arguments)), control)
            if name not in structure.observed or (name in data.gaps and now in used):
                guess[control] = unlinked(draw.distribution.link, now)
                draws.append(term)
        if name in structure.observed:
            observations.append(term)
            written[now] = where(data.is_exact(name), now, term.value)
            working[now] = written[now]
        else:
            working[now] = unlinked(link, term.value)
            written[now] = linked(link, working[now])
            hidden.append(Hidden(name, working[now], link))
    firsts = with_logs_expanded(substitute(structure.initial.values(), written))
    carries = [
        Carry(
            working[lag],
            unlinked(links.get(lag.value[0]), start),
            working[symbol(lag.value[0], lag.value[1] - 1)],
        )
        for lag, start in zip(structure.initial, firsts, strict=True)
    ]
    weights = tuple(_weight(structure, lag, rewrite) for lag in reshaped)
    noise_lists = [*noises.values()], [*starts.values()]
    return Step(carries, hidden, observations, draws, *noise_lists, guess, data, weights)


def draw_density(draw: Draw, control: Expr, arguments: Sequence[Expr]) -> Expr:
    """The log density of a hidden draw's working value."""
    distribution = draw.distribution
    assert distribution.log_density, "only draws have a stated density"
    free = unknown("any", "drawn")
    value = linked(distribution.link, free)
    own = distribution.log_density(value, *arguments) + log_abs(derivative(value, free))
    if distribution.circular:
        own += require(absolute(value - arguments[0]) <= math.pi)
    return substitute([own], {free: control})[0]


def _weight(structure: Structure, lag: Expr, rewrite: Callable[[Expr], Expr]) -> Expr:
    """The log of a start's true density over that of its normal stand-in, counted once."""
    draw = structure.start_draws[lag]
    lasting = {symbol(line.name, 1) for line in structure.system.lasting}
    kept = {start: own for own, start in structure.initial.items() if own in lasting}
    arguments = [rewrite(argument) for argument in substitute(draw.arguments, kept)]
    centre, spread = draw.bulk(arguments)
    working = unlinked(draw.distribution.link, rewrite(lag))
    score = (working - centre) / spread
    ratio = draw_density(draw, working, arguments) + log(spread) + 0.5 * score**2 + LOG_ROOT_TWO_PI
    return where(STEP < 2, ratio, 0)


def _links(data: Data) -> dict[str, str]:
    """The link of each random hidden variable whose paths, starts included, stay in its range."""
    structure = data.structure
    random = {*structure.noise, *(noise.value[0] for noise in structure.initial_noise)}

    def is_random(node: Expr) -> bool:
        return any(leaf.value[0] in random and leaf.value[1] is not None for leaf in node.symbols)

    starts = {lag.value[0]: start for lag, start in structure.initial.items()}
    hidden = [eq for eq in structure.equations if eq.name not in structure.observed]
    random |= {name for name, start in starts.items() if is_random(start)}
    for _ in hidden:
        random |= {equation.name for equation in hidden if is_random(equation.value)}
    links: dict[str, str] = {}
    for equation in hidden:
        value = equation.value
        if value is symbol(equation.name, 1):  # a random effect keeps the form of its start
            value = starts[equation.name]
        if draw := equation.draw or structure.start_draws.get(symbol(equation.name, 1)):
            link = draw.distribution.link
        elif value.op in ("Phi", "logistic"):
            link = value.op
        else:
            link = "exp" if is_random(split_exp(value)[1]) else None
        lags = [lag for lag in structure.initial if lag.value[0] == equation.name]
        values = [symbol(equation.name, 0), *lags]
        if link and equation.name in random:
            finite = [np.isfinite(data.column(unlinked(link, v))).mean() > 0.999 for v in values]
            if all(finite):
                links[equation.name] = link
    return links
