"""One short step of an Itô equation, as expressions.

    dx[i] = drift[i] dt + sum over j of spread[i][j] dW[j]

It is the simplified Taylor scheme of weak order two (Kloeden and Platen, 1992, section 14.2), with
two changes. A state's own linear part is integrated exactly, which keeps long steps stable. And
the square of a disturbance gives way to an exponential with the same three moments, so that the
step rises with the disturbance, and has a density in closed form.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from estimable.symbolic.derivative import derivative
from estimable.symbolic.expression import (
    ONE,
    ZERO,
    Expr,
    absolute,
    exp,
    sqrt,
    symbol,
    total,
    where,
)
from estimable.symbolic.special import expm1

CLOCK, LENGTH = symbol("clock", "sde"), symbol("length", "sde")
TINY = 1e-7  # a divisor is moved this far from zero, which leaves its derivative nine digits


def placeholders(kind: str, count: int) -> list[Expr]:
    return [symbol(f"{kind} {i}", "sde") for i in range(count)]


class Kick(NamedTuple):
    """What one Wiener process adds to a state, given its standard normal score."""

    scale: Expr
    skew: Expr

    def at(self, score: Expr) -> Expr:
        if self.skew is ZERO:
            return self.scale * score
        return self.scale / self.skew * expm1(self.skew * (score - self.skew / 2))


@dataclass(frozen=True)
class Sde:
    """In terms of `states`, CLOCK, and `held` values that stay as they are over a step."""

    drifts: tuple[Expr, ...]
    spreads: tuple[tuple[Expr, ...], ...]
    held: tuple[Expr, ...]

    @cached_property
    def states(self) -> list[Expr]:
        return placeholders("state", len(self.drifts))

    @cached_property
    def scores(self) -> list[Expr]:
        return placeholders("score", len(self.spreads[0]))

    @cached_property
    def ends(self) -> list[Expr]:
        """The states after a step of this LENGTH."""
        ends = []
        for i, drift in enumerate(self.drifts):
            end = self.mean(i)
            for j, score in enumerate(self.scores):
                passed_on = self._along(j, drift, besides=i) * (LENGTH * sqrt(LENGTH) / 2)
                mixed = total(
                    self._along(k, self.spreads[i][j]) * other
                    for k, other in enumerate(self.scores)
                    if k != j
                )
                end += self.kick(i, j).at(score) + (passed_on + mixed * LENGTH / 2) * score
            ends.append(end)
        return ends

    def growth(self, i: int) -> Expr:
        """The log of the factor by which a step stretches a small change of this state."""
        return derivative(self.drifts[i], self.states[i]) * LENGTH

    def mean(self, i: int) -> Expr:
        drift, growth = self.drifts[i], self.growth(i)
        bend = self._generator(drift, besides=i) * _exprel(2 / 3 * growth)
        return self.states[i] + LENGTH * (drift * _exprel(growth) + LENGTH / 2 * bend)

    def kick(self, i: int, j: int) -> Kick:
        spread = self.spreads[i][j]
        change = _tamed(LENGTH / 2 * self._generator(spread), spread)
        skew = _tamed(sqrt(LENGTH) * self._along(j, spread), spread)
        return Kick(
            spread * sqrt(LENGTH * _exprel(2 * self.growth(i))) * exp(change), nonzero(skew)
        )

    def _along(self, j: int, value: Expr, besides: int | None = None) -> Expr:
        return self._slope(value, [row[j] for row in self.spreads], besides)

    def _slope(self, value: Expr, direction: Sequence[Expr], besides: int | None) -> Expr:
        pairs = enumerate(zip(self.states, direction, strict=True))
        return total(derivative(value, x) * own for i, (x, own) in pairs if i != besides)

    def _generator(self, value: Expr, besides: int | None = None) -> Expr:
        """The rate at which its expectation changes, but for the drift of one state."""
        curved = total(
            spread * self._along(j, derivative(value, x))
            for x, row in zip(self.states, self.spreads, strict=True)
            for j, spread in enumerate(row)
        )
        return derivative(value, CLOCK) + self._slope(value, self.drifts, besides) + curved / 2


def nonzero(x: Expr) -> Expr:
    return x if x is ZERO else x + where(absolute(x) < TINY, 2 * TINY, 0)


def _exprel(x: Expr) -> Expr:
    return ONE if x is ZERO else expm1(nonzero(x)) / nonzero(x)


def _tamed(change: Expr, size: Expr) -> Expr:
    """Their ratio where that is small, and never beyond 1: a spread may be close to zero."""
    return where(size, change / size / sqrt(1 + (change / size) ** 2), 0)
