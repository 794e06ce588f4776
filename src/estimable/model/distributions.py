"""The distributions that may follow `~` or serve as a prior.

Log densities keep terms in the data alone, and in the parameters alone, as subexpressions of their
own, so that they can be computed once.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate

from estimable.errors import ModelError
from estimable.model.copulas import COPULAS, SURVIVAL_COPULAS
from estimable.model.system import Distribution
from estimable.spelling import suggestion
from estimable.symbolic.expression import Expr, apply, exp, log, maximum, total, where
from estimable.symbolic.special import (
    LOG_ROOT_TWO_PI,
    Phi,
    Phi_inv,
    exact_log,
    log1p,
    log_complement,
    log_gamma,
    log_gamma_ratio,
    log_logistic,
    log_Phi,
    logistic,
    only_if,
    pick,
    require,
    stirling_error,
)


def _student(value: Expr, df: Expr, loc: Expr, scale: Expr) -> Expr:
    constant = log_gamma_ratio(df / 2, 0.5) - LOG_ROOT_TWO_PI
    return constant - exact_log(scale) - (df + 1) / 2 * log1p(((value - loc) / scale) ** 2 / df)


def _gamma(value: Expr, shape: Expr, rate: Expr) -> Expr:
    # In terms of value / mean, nothing large cancels when the shape is large.
    ratio = value * (rate / shape)
    constant = 0.5 * log(shape) - LOG_ROOT_TWO_PI - stirling_error(shape)
    return constant - exact_log(value) + shape * (exact_log(ratio) - (ratio - 1))


def _beta(value: Expr, a: Expr, b: Expr) -> Expr:
    constant = log_gamma(a + b) - log_gamma(a) - log_gamma(b) + require((a > 0) * (b > 0))
    return constant + (a - 1) * exact_log(value) + (b - 1) * log_complement(value)


def _exponential(value: Expr, rate: Expr) -> Expr:
    return exact_log(rate) - rate * value + require(value >= 0)


def _poisson(value: Expr, mean: Expr) -> Expr:
    # In terms of mean / count, nothing large cancels when the count is large.
    unit = maximum(value, 1)
    ratio, log_mean = mean / unit, exact_log(mean)
    log_ratio = log(ratio) if log_mean is log(mean) else log_mean - log(unit)
    constant = value * log(unit) - unit - log_gamma(value + 1) + _require_count(value)
    return constant + _times_log(value, log_ratio, mean >= 0) - unit * (ratio - 1)


def _negative_binomial(value: Expr, mean: Expr, size: Expr) -> Expr:
    constant = log_gamma_ratio(size, value) + (_require_count(value) - log_gamma(value + 1))
    return (
        constant
        + _times_log(value, exact_log(mean), mean >= 0)
        - (value + size) * log1p(mean / size)
    )


def _binomial(value: Expr, n: Expr, p: Expr) -> Expr:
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


def _bernoulli(value: Expr, p: Expr) -> Expr:
    support = require(apply("equal", value * (1 - value), 0))
    if p.op in ("Phi", "logistic"):
        return support + exact_log(apply(p.op, (2 * value - 1) * p.args[0]))
    return support + where(value, exact_log(p), log_complement(p)) + require((p >= 0) * (p <= 1))


def _categorical(value: Expr, *weights: Expr) -> Expr:
    chosen = pick(value, *map(exact_log, weights), otherwise=-math.inf)
    return chosen - log(total(weights)) + require(_are_weights(weights))


def _category(noise: Expr, *weights: Expr) -> Expr:
    *sums, whole = accumulate(weights)
    passed = total((Phi(noise) * whole >= below) * (below < whole) for below in sums)
    return only_if(_are_weights(weights), 1 + passed)


def _are_weights(weights: Sequence[Expr]) -> Expr:
    return math.prod((weight >= 0 for weight in weights), start=total(weights) > 0)


def _require_count(value: Expr) -> Expr:
    return require(apply("equal", value, maximum(apply("floor", value), 0)))


def _times_log(count: Expr, logarithm: Expr, defined: Expr) -> Expr:
    """An outcome that was not seen may have probability 0, but not less."""
    return where(count, count * logarithm, require(defined))


def _positive(x: Expr) -> Expr:
    return only_if(x > 0, x)


_UNIVARIATE = (
    Distribution("Normal", ("mean", "sd"), lambda noise, mean, sd: mean + sd * noise, None),
    Distribution(
        "LogNormal",
        ("mu", "sigma"),
        lambda noise, mu, sigma: exp(mu + sigma * noise),
        None,
        link="exp",
    ),
    Distribution(
        "StudentT",
        ("df", "loc", "scale"),
        lambda noise, df, loc, scale: loc + _positive(scale) * apply("student_quantile", noise, df),
        _student,
    ),
    Distribution(
        "Gamma",
        ("shape", "rate"),
        lambda noise, shape, rate: apply("gamma_quantile", noise, shape) / _positive(rate),
        _gamma,
        link="exp",
    ),
    Distribution(
        "Beta",
        ("a", "b"),
        lambda noise, a, b: logistic(apply("beta_score", noise, a, b)),
        _beta,
        link="logistic",
    ),
    Distribution(
        "Exponential",
        ("rate",),
        lambda noise, rate: -log_Phi(-noise) / _positive(rate),
        _exponential,
        link="exp",
    ),
    Distribution(
        "Poisson",
        ("mean",),
        lambda noise, mean: apply("poisson_quantile", noise, mean),
        _poisson,
        discrete=True,
    ),
    Distribution(
        "Binomial",
        ("n", "p"),
        lambda noise, n, p: apply("binomial_quantile", noise, n, p),
        _binomial,
        discrete=True,
    ),
    Distribution(
        "Bernoulli",
        ("p",),
        lambda noise, p: maximum(apply("sign", noise + Phi_inv(p)), 0),
        _bernoulli,
        discrete=True,
    ),
    Distribution(
        "NegativeBinomial",
        ("mean", "size"),
        lambda noise, mean, size: apply("negative_binomial_quantile", noise, mean, size),
        _negative_binomial,
        discrete=True,
    ),
    Distribution("Categorical", ("p1", "p2", "..."), _category, _categorical, discrete=True),
)
DISTRIBUTIONS = {distribution.name: distribution for distribution in (*_UNIVARIATE, *COPULAS)}


def find(name: str, options: Mapping[str, bool]) -> Distribution:
    """The distribution of this name, with options such as `survival=true`."""
    if name not in DISTRIBUTIONS:
        raise ModelError(
            f"'{name}' is not a known distribution.",
            suggestion(name, DISTRIBUTIONS, f"The distributions are {', '.join(DISTRIBUTIONS)}."),
        )
    for option in options:
        if option != "survival" or name not in SURVIVAL_COPULAS:
            raise ModelError(
                f"{name} has no option '{option}'.",
                f"The only option is survival=true, for {' and '.join(SURVIVAL_COPULAS)}.",
            )
    return SURVIVAL_COPULAS[name] if options.get("survival") else DISTRIBUTIONS[name]


def log_prior(distribution: Distribution, value: Expr, arguments: Sequence[Expr]) -> Expr:
    """The log density of a parameter's prior."""
    if distribution.discrete or distribution.link == "Phi":
        allowed = ", ".join(known.name for known in _UNIVARIATE if not known.discrete)
        raise ModelError(f"{distribution.name} cannot be a prior.", f"Use one of {allowed}.")
    if distribution.log_density:
        return distribution.log_density(value, *arguments)
    centre, spread = arguments
    normal, log_slope = (log(value), log(value)) if distribution.link else (value, 0.0)
    return -0.5 * ((normal - centre) / spread) ** 2 - log_slope - (log(spread) + LOG_ROOT_TWO_PI)
