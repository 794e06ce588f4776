"""Predictions, residuals and forecasts, against closed forms and against each other."""

import dense
import numpy as np
import pytest
from known import build, known, positive, random_data, stable
from scipy import stats
from scipy.special import ndtr, ndtri

from estimable.likelihood.data import Data
from estimable.likelihood.methods import Methods
from estimable.likelihood.prediction.gaussian import Gaussian
from estimable.likelihood.prediction.particles import Particles
from estimable.model.simulate import true_values

STEPS, AHEAD = 30, 3
AFTER = np.array([STEPS])
LINEAR = {
    "ARMA": build(
        "y[t] = m + a * (y[t-1] - m) + s * (eps[t] + b * eps[t-1])",
        parameters={"m": 3.0, "a": 0.6, "b": 0.4, "s": positive(0.5)},
        initial={"y": "stationary"},
    ),
    "two variables, shared noise and gaps": build(
        "x[t] = a * x[t-1] + e1[t]; y[t] = x[t] + e2[t]; w[t] = y[t] / 2 + e2[t] - e3[t]",
        observed="w y",
        noise="e1 e2 e3",
        parameters={"a": stable(0.7)},
        initial={"x": "2 * e1"},
        times={"y": {"every": 3}},
    ),
    "falling in its noise": build(
        "x[t] = a * x[t-1] + eta[t]; y[t] = 1 - x[t] - s * eps[t]",
        noise="eps eta",
        parameters={"a": stable(0.9), "s": positive(0.4)},
        initial={"x": 0},
    ),
}


def real_data(model):
    """One data set, and steps after it at which nothing is measured."""
    guess = random_data(model, STEPS + AHEAD, count=1)
    values = guess.table(model.structure.observed)[0]
    values[:, STEPS:] = np.nan
    return Data.observed(guess, values), np.moveaxis(values, -1, 0)


def particles(data):
    return Particles(data, true_values(data.structure), seed=0)


def gaussian(model, data):
    return Gaussian.of(
        Methods.of(random_data(model, STEPS)).step, data, true_values(data.structure)
    )


@pytest.mark.parametrize("name", LINEAR)
def test_linear_predictions_are_the_conditional_normal_law(name):
    model = LINEAR[name]
    data, values = real_data(model)
    complete = type(model)(**model.to_dict() | {"times": {}})
    mean, covariance = dense.moments(complete, STEPS + AHEAD)
    flat, count = values[:, 0].T.ravel(), len(values)
    centres, sds = np.empty((2, len(flat)))
    for i in range(len(flat)):
        past = np.flatnonzero(np.isfinite(flat[: i - i % count]))
        gain = np.linalg.solve(covariance[np.ix_(past, past)], covariance[past, i])
        centres[i] = mean[i] + gain @ (flat - mean)[past]
        sds[i] = np.sqrt(covariance[i, i] - gain @ covariance[past, i])
    centres, sds = (x.reshape(-1, 1, count).T for x in (centres, sds))
    seen = np.isfinite(values)
    for predictor, error in [(gaussian(model, data), 1e-9), (particles(data), 0.04)]:
        found, ahead = predictor.predictions(), predictor.forecasts(AFTER, AHEAD)
        np.testing.assert_allclose(found.mean, centres, atol=error)
        np.testing.assert_allclose(
            found.residual[seen], ((values - centres) / sds)[seen], atol=error
        )
        np.testing.assert_allclose(ahead.mean, centres[..., STEPS:], atol=error)
        upper = (centres + ndtri(0.975) * sds)[..., STEPS:]
        np.testing.assert_allclose(ahead.upper, upper, atol=3 * error)


def test_a_model_in_logs_predicts_log_normal_values():
    model = build(
        "y[t] = q * y[t-1]^a * exp(s * eps[t])",
        parameters={"q": positive(2.0), "a": stable(0.6), "s": positive(0.5)},
        initial={"y": 1},
    )
    data, values = real_data(model)
    y = values[0, 0, :STEPS]
    centres = np.log(2) + 0.6 * np.log(np.append(1, y))
    for predictor in (gaussian(model, data), particles(data)):
        found = predictor.predictions()
        np.testing.assert_allclose(found.mean[0, 0, : STEPS + 1], np.exp(centres + 0.125))
        np.testing.assert_allclose(found.residual[0, 0, :STEPS], (np.log(y) - centres[:-1]) / 0.5)
        lower = predictor.forecasts(AFTER, 1).lower.item()
        assert lower == pytest.approx(np.exp(centres[-1] + 0.5 * ndtri(0.025)), rel=0.01)


