"""Censored values, and draws that last for a series, against integrals done by hand."""

import numpy as np
import pytest
from known import build, positive, quick
from scipy import integrate, stats

from estimable import ModelError
from estimable.likelihood.data import Data
from estimable.likelihood.laplace.mode import Laplace
from estimable.likelihood.laplace.sampled import Sampled
from estimable.likelihood.method import Likelihood
from estimable.likelihood.methods import Methods
from estimable.model.simulate import noise_dimension, true_values


def log_likelihood(model, values, sides=None, sampled=False):
    structure, values = model.structure, np.reshape(values, (1, -1, 1)) * 1.0
    steps = values.shape[1]
    points = np.random.default_rng(1).normal(size=(8, noise_dimension(structure, steps)))
    simulated = Data.simulated(structure, points, steps)
    methods = Methods.of(simulated)
    method = Sampled(Laplace(methods.density), 4096) if sampled else methods.ladder[-1]
    data = Data.observed(simulated.subset(1), values, sides and np.reshape(sides, values.shape))
    return Likelihood(method, data, compiled=False)(true_values(structure)[None], np.array([0]))[0]


@pytest.mark.parametrize(
    ("equations", "law"),
    [
        ("y[t] ~ Normal(a, 2)", stats.norm(3, 2)),
        ("y[t] = a - 2 * eps[t]", stats.norm(3, 2)),
        ("y[t] ~ LogNormal(log(a), 0.5)", stats.lognorm(0.5, scale=3)),
        ("y[t] ~ Uniform(0, 2 * a)", stats.uniform(0, 6)),
        ("y[t] ~ Gamma(a, 1)", stats.gamma(3)),
        ("e[t] ~ StudentT(4, 0, 1)\ny[t] = a - 2 * e[t]", stats.t(4, 3, 2)),
    ],
)
def test_a_censored_value_counts_as_its_tail(equations, law):
    model = build(equations, parameters={"a": 3}, censoring={"y": {"lower": 2, "upper": 5}})
    expected = law.logcdf(2) + law.logpdf(4) + law.logsf(5) + law.logcdf(1)
    assert log_likelihood(model, [2, 4, 5, 1], [-1, 0, 1, -1]) == pytest.approx(expected)


def test_a_count_at_the_limit_is_not_censored():
    model = build("y[t] ~ Poisson(a)", parameters={"a": 3}, censoring={"y": {"lower": 2}})
    law = stats.poisson(3)
    expected = law.logcdf(1) + law.logpmf(2) + law.logsf(5)
    assert log_likelihood(model, [2, 2, 5], [-1, 0, 1]) == pytest.approx(expected)


def test_a_censored_lag_is_integrated_over_its_tail():
    keys = {"parameters": {"a": 0.8}, "initial": {"y": 0}, "censoring": {"y": {"lower": -0.5}}}
    model, normal = build("y[t] = a * y[t-1] + eps[t]", **keys), stats.norm.pdf
    mass = integrate.quad(lambda y: normal(y - 0.8 * 1) * normal(0.3 - 0.8 * y), -12, -0.5)[0]
    found = log_likelihood(model, [1, -0.5, 0.3], [0, -1, 0], sampled=True)
    assert found == pytest.approx(np.log(normal(1) * mass), abs=0.01)


@pytest.mark.parametrize(
    ("equations", "limit", "mass"),
    [
        ("x[t] = a * x[t-1] + eta[t]; y[t] = x[t] + eps[t]", 1, stats.norm.cdf(1 / np.sqrt(2))),
        ("x[t] ~ Bernoulli(a); y[t] = x[t] + eps[t]", 1, 0.25 + 0.5 * stats.norm.cdf(1)),
        ("d(x) = a * d(eta); y[t] = x[t] + eps[t]", 1, stats.norm.cdf(1 / np.sqrt(1.25))),
        ("d(y) = a * d(eta); x[t] = y[t]", 1, stats.norm.cdf(2)),
        ("x[t] = Phi(eta[t]); y[t] ~ GaussianCopula(x[t], a)", 0.3, 0.3),
    ],
)
def test_every_kind_of_hidden_state_heeds_a_limit(equations, limit, mass):
    keys = {"parameters": {"a": 0.5}, "initial": {"x": 0, "y": 0}, "noise": "eta eps"}
    model = build(equations, censoring={"y": {"lower": limit}}, **keys)
    assert log_likelihood(model, [limit], [-1]) == pytest.approx(np.log(mass), abs=0.005)


def test_a_lag_that_is_not_normal_cannot_be_censored():
    keys = {"parameters": {"a": 0.5}, "initial": {"y": 1}, "censoring": {"y": {"upper": 4}}}
    with pytest.raises(ModelError, match="no other equation can use it"):
        quick(build("y[t] ~ Poisson(1 + a * y[t-1])", **keys), 10)


@pytest.mark.parametrize("sign", ["+", "-"])
def test_the_information_is_that_of_the_tobit_model(sign):
    keys = {"parameters": {"m": 1.0}, "censoring": {"y": {"lower": 1.4}}}
    horizon = quick(build(f"y[t] = m {sign} eps[t]", **keys), 25)
    below, height = stats.norm.cdf(0.4), stats.norm.pdf(0.4)
    information = 1 - below + 0.4 * height + height**2 / below
    assert horizon.parameters["m"].crlb_sd == pytest.approx((25 * information) ** -0.5, rel=1e-3)


def test_the_information_of_counts_with_a_ceiling():
    keys = {"parameters": {"m": positive(3)}, "censoring": {"y": {"upper": 2}}}
    horizon, law = quick(build("y[t] ~ Poisson(m)", **keys), 25), stats.poisson(3)
    counts = np.arange(3)
    information = law.pmf(counts) @ (counts / 3 - 1) ** 2 + law.pmf(2) ** 2 / law.sf(2)
    assert horizon.parameters["m"].crlb_sd == pytest.approx((25 * information) ** -0.5, rel=1e-3)


@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize(
    ("line", "law"),
    [
        ("b ~ Gamma(a, 0.01)", stats.gamma(3, scale=100)),
        ("b ~ StudentT(a, 300, 50)", stats.t(3, 300, 50)),
        ("b ~ Weibull(a, 300)", stats.weibull_min(3, scale=300)),
    ],
)
def test_a_series_may_draw_from_any_distribution(line, law, sampled):
    model, values = build(f"{line}\ny[t] = b + 40 * eps[t]", parameters={"a": 3}), [350, 410]
    mass = integrate.quad(lambda b: law.pdf(b) * stats.norm.pdf(values, b, 40).prod(), 0, 800)[0]
    assert log_likelihood(model, values, sampled=sampled) == pytest.approx(np.log(mass), abs=0.01)


def test_a_count_that_is_only_seen_to_be_zero_or_not_determines_one_number():
    model = build(
        "y[t] ~ NegativeBinomial(m, r)",
        parameters={"m": positive(1.0), "r": positive(2.0)},
        censoring={"y": {"upper": 0}},
    )
    horizon = quick(model, 50)
    assert (horizon.verdict, horizon.rank) == ("not observable", 1)
