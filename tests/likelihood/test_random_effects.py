import numpy as np
import pytest
from known import build, log_likelihoods, positive, quick, random_data, stable
from scipy import integrate, stats

from estimable.likelihood.method import Likelihood
from estimable.likelihood.methods import Methods

COUNTS = {
    "equations": "b ~ Normal(0, omega); y[t] ~ Poisson(m * exp(b))",
    "noise": "",
    "parameters": {"m": positive(3), "omega": positive(0.8)},
}


def integral(density, *limits):
    return np.log(integrate.quad(density, *limits, epsabs=0, epsrel=1e-11, limit=200)[0])


def test_counts_with_a_normal_effect_agree_with_direct_integration():
    data = random_data(build(**COUNTS), 4, count=5)
    wanted = [
        integral(
            lambda b, y=y: stats.poisson.pmf(y, 3 * np.exp(b)).prod() * stats.norm.pdf(b, 0, 0.8),
            -7,
            7,
        )
        for y in data.table(["y"])[:, 0, :, 0]
    ]
    assert log_likelihoods(data, Methods.of(data).ladder[2]) == pytest.approx(wanted, abs=1e-7)


def test_a_gamma_effect_gives_the_negative_binomial():
    parameters = {"m": positive(3), "k": positive(2.5)}
    model = build("g ~ Gamma(k, k); y[t] ~ Poisson(m * g)", noise="", parameters=parameters)
    data = random_data(model, 1, count=20)
    wanted = stats.nbinom.logpmf(data.table(["y"]).ravel(), 2.5, 2.5 / 5.5)
    assert log_likelihoods(data, Methods.of(data).ladder[3]) == pytest.approx(wanted, abs=1e-6)


def test_an_effect_around_a_kalman_filter():
    model = build(
        "b ~ Normal(0, 0.4); x[t] = phi * x[t-1] + exp(b) * eta[t]; y[t] = x[t] + eps[t]",
        noise="eta eps",
        parameters={"phi": stable(0.6)},
        initial={"x": 0},
    )
    data = random_data(model, 5, count=2)
    mixing = np.tril(0.6 ** np.subtract.outer(range(5), range(5)))

    def density(b, y):
        covariance = np.exp(2 * b) * mixing @ mixing.T + np.eye(5)
        return stats.multivariate_normal.pdf(y, cov=covariance) * stats.norm.pdf(b, 0, 0.4)

    wanted = [integral(lambda b, y=y: density(b, y), -4, 4) for y in data.table("y")[:, 0, :, 0]]
    assert log_likelihoods(data) == pytest.approx(wanted, abs=1e-5)


def test_scores_are_the_slopes_of_the_values():
    data = random_data(build(**COUNTS, series=3), 4)
    likelihood, which = Likelihood(Methods.of(data).ladder[2], data, False), np.arange(3)
    theta = np.tile([2.5, 0.6], (3, 1))
    slopes = [
        (likelihood(theta + move, which) - likelihood(theta - move, which)) / 2e-4
        for move in 1e-4 * np.eye(2)
    ]
    assert likelihood.gradient(theta, which)[1] == pytest.approx(np.transpose(slopes), abs=1e-4)


@pytest.mark.parametrize("effects", [2, pytest.param(8, marks=pytest.mark.slow)])
def test_bounds_of_a_model_that_is_gaussian_in_disguise(effects):
    """sinh hides from the Kalman filter that y is normal, with a covariance that is known."""
    inputs = np.random.default_rng(0).normal(size=(effects, 10))
    lines = [f"b{i} ~ Normal(0, omega)" for i in range(effects)]
    mean = " + ".join(f"asinh(sinh(b{i})) * u{i}[t]" for i in range(effects))
    model = build(
        ";".join([*lines, f"y[t] = m + {mean} + s * eps[t]"]),
        parameters={"m": 1, "omega": positive(0.5), "s": positive(0.3)},
        inputs={f"u{i}": u for i, u in enumerate(inputs)},
        series=1000,
    )
    precision = np.linalg.inv(0.25 * inputs.T @ inputs + 0.09 * np.eye(10))
    slopes = [precision @ inputs.T @ inputs, 0.6 * precision]
    information = [[np.trace(a @ b) / 2 for a in slopes] for b in slopes]
    wanted = np.sqrt(np.array([1 / precision.sum(), *np.diag(np.linalg.inv(information))]) / 1000)
    horizon = quick(model, 10)
    assert "adaptive quadrature" in horizon.likelihood
    assert [each.crlb_sd for each in horizon.parameters.values()] == pytest.approx(wanted, rel=0.02)
