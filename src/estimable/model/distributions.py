"""The distributions that may follow `~` or serve as a prior."""

import copyreg
import math
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate

from estimable.errors import ModelError
from estimable.model import densities
from estimable.model.copulas import COPULAS, SURVIVAL_COPULAS
from estimable.model.densities import LAST_LOGIT, LOG_2
from estimable.model.system import Distribution
from estimable.spelling import suggestion
from estimable.symbolic.expression import (
    Expr,
    apply,
    exp,
    log,
    maximum,
    minimum,
    sqrt,
    total,
    where,
)
from estimable.symbolic.incomplete import beta_tails, gamma_tails
from estimable.symbolic.special import LOG_ROOT_TWO_PI, Phi, Phi_inv, log_Phi, logistic, only_if


def _positive(x: Expr) -> Expr:
    return only_if(x > 0, x)


def _standard_cauchy(noise: Expr) -> Expr:
    """From the nearer tail, which keeps its digits."""
    tail = Phi(where(noise < 0, noise, -noise))
    return where(noise < 0, -1, 1) / apply("tan", math.pi * tail)


def _standard_laplace(noise: Expr) -> Expr:
    return where(noise < 0, LOG_2 + log_Phi(noise), -LOG_2 - log_Phi(-noise))


def _standard_half_normal(noise: Expr) -> Expr:
    small = math.sqrt(math.pi / 2) * Phi(noise)  # the series keeps the digits near 0
    return where(noise < -3, small * (1 + small**2 / 6), -Phi_inv(Phi(-noise) / 2))


def _log_gamma_variance(shape: Expr) -> Expr:
    """Roughly, that of the logarithm of a gamma draw."""
    return (1 + 1 / shape) / shape


