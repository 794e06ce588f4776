import math

import jax
import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, log_expit, log_ndtr, ndtr

from estimable.errors import ModelError
from estimable.model.distributions import DISTRIBUTIONS, find, log_prior
from estimable.symbolic.backend import jax_backend
from estimable.symbolic.derivative import derivative
from estimable.symbolic.evaluate import Program, evaluate
from estimable.symbolic.expression import apply, exp, number, symbol

X = symbol("x")
CASES = [
    ("StudentT", (3.5, 1, 2), stats.t(3.5, 1, 2)),
    ("StudentT", (80, 0, 1), stats.t(80)),
    ("Gamma", (0.4, 3), stats.gamma(0.4, scale=1 / 3)),
    ("Gamma", (60, 0.1), stats.gamma(60, scale=10)),
    ("Beta", (0.7, 4), stats.beta(0.7, 4)),
    ("Exponential", (2.5,), stats.expon(scale=0.4)),
    ("HalfNormal", (2.5,), stats.chi(1, scale=2.5)),
    ("Cauchy", (1, 2), stats.cauchy(1, 2)),
    ("Laplace", (1, 2), stats.laplace(1, 2)),
    ("InverseGamma", (3, 2), stats.invgamma(3, scale=2)),
    ("Weibull", (1.7, 9), stats.weibull_min(1.7, scale=9)),
    ("Poisson", (0.02,), stats.poisson(0.02)),
    ("Poisson", (730,), stats.poisson(730)),
    ("Binomial", (12, 0.3), stats.binom(12, 0.3)),
    ("Binomial", (5000, 0.998), stats.binom(5000, 0.998)),
    ("Bernoulli", (0.2,), stats.bernoulli(0.2)),
    ("NegativeBinomial", (40, 0.3), stats.nbinom(0.3, 0.3 / 40.3)),
    ("NegativeBinomial", (300, 25), stats.nbinom(25, 25 / 325)),
]
SCORES = np.linspace(-7, 7, 100)


def sample(name, noise, *arguments):
    return evaluate([find(name, {}).sample(X, *map(number, arguments))], {X: noise})[0]


def log_density(name, value, *arguments, x=0.0):
    value_symbol = symbol("value")
    density = find(name, {}).log_density(value_symbol, *map(number, arguments))
    return evaluate([density], {value_symbol: np.asarray(value, dtype=float), X: x})[0]


@pytest.mark.parametrize(("name", "arguments", "oracle"), CASES)
def test_samples_and_densities_agree_with_scipy(name, arguments, oracle):
    values = sample(name, SCORES, *arguments)
    expected = np.where(SCORES < 0, oracle.ppf(ndtr(SCORES)), oracle.isf(ndtr(-SCORES)))
    assert values == pytest.approx(expected, rel=1e-9, abs=0)
    logs = oracle.logpmf(values) if DISTRIBUTIONS[name].discrete else oracle.logpdf(values)
    assert log_density(name, values, *arguments) == pytest.approx(logs, abs=1e-9)


@pytest.mark.parametrize(
    ("name", "arguments", "oracle"),
    [
        *CASES,
        ("Gamma", (499, 1), stats.gamma(499)),
        ("Gamma", (1900, 1), stats.gamma(1900)),
        ("Beta", (499, 9000), stats.beta(499, 9000)),
        ("Beta", (1500, 9000), stats.beta(1500, 9000)),
        ("StudentT", (1e6, 0, 1), stats.t(1e6)),
    ],
)
def test_tails_agree_with_scipy(name, arguments, oracle):
    limits = sample(name, np.linspace(-5, 5, 101), *arguments)
    found = evaluate(find(name, {}).log_tails(X, *map(number, arguments)), {X: limits})
    expected = np.array([oracle.cdf(limits), oracle.sf(limits)])
    slack = 2e-5 if min(oracle.args[:2], default=0) > 500 else 0
    assert np.exp(found) == pytest.approx(expected, rel=1e-6, abs=slack)


@pytest.mark.parametrize("concentration", [0, 0.3, 2, 9, 45, 1e5])
def test_von_mises_agrees_with_scipy(concentration):
    scores, oracle = np.linspace(-5, 5, 21), stats.vonmises(max(concentration, 1e-300), 3)
    angles = sample("VonMises", scores, 3, concentration)
    assert oracle.cdf(angles) == pytest.approx(ndtr(scores), abs=1e-8)
    found = log_density("VonMises", angles - 2 * np.pi, 3, concentration)
    assert found == pytest.approx(oracle.logpdf(angles), abs=1e-9)


