"""Linear stochastic differential equations, against their covariance functions."""

import dense
import numpy as np
import pytest
from known import build, log_likelihoods, positive, quick, random_data
from scipy import linalg, stats

from estimable.likelihood.methods import Methods

GAPS = np.array([0.3, 2.0, 0.01, 5.0, 1.0, 40.0, 0.5])
TIMES = np.cumsum(GAPS)
LAGS = np.abs(TIMES[:, None] - TIMES)
OU = "d(x) = k * (m - x) * dt + s * d(W)"
OU_VALUES = {"k": positive(0.7), "m": 3.0, "s": positive(0.9)}


def law(model, name="y"):
    mean, root = dense.loadings(model, len(GAPS), [name])
    return mean, root @ root.T


def test_a_stationary_process_is_exact_at_any_spacing():
    model = build(
        f"{OU}; y[t] ~ Normal(x[t], 0.5)",
        noise="W",
        parameters=OU_VALUES,
        initial={"x": "stationary"},
        inputs={"dt": GAPS.tolist()},
    )
    mean, covariance = law(model)
    np.testing.assert_allclose(mean, 3.0)
    exact = 0.81 / 1.4 * np.exp(-0.7 * LAGS) + 0.25 * np.eye(len(GAPS))
    np.testing.assert_allclose(covariance, exact, atol=1e-12)


def test_repeated_measurements_see_one_value_of_the_process():
    model = build(
        f"{OU}; y[t] ~ Normal(x[t], 0.5)",
        noise="W",
        parameters=OU_VALUES,
        initial={"x": "stationary"},
        experiment=[{"at": (times := [0, 1, 1, 4])}],
    )
    exact = 0.81 / 1.4 * np.exp(-0.7 * np.abs(np.subtract.outer(times, times))) + 0.25 * np.eye(4)
    data = random_data(model, model.structure.steps(3))
    wanted = stats.multivariate_normal([3.0] * 4, exact).logpdf(dense.observations(data))
    np.testing.assert_allclose(log_likelihoods(data), wanted)
    assert quick(model, 3).verdict == "observable"


def test_an_oscillator_whose_noise_feeds_a_rate():
    model = build(
        "d(y)/dt = v; d(v) = (-w * y - c * v) * dt + s * d(W)",
        noise="W",
        parameters={"w": positive(2.0), "c": positive(0.4), "s": positive(0.6)},
        initial={"y": "stationary", "v": "stationary"},
        inputs={"dt": GAPS.tolist()},
    )
    drift = np.array([[0, 1], [-2.0, -0.4]])
    variance = linalg.solve_continuous_lyapunov(drift, -np.diag([0, 0.36]))
    exact = (linalg.expm(drift * LAGS[..., None, None]) @ variance)[..., 0, 0]
    np.testing.assert_allclose(law(model)[1], exact, atol=1e-10)
    data = random_data(model, len(GAPS))
    assert Methods.of(data).is_exact
    wanted = stats.multivariate_normal(cov=exact).logpdf(dense.observations(data))
    np.testing.assert_allclose(log_likelihoods(data), wanted, rtol=1e-6)


def test_one_wiener_process_may_drive_two_states():
    model = build(
        "d(a) = s * d(W); d(b) = 2 * s * d(W) + mu * dt; y[t] = b[t] - a[t] + eps[t]",
        noise="W eps",
        parameters={"s": positive(0.5), "mu": 0.2},
        initial={"a": 0, "b": 0},
        inputs={"dt": GAPS.tolist()},
    )
    mean, covariance = law(model)
    np.testing.assert_allclose(mean, 0.2 * TIMES)
    exact = 0.25 * np.minimum.outer(TIMES, TIMES) + np.eye(len(GAPS))
    np.testing.assert_allclose(covariance, exact, atol=1e-10)


def test_coefficients_may_change_with_time():
    model = build(
        "d(y) = a * cos(time) * dt + s * time * d(W)",
        noise="W",
        parameters={"a": 2.0, "s": positive(0.1)},
        initial={"y": 0},
        inputs={"dt": GAPS.tolist()},
    )
    mean, covariance = law(model)
    np.testing.assert_allclose(mean, 2 * np.sin(TIMES), atol=1e-6)
    np.testing.assert_allclose(
        covariance, 0.01 * np.minimum.outer(TIMES, TIMES) ** 3 / 3, rtol=1e-6
    )


@pytest.mark.parametrize("times", [{}, {"y": [1, 2, 5, 7]}])
def test_gompertz_growth_is_linear_in_logs(times):
    model = build(
        "d(y) = r * y * log(K / y) * dt + s * y * d(W)",
        noise="W",
        parameters={"r": positive(0.7), "K": positive(50.0), "s": positive(0.3)},
        initial={"y": "stationary"},
        inputs={"dt": GAPS.tolist()},
        times=times,
    )
    data = random_data(model, len(GAPS))
    kept = np.array(times.get("y", range(1, 8))) - 1
    covariance = 0.09 / 1.4 * np.exp(-0.7 * LAGS[np.ix_(kept, kept)])
    logs = np.log(dense.observations(data))
    exact = stats.multivariate_normal(np.full(len(kept), np.log(50) - 0.09 / 1.4), covariance)
    assert Methods.of(data).is_exact
    np.testing.assert_allclose(log_likelihoods(data), exact.logpdf(logs) - logs.sum(axis=1))
