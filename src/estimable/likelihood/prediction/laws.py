"""One step of a model, given the values that it inherits: the law of each observation.

An observation is solved for one disturbance of its own, whose distribution is known. So its mean,
tails and density are exact given the other disturbances, and only those need to be sampled.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from estimable.likelihood.data import Data, censored, measured
from estimable.likelihood.density import log_normal, solve
from estimable.likelihood.prediction.predictor import NODES
from estimable.likelihood.step import Carry, unknown
from estimable.model.simulate import drawn_noise
from estimable.model.structure import Structure
from estimable.model.system import Draw, Equation
from estimable.symbolic.derivative import derivative, is_affine
from estimable.symbolic.expression import (
    ZERO,
    Expr,
    apply,
    exp,
    log,
    number,
    substitute,
    symbol,
    total,
    where,
)
from estimable.symbolic.invert import peel
from estimable.symbolic.special import log_Phi

_OWN = unknown("own disturbance", "prediction")


class Law(NamedTuple):
    """Of an observation at the value in the data, or for a censored one, at its range."""

    mean: Expr
    below: Expr  # the chance of less
    above: Expr
    mass: Expr  # the chance of just that; 0 where there is a density


@dataclass(frozen=True)
class _Disturbance:
    node: Expr  # how it stands in the equations
    noise: Expr
    draw: Draw | None = None  # None for standard normal noise

    @property
    def mean(self) -> Expr | None:
        if not self.draw:
            return ZERO
        return self.draw.distribution.mean and self.draw.distribution.mean(*self.draw.arguments)

    def log_density(self, value: Expr) -> Expr:
        if self.draw and (stated := self.draw.distribution.log_density):
            return stated(value, *self.draw.arguments)
        return log_normal(value)

    def tails(self, value: Expr) -> tuple[Expr, Expr]:
        """The chances of at most this value, and of more."""
        if not self.draw:
            return exp(log_Phi(value)), exp(log_Phi(-value))
        if not (stated := self.draw.distribution.log_tails):
            if self.draw.distribution.circular:
                turn = value - self.draw.arguments[0]
                value += apply("atan2", apply("sin", turn), apply("cos", turn)) - turn
            return self.node <= value, self.node > value
        at_most, more = stated(value, *self.draw.arguments)
        return exp(at_most), exp(more)


class Observation:
    """`value` in terms of the noise, with `earlier` the equations up to its own, inlined."""

    def __init__(self, earlier: Sequence[Equation], noises: Sequence[Expr]) -> None:
        self.name, self.value = earlier[-1].name, earlier[-1].value
        self.seen = symbol(self.name, 0)
        options = [own for own in _disturbances(earlier, noises) if self._can_solve(own)]
        plain = [own for own in options if peel(self._around(own), self.seen, [_OWN])]
        self.own = next(iter(plain or options), None)
        self._bare = self._around(self.own) if self.own else self.value

    def _around(self, own: _Disturbance) -> Expr:
        return substitute([self.value], {own.node: _OWN})[0]

    def _can_solve(self, own: _Disturbance) -> bool:
        if own.noise not in self.value.symbols or own.noise in (bare := self._around(own)).symbols:
            return False
        try:
            return derivative(bare, _OWN) is not ZERO
        except NotImplementedError:  # it passes through a quantile function, or a drawn path
            return False

    @property
    def mean(self) -> Expr:
        if not (own := self.own):
            return self.value
        if own.mean and is_affine([self._bare], [_OWN]):
            return substitute([self._bare], {_OWN: own.mean})[0]
        return total(
            weight * substitute([self.value], {own.noise: number(score)})[0]
            for score, weight in NODES
        )

    def solved(self, data: Data) -> tuple[Law, Expr, dict[Expr, Expr]]:
        """The law, the log of the data's density or chance, and the disturbance that they imply."""
        own, seen, implied = self.own, self.seen, {}
        if not own:
            below, above, mass = (
                self.value < seen,
                self.value > seen,
                apply("equal", self.value, seen),
            )
            log_density = log(mass)
        elif own.draw and own.draw.distribution.discrete:
            below, above = (
                own.tails(-apply("floor", -seen) - 1)[0],
                own.tails(apply("floor", seen))[1],
            )
            mass = exp(log_density := own.log_density(seen))
        else:
            solution, log_slope = solve(self._bare, _OWN, seen)
            rises, (less, more) = derivative(solution, seen) > 0, own.tails(solution)
            below, above, mass = where(rises, less, more), where(rises, more, less), ZERO
            log_density = own.log_density(solution) + log_slope
            implied = {own.node: where(data.is_exact(self.name), solution, own.node)}
        if self.name in data.censored:
            side = censored(self.name)
            beyond = where(side < 0, below, above)
            log_density = where(side, log(beyond), log_density)
            below = where(side < 0, 0, where(side, 1 - beyond, below))
            above = where(side > 0, 0, where(side, 1 - beyond, above))
            mass = where(side, beyond, mass)
        if self.name in data.gaps:
            log_density = where(measured(self.name), log_density, 0)
        return Law(self.mean, below, above, mass), log_density, implied


