"""The log densities of the distributions, and the log probabilities of their tails.

Terms in the data alone, and in the parameters alone, are subexpressions of their own, so that they
can be computed once.
"""

import math
from collections.abc import Callable, Sequence

from estimable.symbolic.expression import (
    Expr,
    absolute,
    apply,
    exp,
    log,
    maximum,
    number,
    total,
    where,
)
from estimable.symbolic.incomplete import (
    Tails,
    beta_tails,
    gamma_tails,
    log_rest,
    log_scaled_bessel,
    tails,
)
from estimable.symbolic.special import (
    LOG_ROOT_TWO_PI,
    exact_log,
    log1p,
    log_complement,
    log_gamma,
    log_gamma_ratio,
    log_logistic,
    log_Phi,
    pick,
    require,
    stirling_error,
)

LOG_2 = math.log(2)
LAST_SHARE, LAST_LOGIT = 1 - 2**-52, 36.0  # the largest value of logistic() below 1, and where


def student(value: Expr, df: Expr, loc: Expr, scale: Expr) -> Expr:
    constant = log_gamma_ratio(df / 2, 0.5) - LOG_ROOT_TWO_PI
    return constant - exact_log(scale) - (df + 1) / 2 * log1p(((value - loc) / scale) ** 2 / df)


def gamma(value: Expr, shape: Expr, rate: Expr) -> Expr:
    # In terms of value / mean, nothing large cancels when the shape is large.
    ratio = value * (rate / shape)
    constant = 0.5 * log(shape) - LOG_ROOT_TWO_PI - stirling_error(shape)
    return constant - exact_log(value) + shape * (exact_log(ratio) - (ratio - 1))


def beta(value: Expr, a: Expr, b: Expr) -> Expr:
    constant = log_gamma(a + b) - log_gamma(a) - log_gamma(b) + require((a > 0) * (b > 0))
    # The last share stands for all values beyond it, which a small b makes common.
    constant -= where(apply("equal", value, LAST_SHARE), log(b), 0)
    return constant + (a - 1) * exact_log(value) + (b - 1) * log_complement(value)


def exponential(value: Expr, rate: Expr) -> Expr:
    return exact_log(rate) - rate * value + require(value >= 0)


def half_normal(value: Expr, sd: Expr) -> Expr:
    constant = LOG_2 - LOG_ROOT_TWO_PI - exact_log(sd)
    return constant - 0.5 * (value / sd) ** 2 + require(value >= 0)


def cauchy(value: Expr, loc: Expr, scale: Expr) -> Expr:
    return -math.log(math.pi) - exact_log(scale) - log1p(((value - loc) / scale) ** 2)


def laplace(value: Expr, loc: Expr, scale: Expr) -> Expr:
    return -LOG_2 - exact_log(scale) - absolute(value - loc) / scale


def inverse_gamma(value: Expr, shape: Expr, scale: Expr) -> Expr:
    return gamma(1 / value, shape, scale) - 2 * exact_log(value)


def weibull(value: Expr, shape: Expr, scale: Expr) -> Expr:
    log_hazard = shape * (exact_log(value) - exact_log(scale))
    return exact_log(shape) - exact_log(value) + log_hazard - exp(log_hazard)


def von_mises(value: Expr, mean: Expr, concentration: Expr) -> Expr:
    constant = require(concentration >= 0) - 2 * LOG_ROOT_TWO_PI - log_scaled_bessel(concentration)
    return constant - 2 * concentration * apply("sin", (value - mean) / 2) ** 2


def in_logs(density: Callable[..., Expr]) -> Callable[..., Expr]:
    """The log density of a value whose logarithm has this one."""
    return lambda value, *arguments: density(exact_log(value), *arguments) - exact_log(value)


def uniform(value: Expr, lower: Expr, upper: Expr) -> Expr:
    return require((lower <= value) * (value <= upper)) - log(upper - lower)


def poisson(value: Expr, mean: Expr) -> Expr:
    # In terms of mean / count, nothing large cancels when the count is large.
    unit = maximum(value, 1)
    ratio, log_mean = mean / unit, exact_log(mean)
    log_ratio = log(ratio) if log_mean is log(mean) else log_mean - log(unit)
    constant = value * log(unit) - unit - log_gamma(value + 1) + _require_count(value)
    return constant + _times_log(value, log_ratio, mean >= 0) - unit * (ratio - 1)


