"""Diffuse starts, against statsmodels' exact diffuse filter and against differenced data."""

import dense
import numpy as np
import pytest
from known import build, log_likelihoods, lost, positive, quick, random_data, stable
from scipy import stats
from statsmodels.tsa.statespace.structural import UnobservedComponents

from estimable import ModelError, fit
from estimable.likelihood.method import Likelihood
from estimable.likelihood.methods import Methods
from estimable.model.simulate import true_values

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.mark.parametrize("measured", [range(1, 51), [2, 3, 7, 8, *range(20, 45), 50]])
def test_a_structural_model_agrees_with_statsmodels(measured):
    model = build(
        "level[t] = level[t-1] + slope[t-1] + sqrt(q) * eta[t];"
        "slope[t] = slope[t-1] + sqrt(z) * zeta[t];"
        "s[t] = -(s[t-1] + s[t-2] + s[t-3]) + sqrt(w) * omega[t];"
        "y[t] = level[t] + s[t] + sqrt(r) * eps[t]",
        noise="eta zeta omega eps",
        parameters={
            "r": positive(2.0),
            "q": positive(0.5),
            "z": positive(0.01),
            "w": positive(0.3),
        },
        initial=dict.fromkeys(["level", "slope", "s"], "diffuse"),
        times={"y": list(measured)},
    )
    data, theta = random_data(model, 50, count=1), true_values(model.structure)
    peer = UnobservedComponents(
        data.table("y").ravel(), "lltrend", seasonal=4, use_exact_diffuse=True
    )
    exact = peer.smooth(theta)
    assert log_likelihoods(data)[0] == pytest.approx(exact.llf, abs=1e-8)
    smoothed = Likelihood(Methods.of(data).main, data).smooth(theta[None], np.array([0]))
    order = [
        [state.name for state in Methods.of(data).states].index(n) for n in ("level", "slope", "s")
    ]
    np.testing.assert_allclose(smoothed.mean[order, :, 0, 0], exact.smoothed_state[:3], atol=1e-7)
    variances = np.diagonal(exact.smoothed_state_cov).T[:3]
    np.testing.assert_allclose(smoothed.variance[order, :, 0, 0], variances, rtol=1e-6)


def test_a_trend_seen_without_noise_has_the_likelihood_of_its_second_differences():
    model = build(
        "y[t] = y[t-1] + slope[t-1]; slope[t] = slope[t-1] + s * eps[t]",
        parameters={"s": positive(0.3)},
        initial={"y": "diffuse", "slope": "diffuse"},
    )
    data = random_data(model, 30)
    exact = stats.norm(0, 0.3).logpdf(np.diff(dense.observations(data), 2)).sum(axis=1)
    np.testing.assert_allclose(log_likelihoods(data), exact - np.log(2 * np.pi))
    assert quick(model, 30).parameters["s"].crlb_sd == pytest.approx(0.3 / np.sqrt(2 * 28))


@pytest.mark.parametrize("unit", [1.0, 1e9])
def test_a_diffuse_coefficient_that_enters_late_is_a_regression(unit):
    u = np.append(np.zeros(25), np.linspace(1, 2, 15))
    model = build(
        "a[t] = a[t-1]; b[t] = b[t-1]; y[t] = a[t] + b[t] * u[t] + s * eps[t]",
        parameters={"s": positive(0.3)},
        initial={"a": "diffuse", "b": "diffuse"},
        inputs={"u": (unit * u).tolist()},
    )
    assert quick(model, 40).parameters["s"].crlb_sd == pytest.approx(0.3 / np.sqrt(2 * 38))
    data, design = random_data(model, 40, count=1), np.c_[np.ones(40), u]
    smoothed = Likelihood(Methods.of(data).main, data).smooth(np.array([[0.3]]), np.array([0]))
    exact = np.linalg.lstsq(design, dense.observations(data)[0])[0]
    np.testing.assert_allclose(smoothed.mean[:, 0, 0, 0] * [1, unit], exact)
    variances = 0.09 * np.diag(np.linalg.inv(design.T @ design))
    np.testing.assert_allclose(smoothed.variance[:, 0, 0, 0] * [1, unit**2], variances)


def test_a_diffuse_level_hides_an_offset_and_its_own_scale():
    model = build(
        "level[t] = level[t-1] + q * eta[t]; y[t] = offset + b * level[t] + r * eps[t]",
        noise="eta eps",
        parameters={"q": positive(0.7), "r": positive(1.0), "offset": 2.0, "b": positive(1.5)},
        initial={"level": "diffuse"},
    )
    horizon = quick(model, 60)
    assert (horizon.rank, lost(horizon)) == (2, {"offset", "b", "q"})


def test_a_diffuse_autoregression_is_conditional_on_its_first_value():
    model = build(
        "y[t] = a * y[t-1] + eps[t]", parameters={"a": stable(0.5)}, initial={"y": "diffuse"}
    )
    data = random_data(model, 20)
    y = dense.observations(data)
    exact = stats.norm(0.01 * y[:, :-1]).logpdf(y[:, 1:]).sum(axis=1) - np.log(2 * np.pi) / 2
    np.testing.assert_allclose(log_likelihoods(data, theta=np.array([0.01])), exact)


def test_a_diffuse_start_is_refused_where_the_model_is_not_linear():
    model = build(
        "x[t] = x[t-1] + s * eps[t]; y[t] ~ Poisson(exp(x[t]))",
        parameters={"s": positive(0.1)},
        initial={"x": "diffuse"},
    )
    with pytest.raises(ModelError, match="linear with normal noise"):
        quick(model, 10)


def test_an_intercept_beside_a_diffuse_level_has_no_range():
    model = build(
        "x[t] = x[t-1] + q * eta[t]; y[t] = m + x[t] + s * eps[t]",
        noise="eps eta",
        parameters={"m": 1.0, "q": positive(1.0), "s": positive(1.0)},
        initial={"x": "diffuse"},
        series=2,
    )
    horizon = quick(model, 10)
    assert (lost(horizon), horizon.parameters["m"].range) == ({"m"}, None)


def test_a_very_wide_start_gives_the_fit_of_a_diffuse_one():
    def trend(**initial):
        return build(
            "x[t] = x[t-1] + b[t-1]; b[t] = b[t-1] + z * eta[t]; y[t] = x[t] + r * eps[t]",
            noise="eta eps",
            parameters={"z": positive(0.002), "r": positive(0.02)},
            initial=initial,
        )

    models = trend(x="diffuse", b="diffuse"), trend(x="1e4 * eps", b="1e4 * eta")
    table = {"y": 5 + dense.observations(random_data(models[0], 150))[0]}
    diffuse, wide = (fit(model, table).summary()[["estimate", "sd"]] for model in models)
    np.testing.assert_allclose(wide, diffuse, rtol=0.01)


def test_the_value_that_pins_a_diffuse_start_down_is_the_regressor_of_the_next():
    model = build(
        "y[t] = phi * y[t-1] + s * eps[t]",
        parameters={"phi": 0.6, "s": positive(2)},
        initial={"y": "diffuse"},
        series=50,
    )
    bounds = [each.crlb_sd for each in quick(model, 2).parameters.values()]
    assert bounds == pytest.approx([50**-0.5, 2 * 100**-0.5], rel=0.01)