def _category(noise: Expr, *weights: Expr) -> Expr:
    *sums, whole = accumulate(weights)
    passed = total((Phi(noise) * whole >= below) * (below < whole) for below in sums)
    return only_if(densities.are_weights(weights), 1 + passed)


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
        "Uniform",
        ("lower", "upper"),
        lambda noise, lower, upper: lower + _positive(upper - lower) * Phi(noise),
        None,
    ),
    Distribution(
        "LogUniform",
        ("lower", "upper"),
        lambda noise, lower, upper: exp(log(lower) + _positive(log(upper / lower)) * Phi(noise)),
        None,
    ),
    Distribution(
        "StudentT",
        ("df", "loc", "scale"),
        lambda noise, df, loc, scale: loc + _positive(scale) * apply("student_quantile", noise, df),
        densities.student,
        log_tails=densities.student_tails,
        mean=lambda df, loc, scale: loc,
        bulk=lambda df, loc, scale: (loc, scale),
    ),
    Distribution(
        "Cauchy",
        ("loc", "scale"),
        lambda noise, loc, scale: loc + _positive(scale) * _standard_cauchy(noise),
        densities.cauchy,
        log_tails=densities.cauchy_tails,
        mean=lambda loc, scale: loc,
    ),
    Distribution(
        "Laplace",
        ("loc", "scale"),
        lambda noise, loc, scale: loc + _positive(scale) * _standard_laplace(noise),
        densities.laplace,
        log_tails=densities.laplace_tails,
    ),
    Distribution(
        "LogLaplace",
        ("loc", "scale"),
        lambda noise, loc, scale: exp(loc + _positive(scale) * _standard_laplace(noise)),
        densities.in_logs(densities.laplace),
        link="exp",
        log_tails=lambda limit, loc, scale: densities.laplace_tails(log(limit), loc, scale),
    ),
    Distribution(
        "VonMises",
        ("mean", "concentration"),
        lambda noise, mean, concentration: mean + apply("von_mises_quantile", noise, concentration),
        densities.von_mises,
        bulk=lambda mean, concentration: (mean, 1 / sqrt(1 + concentration)),
        mean=lambda mean, concentration: mean,
        circular=True,
    ),
    Distribution(
        "HalfNormal",
        ("sd",),
        lambda noise, sd: _positive(sd) * _standard_half_normal(noise),
        densities.half_normal,
        link="exp",
        log_tails=densities.half_normal_tails,
    ),
    Distribution(
        "Exponential",
        ("rate",),
        lambda noise, rate: -log_Phi(-noise) / _positive(rate),
        densities.exponential,
        link="exp",
        log_tails=densities.exponential_tails,
    ),
    Distribution(
        "Weibull",
        ("shape", "scale"),
        lambda noise, shape, scale: _positive(scale) * (-log_Phi(-noise)) ** (1 / _positive(shape)),
        densities.weibull,
        link="exp",
        log_tails=densities.weibull_tails,
    ),
    Distribution(
        "Gamma",
        ("shape", "rate"),
        lambda noise, shape, rate: apply("gamma_quantile", noise, shape) / _positive(rate),
        densities.gamma,
        link="exp",
        log_tails=lambda limit, shape, rate: gamma_tails(shape, rate * limit),
        mean=lambda shape, rate: shape / rate,
        bulk=lambda shape, rate: (log(shape / rate), sqrt(_log_gamma_variance(shape))),
    ),
    Distribution(
        "InverseGamma",
        ("shape", "scale"),
        lambda noise, shape, scale: _positive(scale) / apply("gamma_quantile", -noise, shape),
        densities.inverse_gamma,
        link="exp",
        log_tails=lambda limit, shape, scale: gamma_tails(shape, scale / limit)[::-1],
        mean=lambda shape, scale: scale / _positive(shape - 1),
        bulk=lambda shape, scale: (log(scale / shape), sqrt(_log_gamma_variance(shape))),
    ),
    Distribution(
        "Beta",
        ("a", "b"),
        lambda noise, a, b: logistic(minimum(apply("beta_score", noise, a, b), LAST_LOGIT)),
        densities.beta,
        link="logistic",
        log_tails=lambda limit, a, b: beta_tails(a, b, limit, 1 - limit),
        mean=lambda a, b: a / (a + b),
        bulk=lambda a, b: (log(a / b), sqrt(_log_gamma_variance(a) + _log_gamma_variance(b))),
    ),
    Distribution(
        "Poisson",
        ("mean",),
        lambda noise, mean: apply("poisson_quantile", noise, mean),
        densities.poisson,
        discrete=True,
        log_tails=densities.poisson_tails,
        mean=lambda mean: mean,
    ),
    Distribution(
        "Binomial",
        ("n", "p"),
        lambda noise, n, p: apply("binomial_quantile", noise, n, p),
        densities.binomial,
        discrete=True,
        log_tails=densities.binomial_tails,
        mean=lambda n, p: n * p,
    ),
    Distribution(
        "Bernoulli",
        ("p",),
        lambda noise, p: maximum(apply("sign", noise + Phi_inv(p)), 0),
        densities.bernoulli,
        discrete=True,
        log_tails=lambda limit, p: densities.categorical_tails(limit + 1, 1 - p, p),
        mean=lambda p: p,
    ),
    Distribution(
        "NegativeBinomial",
        ("mean", "size"),
        lambda noise, mean, size: apply("negative_binomial_quantile", noise, mean, size),
        densities.negative_binomial,
        discrete=True,
        log_tails=densities.negative_binomial_tails,
        mean=lambda mean, size: mean,
    ),
    Distribution(
        "Categorical",
        ("p1", "p2", "..."),
        _category,
        densities.categorical,
        discrete=True,
        log_tails=densities.categorical_tails,
        mean=lambda *weights: total(k * w for k, w in enumerate(weights, 1)) / total(weights),
    ),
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


def _by_name(
    distribution: Distribution,
) -> tuple[Callable[..., Distribution], tuple[str, dict[str, bool]]]:
    """How one travels to another process, which its anonymous functions cannot."""
    is_turned = SURVIVAL_COPULAS.get(distribution.name) is distribution
    return find, (distribution.name, {"survival": True} if is_turned else {})


copyreg.pickle(Distribution, _by_name)


def log_prior(distribution: Distribution, value: Expr, arguments: Sequence[Expr]) -> Expr:
    """The log density of a parameter's prior."""
    if distribution.discrete or distribution.link == "Phi":
        allowed = ", ".join(known.name for known in _UNIVARIATE if not known.discrete)
        raise ModelError(f"{distribution.name} cannot be a prior.", f"Use one of {allowed}.")
    if distribution.log_density:
        return distribution.log_density(value, *arguments)
    if distribution.name == "Uniform":
        return densities.uniform(value, *arguments)
    if distribution.name == "LogUniform":
        return densities.in_logs(densities.uniform)(value, *map(log, arguments))
    centre, spread = arguments
    normal, log_slope = (log(value), log(value)) if distribution.link else (value, 0.0)
    return -0.5 * ((normal - centre) / spread) ** 2 - log_slope - (log(spread) + LOG_ROOT_TWO_PI)