def negative_binomial(value: Expr, mean: Expr, size: Expr) -> Expr:
    constant = log_gamma_ratio(size, value) + (_require_count(value) - log_gamma(value + 1))
    return (
        constant
        + _times_log(value, exact_log(mean), mean >= 0)
        - (value + size) * log1p(mean / size)
    )


def binomial(value: Expr, n: Expr, p: Expr) -> Expr:
    misses = n - value
    ways = log_gamma(n + 1) - log_gamma(value + 1) - log_gamma(misses + 1)
    constant = ways + _require_count(value) + require(misses >= 0)
    if p.op == "logistic":  # one logarithm serves both outcomes
        x = p.args[0]
        likelier = log_logistic(where(x > 0, x, -x))
        return constant + n * likelier + where(x > 0, -misses, value) * x
    return (
        constant
        + _times_log(value, exact_log(p), p >= 0)
        + _times_log(misses, log_complement(p), p <= 1)
    )


def bernoulli(value: Expr, p: Expr) -> Expr:
    support = require(apply("equal", value * (1 - value), 0))
    if p.op in ("Phi", "logistic"):
        return support + exact_log(apply(p.op, (2 * value - 1) * p.args[0]))
    return support + where(value, exact_log(p), log_complement(p)) + require((p >= 0) * (p <= 1))


def categorical(value: Expr, *weights: Expr) -> Expr:
    chosen = pick(value, *map(exact_log, weights), otherwise=-math.inf)
    return chosen - log(total(weights)) + require(are_weights(weights))


def are_weights(weights: Sequence[Expr]) -> Expr:
    return math.prod((weight >= 0 for weight in weights), start=total(weights) > 0)


def student_tails(limit: Expr, df: Expr, loc: Expr, scale: Expr) -> Tails:
    square = ((limit - loc) / scale) ** 2
    outer, _ = beta_tails(df / 2, number(0.5), df / (df + square), square / (df + square))
    # At the centre the formula's slope is 0 / 0, and the density gives it.
    central = (limit - loc) * exp(student(loc, df, loc, scale))
    return tails(limit <= loc, where(square > 1e-12, outer - LOG_2, log(0.5 + central)))


def cauchy_tails(limit: Expr, loc: Expr, scale: Expr) -> Tails:
    below, above = (apply("atan2", scale, gap) / math.pi for gap in (loc - limit, limit - loc))
    return log(below), log(above)


def laplace_tails(limit: Expr, loc: Expr, scale: Expr) -> Tails:
    return tails(limit < loc, where(limit < loc, limit - loc, loc - limit) / scale - LOG_2)


def half_normal_tails(limit: Expr, sd: Expr) -> Tails:
    return _from_upper(LOG_2 + log_Phi(-limit / sd))


def exponential_tails(limit: Expr, rate: Expr) -> Tails:
    return _from_upper(-rate * limit)


def weibull_tails(limit: Expr, shape: Expr, scale: Expr) -> Tails:
    return _from_upper(-((limit / scale) ** shape))


def poisson_tails(limit: Expr, mean: Expr) -> Tails:
    above, below = gamma_tails(limit + 1, mean)
    return below, above


def binomial_tails(limit: Expr, n: Expr, p: Expr) -> Tails:
    above, below = beta_tails(limit + 1, n - limit, p, 1 - p)
    return where(limit < n, below, 0), where(limit < n, above, -math.inf)


def negative_binomial_tails(limit: Expr, mean: Expr, size: Expr) -> Tails:
    return beta_tails(size, limit + 1, size / (size + mean), mean / (size + mean))


def categorical_tails(limit: Expr, *weights: Expr) -> Tails:
    below = total((k <= limit) * weight for k, weight in enumerate(weights, start=1))
    above = total((k > limit) * weight for k, weight in enumerate(weights, start=1))
    return log(below / total(weights)), log(above / total(weights))


def _from_upper(above: Expr) -> Tails:
    return log_rest(above), above


def _require_count(value: Expr) -> Expr:
    return require(apply("equal", value, maximum(apply("floor", value), 0)))


def _times_log(count: Expr, logarithm: Expr, defined: Expr) -> Expr:
    """An outcome that was not seen may have probability 0, but not less."""
    return where(count, count * logarithm, require(defined))
