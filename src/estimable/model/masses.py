"""The values that a discrete draw can take, and their chances where those are zero."""

import math
from collections.abc import Sequence

from estimable.model.system import Distribution
from estimable.symbolic.expression import ONE, ZERO, Expr, apply, number, total, where
from estimable.symbolic.special import pick

MOST_TRIALS = 1000  # beyond this, a binomial coefficient overflows


def equal(a: Expr, b: Expr | float) -> Expr:
    return apply("equal", a, b)


def span(distribution: Distribution, arguments: tuple[Expr, ...]) -> tuple[int, Expr | None]:
    """The least and the greatest value; None if there is no greatest."""
    match distribution.name:
        case "Bernoulli":
            return 0, ONE
        case "Binomial":
            return 0, arguments[0]
        case "Categorical":
            return 1, number(len(arguments))
    return 0, None


def plain_chance(distribution: Distribution, value: Expr, arguments: Sequence[Expr]) -> Expr | None:
    """The chance of a value, if that is exact without logarithms. Zero for invalid arguments."""
    match distribution.name, arguments:
        case "Bernoulli", (p,) if p.op not in ("logistic", "Phi"):
            return where((p >= 0) * (p <= 1), pick(value + 1, 1 - p, p, otherwise=0), 0)
        case "Categorical", weights:
            valid = math.prod((weight >= 0 for weight in weights), start=total(weights) > 0)
            return where(valid, pick(value, *weights, otherwise=0) / total(weights), 0)
    return None


def vanishing(distribution: Distribution, value: Expr, arguments: Sequence[Expr]) -> Expr:
    """Zero, with the slope of the chance of a value whose chance is zero. Its log has no slope."""
    match distribution.name, arguments:
        case "Binomial", (n, p):
            one, all_but_one = equal(value, 1) * equal(p, 0), equal(value, n - 1)
            small = n * where(one, p, where(all_but_one, 1 - p, 0))
        case "Poisson" | "NegativeBinomial", (mean, *_):
            small = where(equal(value, 1), mean, 0)
        case _:
            small = plain_chance(distribution, value, arguments) or ZERO
    return where(equal(small, 0), small, 0)


def chances(distribution: Distribution, arguments: Sequence[Expr]) -> dict[Expr, Expr]:
    """The chance of each value; none, unless the values can be listed."""
    match distribution.name, arguments:
        case "Bernoulli", (p,):
            return {ZERO: 1 - p, ONE: p}
        case "Binomial", (n, p) if n.op == "number" and 0 <= n.value <= MOST_TRIALS:
            trials = int(n.value)
            return {
                number(k): math.comb(trials, k) * p**k * (1 - p) ** (trials - k)
                for k in range(trials + 1)
            }
        case "Categorical", weights:
            return {number(k): weight / total(weights) for k, weight in enumerate(weights, 1)}
    return {}