def _disturbances(earlier: Sequence[Equation], noises: Sequence[Expr]) -> Iterator[_Disturbance]:
    """The latest first. A count can be the disturbance only of its own equation."""
    for equation in reversed(earlier):
        draw = equation.draw
        if draw and (equation is earlier[-1] or not draw.distribution.discrete):
            yield _Disturbance(equation.value, symbol(draw.noise, 0), draw)
    drawn = {symbol(equation.draw.noise, 0) for equation in earlier if equation.draw}
    yield from (_Disturbance(noise, noise) for noise in noises if noise not in drawn)


def free_step(structure: Structure) -> tuple[list[Observation], list[Carry]]:
    """With nothing of this step known. The observations are in the order of `observed`."""
    written = _renamed(structure)
    observations, earlier = {}, []
    for equation in structure.equations:
        earlier.append(equation.substituted(written))
        written[symbol(equation.name, 0)] = earlier[-1].value
        if equation.name in structure.observed:
            observations[equation.name] = Observation(earlier, own_first(structure, equation))
    return [observations[name] for name in structure.observed], _carries(structure, written)


def measured_step(data: Data) -> tuple[Expr, list[Carry]]:
    """The log density of the step's data, and what the step hands on given them."""
    structure, written = data.structure, _renamed(data.structure)
    log_density, earlier = ZERO, []
    written |= {noise: noise for noise in drawn_noise(structure)}
    spent: set[Expr] = set()
    for equation in structure.equations:
        earlier.append(equation.substituted(written))
        now, value = symbol(equation.name, 0), earlier[-1].value
        written[now] = value
        if equation.name in structure.observed:
            noises = [noise for noise in own_first(structure, equation) if noise not in spent]
            observation = Observation(earlier, noises)
            _, own, implied = observation.solved(data)
            spent |= implied.keys()
            earlier = [each.substituted(implied) for each in earlier]
            log_density = substitute([log_density], implied)[0] + own
            written = dict(zip(written, substitute(written.values(), implied), strict=True))
            written[now] = where(data.is_exact(equation.name), now, value)
    return log_density, _carries(structure, written)


def own_first(structure: Structure, equation: Equation) -> list[Expr]:
    """The noise of a step: first that in this equation, then the latest."""
    return sorted(drawn_noise(structure), key=lambda n: n in equation.value.symbols)[::-1]


def _renamed(structure: Structure) -> dict[Expr, Expr]:
    return {lag: unknown(*lag.value) for lag in structure.initial}


def _carries(structure: Structure, written: dict[Expr, Expr]) -> list[Carry]:
    return [
        Carry(written[lag], start, written[symbol(lag.value[0], lag.value[1] - 1)])
        for lag, start in structure.initial.items()
    ]
