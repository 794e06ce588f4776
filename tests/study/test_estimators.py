"""Each estimator, data set by data set, against a closed form."""

import numpy as np
import pytest
from known import ANSWERS, build, known, positive

import estimable
from estimable.results import outcomes


def run(model, T, estimator="likelihood", K=200, seed=0):
    """The data (K, T), the estimates, and their summary."""
    report = estimable.check(model, T=T, K=K, estimators=estimator, seed=seed)
    arrays = report.arrays[T]
    return arrays.data[:, 0, :, 0], arrays.estimates[estimator], report[T].estimators[estimator]


def test_marginal_modes_of_a_mean_and_a_variance():
    data, estimates, _ = run(known("paper_mean_variance"), 12, "marginal")
    errors = (estimates.parameters[:, 0] - data.mean(axis=1)) / np.sqrt(data.var(axis=1) / 12)
    assert np.abs(errors).max() < 0.03  # posterior standard deviations
    np.testing.assert_allclose(estimates.parameters[:, 1], data.var(axis=1, ddof=1), rtol=0.02)


def test_a_prior_moves_the_estimate():
    model = build("y[t] = a + eps[t]", parameters={"a": {"value": 1, "prior": "Normal(3, 0.5)"}})
    data, estimates, _ = run(model, 6)
    np.testing.assert_allclose(estimates.parameters[:, 0], (data.sum(axis=1) + 12) / 10, atol=1e-6)
    np.testing.assert_allclose(estimates.local_variance, 0.1, rtol=1e-4)


@pytest.mark.parametrize("estimator", ["likelihood", "marginal"])
def test_fits_on_a_bound_are_counted_and_kept(estimator):
    data, estimates, summary = run(
        build("y[t] = a + eps[t]", parameters={"a": positive(0.3)}), 4, estimator
    )
    exact = np.maximum(data.mean(axis=1), 0)
    np.testing.assert_allclose(estimates.parameters[:, 0], exact, atol=0.01)
    assert summary.found == 200
    assert summary.on_bound == pytest.approx((exact == 0).sum(), abs=2)
    assert summary.parameters["a"].rmse == pytest.approx(
        np.sqrt(np.mean((exact - 0.3) ** 2)), rel=0.01
    )


def test_fits_obey_constraints():
    model = build("y[t] = a + eps[t]", parameters={"a": 0.8}, constraints=["2 * a < 2"])
    data, estimates, summary = run(model, 4)
    np.testing.assert_allclose(
        estimates.parameters[:, 0], np.minimum(data.mean(axis=1), 1), atol=0.003
    )
    assert estimates.parameters.max() < 1
    assert summary.on_bound == pytest.approx((data.mean(axis=1) > 1).sum(), abs=2)


@pytest.mark.parametrize("seed", range(4))
def test_estimates_are_folded_onto_the_truths_twin(seed):
    data, estimates, _ = run(known("square").with_values({"a": 0.6}), 4, seed=seed)
    a, means = estimates.parameters[:, 0], data.mean(axis=1)
    assert (a > -1e-6).all()
    # The mean's scale, since near 0 the root magnifies any error without limit.
    np.testing.assert_allclose(a**2, np.maximum(means, 0), atol=1e-3)


def test_a_maximum_at_infinity_is_not_an_estimate():
    data, estimates, summary = run(build("y[t] = exp(a) + eps[t]", parameters={"a": -1.0}), 4)
    means = data.mean(axis=1)
    clear = np.abs(means) > 0.02
    assert np.array_equal((estimates.outcome == outcomes.FOUND)[clear], (means > 0)[clear])
    assert list(summary.failures) == [outcomes.NO_FINITE_MAXIMUM]


def test_what_is_estimable_keeps_its_figures_on_a_ridge():
    report = estimable.check(known("dummy_trap"), K=400)
    horizon = report[24]
    estimator = horizon.estimators["likelihood"]
    assert estimator.parameters["mu"].rmse is None
    assert estimator.derived["contrast"].rmse == pytest.approx(0.25, rel=0.02)
    assert estimator.parameters["b"].rmse == pytest.approx(
        horizon.parameters["b"].crlb_sd, rel=0.03
    )


def test_coverage_of_an_exact_interval():
    summary = run(build("y[t] = a + eps[t]", parameters={"a": 1.0}), 5, K=2000)[2]
    assert summary.parameters["a"].coverage == pytest.approx(0.95, abs=0.01)


def test_marginal_state_modes_of_a_log_normal_state():
    model = build(
        "x[t] = exp(m + 0.6 * eta[t]); y[t] = log(x[t]) + 0.8 * eps[t]",
        noise="eta eps",
        parameters={"m": 1.0},
    )
    data, estimates, _ = run(model, 5, "marginal", K=50)
    mean = 0.36 * data + 0.64 * data.mean(axis=1, keepdims=True)
    variance = 0.36 * 0.64 + 0.64**2 / 5
    np.testing.assert_allclose(estimates.states[:, 0, :, 0], np.exp(mean - variance), rtol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("name", ANSWERS)
def test_estimates_are_sensible_on_every_known_model(name):
    T = ANSWERS[name]["T"]
    horizon = estimable.check(known(name), T=T, K=64, estimators="likelihood")[T]
    estimator = horizon.estimators["likelihood"]
    assert estimator.found >= 58
    for parameter, quantity in horizon.parameters.items():
        if quantity.crlb_sd and not quantity.weak:
            assert 0.5 < estimator.parameters[parameter].rmse / quantity.crlb_sd < 3