@pytest.mark.parametrize(
    ("line", "law"),
    [
        ("y[t] ~ Gamma(a, 2)", stats.gamma(3, scale=0.5)),
        ("y[t] ~ Weibull(a, 2)", stats.weibull_min(3, scale=2)),
        ("e[t] ~ StudentT(a, 0, 1); y[t] = 1 - 2 * e[t]", stats.t(3, 1, 2)),
        ("y[t] = a * eps[t] + eps[t]^3 / 1e9", stats.norm(0, 3)),
        ("y[t] ~ Poisson(a)", stats.poisson(3)),
        ("y[t] ~ Binomial(10, a / 10)", stats.binom(10, 0.3)),
    ],
)
def test_independent_values_get_their_own_law(line, law):
    data, values = real_data(build(line, noise="eps" * ("eps" in line), parameters={"a": 3.0}))
    predictor, y = particles(data), values[0, 0, :STEPS]
    mean, residual = (x[0, 0, :STEPS] for x in predictor.predictions())
    np.testing.assert_allclose(mean, law.mean(), atol=1e-6)
    assert np.all(law.cdf(y - 1e-6) <= ndtr(residual))
    assert np.all(ndtr(residual) <= law.cdf(y + 1e-6))
    assert predictor.forecasts(AFTER, 1).upper.item() == pytest.approx(law.ppf(0.975), rel=0.02)


def test_a_hidden_markov_model_agrees_with_its_forward_recursion():
    model = build(
        "s[t] ~ Bernoulli(where(s[t-1] == 1, 0.9, 0.2)); y[t] ~ Normal(m * s[t], 1)",
        noise="",
        parameters={"m": 2.0},
        initial={"s": 0},
    )
    data, values = real_data(model)
    mean, residual = (x[0, 0] for x in particles(data).predictions())
    chances, levels = np.array([1.0, 0.0]), np.array([0.0, 2.0])
    for step, y in enumerate(values[0, 0, :STEPS]):
        chances = chances @ [[0.8, 0.2], [0.1, 0.9]]
        assert mean[step] == pytest.approx(chances @ levels, abs=0.005)
        assert residual[step] == pytest.approx(ndtri(chances @ ndtr(y - levels)), abs=0.005)
        chances = chances * stats.norm.pdf(y - levels) / (chances @ stats.norm.pdf(y - levels))


def test_a_random_rate_is_learnt_from_the_earlier_counts():
    model = build("r ~ Gamma(a, 1); y[t] ~ Poisson(r)", noise="", parameters={"a": 3.0}, series=4)
    data, values = real_data(model)
    totals = np.cumsum(values[0, :, :STEPS], axis=1)
    exact = (3 + totals) / (2 + np.arange(STEPS))
    np.testing.assert_allclose(
        particles(data).predictions().mean[0, :, 1 : STEPS + 1], exact, rtol=0.01
    )


def test_a_changing_variance_needs_no_particles():
    model = known("garch11")
    data = random_data(model, 200, count=1)
    predictor = particles(data)
    assert predictor.name == "exactly"
    noise = data.table(data.structure.noise[:1]).ravel()
    np.testing.assert_allclose(predictor.predictions().residual.ravel(), noise, atol=1e-9)


def test_censored_values_get_residuals_beyond_their_limit():
    model = build("y[t] = m + eps[t]", parameters={"m": 0.5}, censoring={"y": {"lower": 0}})
    data = random_data(model, 4000, count=1)
    residuals = particles(data).predictions().residual.ravel()
    np.testing.assert_array_equal(residuals < -0.5, data.table("y").ravel() <= 0)
    assert residuals.std() == pytest.approx(1, abs=0.06)
