"""Pair copulas by Kendall's tau, as laws of a value conditional on a given one.

The formulas take and return normal scores, in which both tails keep their digits. Each family is
written for tau >= 0; a negative tau reflects the given variable, and `survival` reflects both.
"""

import math
from collections.abc import Callable

from estimable.model.copula_series import frank_theta, student_radius
from estimable.model.structure import Distribution, Equation
from estimable.symbolic.expression import Expr, absolute, apply, exp, log, maximum, sqrt, where
from estimable.symbolic.special import (
    Phi,
    Phi_inv,
    expm1,
    exprel,
    log1p,
    log_gamma_ratio,
    log_logistic,
    log_Phi,
    logrel,
    only_if,
    require,
)

# A sample at this parameter equals one at independence to the last digit, and never divides by 0.
_NEARLY_ZERO = 1e-30


def _correlation(tau: Expr) -> tuple[Expr, Expr]:
    """rho and sqrt(1 - rho^2)."""
    angle = math.pi * only_if(absolute(tau) < 1, tau) / 2
    return apply("sin", angle), apply("cos", angle)


def _gaussian_sample(noise: Expr, given: Expr, tau: Expr) -> Expr:
    rho, spread = _correlation(tau)
    return Phi(rho * Phi_inv(given) + spread * noise)


def is_copula_given(equation: Equation, given: Expr) -> bool:
    """Whether the equation draws from a copula conditional on `given`."""
    if equation.draw:
        return equation.draw.distribution.link == "Phi" and equation.draw.arguments[0] is given
    # The Gaussian copula is a plain equation, known by its form.
    match Phi_inv(equation.value):
        case Expr(op="add", args=(Expr(args=(rho, _)), Expr(args=(_, noise)))) if rho.op == "sin":
            spread = apply("cos", *rho.args)
            return equation.value is Phi(rho * Phi_inv(given) + spread * noise)
    return False


def _student(score: Expr, df: Expr) -> tuple[Expr, Expr]:
    """Student's quantile t at Phi(score), and log1p(t^2 / df)."""
    radius = student_radius(score, df)
    log_kernel = radius * radius / df
    return radius * sqrt(exprel(log_kernel)), log_kernel


def _student_sample(noise: Expr, given: Expr, tau: Expr, df: Expr) -> Expr:
    rho, spread = _correlation(tau)
    (x, _), (step, _) = _student(Phi_inv(given), df), _student(noise, df + 1)
    value = rho * x + spread * sqrt((df + x * x) / (df + 1)) * step
    return Phi(apply("student_score", value, df))


def _student_log_density(value: Expr, given: Expr, tau: Expr, df: Expr) -> Expr:
    rho, spread = _correlation(tau)
    (x, log_x), (y, log_y) = _student(Phi_inv(given), df), _student(Phi_inv(value), df)
    distance = x * x + ((y - rho * x) / spread) ** 2
    constant = -2 * log_gamma_ratio(df / 2, 0.5) - log(spread)
    return constant + (df + 1) / 2 * (log_x + log_y) - (df + 2) / 2 * log1p(distance / df)


def _clayton_score(noise: Expr, given: Expr, tau: Expr) -> Expr:
    theta = maximum(2 * tau / (1 - tau), _NEARLY_ZERO)
    drawn = -theta / (1 + theta) * log_Phi(noise)
    exponent = drawn + log(-expm1(-drawn)) - theta * log_Phi(given)
    return apply("Phi_inv_exp", log_logistic(-exponent) / theta)


def _clayton_log_density(value: Expr, given: Expr, tau: Expr) -> Expr:
    theta = 2 * tau / (1 - tau)
    x, y = -log_Phi(given), -log_Phi(value)
    # One test serves both, so that the derivatives are right at a tie.
    least, gap = where(x < y, x, y), theta * where(x < y, y - x, x - y)
    excess = exp(-gap) * least * exprel(-theta * least)
    return log1p(theta) + least - gap - (2 * theta + 1) * excess * logrel(theta * excess)


def _gumbel_score(noise: Expr, given: Expr, tau: Expr) -> Expr:
    theta, x = 1 / (1 - tau), -log_Phi(given)
    step = apply("gumbel_step", x, tau * theta, -log_Phi(noise))
    return apply("Phi_inv_exp", -x * exp(step + log(-expm1(-theta * step)) / theta))


def _gumbel_log_density(value: Expr, given: Expr, tau: Expr) -> Expr:
    theta = 1 / (1 - tau)
    excess = tau * theta
    x, y = -log_Phi(given), -log_Phi(value)
    log_norm = log(x) - (1 - tau) * log_logistic(theta * (log(x) - log(y)))
    norm = exp(log_norm)
    return x + y - norm + excess * (log(x) + log(y) - 2 * log_norm) + log1p(excess / norm)


def _frank_score(noise: Expr, given: Expr, tau: Expr) -> Expr:
    theta = maximum(frank_theta(tau), _NEARLY_ZERO)
    log_odds = log_Phi(noise) - log_Phi(-noise)

    def quantile(log_odds: Expr, u: Expr) -> Expr:
        exponent = log(-expm1(-theta)) + theta * u + log_odds
        return -log_logistic(-exponent - log_logistic(theta * (1 - u) - log_odds)) / theta

    value, complement = quantile(log_odds, Phi(given)), quantile(-log_odds, Phi(-given))
    return where(value < 0.5, Phi_inv(value), -Phi_inv(complement))


def _frank_log_density(value: Expr, given: Expr, tau: Expr) -> Expr:
    theta, v = frank_theta(tau), Phi(value)
    below, above = v * exprel(-theta * v), (1 - v) * exprel(-theta * (1 - v))
    lead = Phi(given) - v
    gap = theta * where(lead > 0, lead, -lead)
    mixture = where(lead > 0, exp(-gap) * below + above, below + exp(-gap) * above)
    return log(exprel(-theta)) - gap - 2 * log(mixture)


def _archimedean(
    name: str, score: Callable[..., Expr], density: Callable[..., Expr], survival: bool = False
) -> Distribution:
    def reflect(x: Expr) -> Expr:
        return -x if survival else x

    def upright(given: Expr, tau: Expr) -> tuple[Expr, Expr]:
        sign = where(tau < 0, -1, 1)
        return sign * reflect(Phi_inv(given)), sign * tau

    def sample(noise: Expr, given: Expr, tau: Expr) -> Expr:
        valid = only_if(absolute(tau) < 1, tau)
        return Phi(reflect(score(reflect(noise), *upright(given, valid))))

    def log_density(value: Expr, given: Expr, tau: Expr) -> Expr:
        return density(reflect(Phi_inv(value)), *upright(given, tau)) + require(absolute(tau) < 1)

    return Distribution(name, ("given", "tau"), sample, log_density, link="Phi")


_ASYMMETRIC = (
    ("ClaytonCopula", _clayton_score, _clayton_log_density),
    ("GumbelCopula", _gumbel_score, _gumbel_log_density),
)
COPULAS = (
    Distribution("GaussianCopula", ("given", "tau"), _gaussian_sample, None, link="Phi"),
    Distribution(
        "StudentCopula", ("given", "tau", "df"), _student_sample, _student_log_density, link="Phi"
    ),
    *(_archimedean(*family) for family in _ASYMMETRIC),
    _archimedean("FrankCopula", _frank_score, _frank_log_density),
)
SURVIVAL_COPULAS = {family[0]: _archimedean(*family, survival=True) for family in _ASYMMETRIC}