def test_a_category_follows_its_weights_and_never_takes_one_without():
    scores = np.append(stats.norm.ppf((np.arange(100) + 0.5) / 100), [-40, 40])
    values = sample("Categorical", scores, 0, 3, 0, 7, 0).astype(int)
    assert np.bincount(values).tolist() == [0, 0, 31, 0, 71]
    found = log_density("Categorical", [2, 4, 1, 6, 2.5], 0, 3, 0, 7, 0)
    assert np.exp(found) == pytest.approx([0.3, 0.7, 0, 0, 0])


@pytest.mark.parametrize(
    ("name", "arguments", "value"),
    [("Poisson", [0], 0), ("Binomial", [0, 0.3], 0), ("Bernoulli", [0], 0), ("Bernoulli", [1], 1)],
)
def test_point_masses(name, arguments, value):
    assert set(sample(name, SCORES, *arguments)) == {value}
    assert np.exp(log_density(name, [value, 1 - value], *arguments)).tolist() == [1, 0]


@pytest.mark.parametrize(("name", "arguments", "oracle"), [c for c in CASES if c[0] != "Beta"])
def test_far_tails_hold_the_right_mass(name, arguments, oracle):
    low, high = sample(name, np.array([-12.0, 12.0]), *arguments)
    if DISTRIBUTIONS[name].discrete:
        assert oracle.cdf(low - 1) < ndtr(-12) <= oracle.cdf(low)
        assert oracle.sf(high) <= ndtr(-12) < oracle.sf(high - 1)
    else:
        assert [oracle.cdf(low), oracle.sf(high)] == pytest.approx([ndtr(-12)] * 2, rel=1e-8, abs=0)


@pytest.mark.parametrize(("name", "arguments", "oracle"), CASES)
def test_second_derivatives_match_differences_on_both_backends(name, arguments, oracle):
    distribution = DISTRIBUTIONS[name]
    variables = [X, *map(symbol, distribution.arguments)]
    point = dict(zip(variables, map(float, (oracle.ppf(0.9), *arguments)), strict=True))
    density = distribution.log_density(*variables)
    moving = variables[distribution.discrete :]
    formulas = [density, *(derivative(density, variable) for variable in moving)]
    for variable in moving:
        program = Program(derivative(formula, variable) for formula in formulas)
        step = 1e-6 * (point[variable] or 1)
        up, down = (
            np.array(evaluate(formulas, point | {variable: point[variable] + h}))
            for h in (step, -step)
        )
        assert program(point) == pytest.approx((up - down) / (2 * step), rel=1e-5, abs=1e-6)
    with jax.enable_x64(True):
        compiled = jax.jit(lambda *a: program(dict(zip(variables, a, strict=True)), jax_backend()))(
            *point.values()
        )
    assert np.array(compiled) == pytest.approx(np.array(program(point)), rel=1e-9, abs=1e-11)


@pytest.mark.parametrize(
    ("name", "value", "arguments"),
    [
        ("StudentT", 0, (-3, 0, 1)),
        ("StudentT", 0, (3, 0, -1)),
        ("Gamma", 1, (-2, -1)),
        ("Gamma", 1, (2, -1)),
        ("Beta", 0.5, (-0.5, 2)),
        ("Exponential", 1, (-1,)),
        ("Poisson", 0, (-1,)),
        ("Binomial", 0, (3, -0.1)),
        ("Binomial", 3, (3, 1.1)),
        ("Bernoulli", 1, (1.5,)),
        ("NegativeBinomial", 0, (-1, 5)),
        ("NegativeBinomial", 0, (1, -5)),
    ],
)
def test_invalid_arguments_have_no_sample_and_no_density(name, value, arguments):
    assert np.isnan(sample(name, 0.3, *arguments))
    assert not log_density(name, value, *arguments) > -np.inf


@pytest.mark.parametrize(
    ("name", "arguments", "oracle"), [c for c in CASES if c[2].support()[0] == 0]
)
def test_no_density_outside_the_support(name, arguments, oracle):
    values = [-1, oracle.support()[1] + 1, *[0.5] * DISTRIBUTIONS[name].discrete]
    assert not np.any(log_density(name, values, *arguments) > -np.inf)


@pytest.mark.parametrize(
    ("name", "arguments", "certain"),
    [
        ("Poisson", (X,), 0),
        ("NegativeBinomial", (X, 2), 0),
        ("Binomial", (4, X), 0),
        ("Binomial", (4, 1 - X), 4),
        ("Binomial", (X, 0.5), 0),
        ("Bernoulli", (X,), 0),
    ],
)
def test_a_certain_outcome_has_probability_one(name, arguments, certain):
    assert log_density(name, certain, *arguments) == pytest.approx(0, abs=1e-15)
    assert np.all(sample(name, 0.0, *arguments) == certain)


def test_huge_sizes_reach_their_limits():
    counts = np.arange(30)
    poisson = stats.poisson.logpmf(counts, 7)
    assert log_density("NegativeBinomial", counts, 7, 1e15) == pytest.approx(poisson, abs=1e-12)
    assert np.array_equal(sample("NegativeBinomial", SCORES, 7, 1e15), sample("Poisson", SCORES, 7))
    normal = stats.norm.logpdf(SCORES)
    assert log_density("StudentT", SCORES, 1e16, 0, 1) == pytest.approx(normal, abs=1e-12)


def test_a_large_count_can_be_differenced():
    count, step = 1e10, 1e3
    logs = log_density("Poisson", count, X, x=count + step * np.arange(-1, 2))
    assert np.diff(logs, 2) / step**2 == pytest.approx(-1 / count, rel=1e-5, abs=0)


def test_linked_probabilities_stay_exact_in_the_tails():
    x = np.array([-800, -40, 0, 9, 40, 800])
    exact = {"rel": 1e-13, "abs": 0}
    assert log_density("Bernoulli", 0, apply("Phi", X), x=x) == pytest.approx(log_ndtr(-x), **exact)
    for hits in (0, 2, 5):
        logs = math.log(math.comb(5, hits)) + hits * log_expit(x) + (5 - hits) * log_expit(-x)
        p = apply("logistic", X)
        assert log_density("Binomial", hits, 5, p, x=x) == pytest.approx(logs, **exact)
    assert log_density("Bernoulli", 0, 1 - exp(-X), x=800.0) == -800
    assert log_density("Poisson", 1, 2 * exp(X), x=-800.0) == pytest.approx(math.log(2) - 800)
    assert log_density("Bernoulli", 1, 0.5 * apply("logistic", X), x=1.0) == pytest.approx(
        math.log(0.5 * expit(1))
    )


def test_log_phi_keeps_both_tails_on_jax():
    x = np.linspace(-60, 30, 901)
    with jax.enable_x64(True):
        logs = jax.jit(lambda x: evaluate([apply("log_Phi", X)], {X: x}, jax_backend())[0])(x)
    assert np.array(logs) == pytest.approx(log_ndtr(x), rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("name", "arguments", "oracle"),
    [
        ("Normal", (1, 2), stats.norm(1, 2)),
        ("LogNormal", (1, 2), stats.lognorm(2, scale=math.e)),
        ("Gamma", (2, 4), stats.gamma(2, scale=0.25)),
    ],
)
def test_priors(name, arguments, oracle):
    prior = log_prior(find(name, {}), X, [number(argument) for argument in arguments])
    assert evaluate([prior], {X: 0.7})[0] == pytest.approx(oracle.logpdf(0.7))


@pytest.mark.parametrize("name", ["Poisson", "GaussianCopula"])
def test_what_cannot_be_a_prior_is_refused(name):
    with pytest.raises(ModelError, match="cannot be a prior"):
        log_prior(find(name, {}), X, [number(0.5)])


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("poison", {}, "Did you mean 'Poisson'"),
        ("Pareto", {}, "The distributions are Normal"),
        ("FrankCopula", {"survival": True}, "ClaytonCopula and GumbelCopula"),
        ("GumbelCopula", {"rotate": True}, "no option 'rotate'"),
    ],
)
def test_unknown_names_and_options_are_explained(name, options, words):
    with pytest.raises(ModelError, match=words):
        find(name, options)
