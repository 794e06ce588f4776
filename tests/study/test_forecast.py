"""What `fit` says of predictions, residuals and forecasts."""

import numpy as np
import pytest
from known import build, positive, stable
from scipy import stats

import estimable
from estimable import SettingsError
from estimable.report.figures import paths

AR = build(
    "y[t] = m + a * (y[t-1] - m) + s * eps[t]",
    parameters={"m": 1.0, "a": stable(0.5), "s": positive(2.0)},
    initial={"y": "stationary"},
)
REGRESSION = build("y[t] = b * u[t] + eps[t]", parameters={"b": 2.0}, inputs={"u": [1, 2, 3, 4, 5]})
COUNTS = build("y[t] ~ Poisson(m)", noise="", parameters={"m": positive(3.0)})


def evaluated(model, table, **options):
    return estimable.fit(model, table, evaluate=True, **options)


def test_each_series_is_predicted_across_its_gaps_and_forecast_from_its_own_end():
    table = {"y": [3, None, 5, 9, -3], "series": list("aaabb")}
    result = evaluated(AR, table, forecast=2).result
    assert result.predicted["y"] == [pytest.approx([1, None, 1.5]), pytest.approx([1, 5])]
    assert result.fitted["y"][0] == pytest.approx([1, 2, 1.5])
    assert result.residuals["y"][0] == pytest.approx([2 / np.sqrt(16 / 3), None, 3.5 / np.sqrt(5)])
    ahead = result.forecast["y"]
    assert ahead.after == [3, 2]
    np.testing.assert_allclose(ahead.mean, [[3, 2], [-1, 0]], atol=1e-12)
    assert ahead.upper[1] == pytest.approx(stats.norm([-1, 0], [2, np.sqrt(5)]).ppf(0.975))


def test_an_observation_without_noise_of_its_own_is_not_fitted_by_itself():
    model = build(
        "x[t] = a * x[t-1] + eps[t]; y[t] = x[t]", parameters={"a": 0.5}, initial={"x": 0}
    )
    assert evaluated(model, {"y": [2, 4, 1]}).result.fitted["y"] == [pytest.approx([0, 1, 2])]


def test_inputs_come_from_the_model_or_from_rows_without_observations():
    ahead = evaluated(REGRESSION, {"y": [2, 4, 7]}, forecast=2).result.forecast["y"]
    assert ahead.mean == [pytest.approx([8, 10])]
    table = {"y": [2, 4, None, None], "u": [1, 2, 10, 20]}
    ahead = evaluated(REGRESSION, table, forecast=2).result.forecast["y"]
    assert (ahead.after, ahead.mean) == ([2], [pytest.approx([20, 40])])


@pytest.mark.parametrize(
    ("table", "count", "words"),
    [
        ({"y": [2, 4, 7]}, 3, "'u' ends 1 step before"),
        ({"y": [2, 4], "u": [1, 2]}, 2, "Add a row for each step to come"),
        ({"y": [2, 4]}, -1, "whole number"),
        ({"y": [2, 4]}, 10**9, "limit"),
    ],
)
def test_a_forecast_that_cannot_be_made_is_refused(table, count, words):
    with pytest.raises(SettingsError, match=words):
        evaluated(REGRESSION, table, forecast=count)


def test_the_seed_varies_the_residuals_of_counts():
    first, again, other = (
        evaluated(COUNTS, {"y": [0, 3, 7]}, seed=seed, forecast=1).result for seed in (0, 0, 1)
    )
    assert first.residuals == again.residuals != other.residuals
    ahead = first.forecast["y"]
    assert (ahead.mean, ahead.lower, ahead.upper) == ([[pytest.approx(3)]], [[0]], [[7]])


@pytest.mark.parametrize("values", [[4.0], [3.0, None, 5.0, 1.0, 0.0]])
def test_the_report_shows_and_saves_them(values, tmp_path):
    report = evaluated(AR, {"y": values}, forecast=20)
    assert "steps ahead" in str(report)
    assert report.to_xarray().forecast_mean.sel(ahead=20).item() == pytest.approx(1, abs=1e-5)
    assert paths.data(report).lines[-1].get_xdata()[0] == len(values) + 1
    report.save(tmp_path)
    assert (tmp_path / "figure-residuals.png").exists()
    assert estimable.FitReport.load(tmp_path).result == report.result


def test_a_hidden_markov_model_is_forecast_by_its_transition_matrix():
    model = build(
        "s[t] ~ Bernoulli(where(s[t-1] == 1, stay, 0.2)); y[t] ~ Poisson(2 + 8 * s[t])",
        noise="",
        parameters={"stay": {"value": 0.9, "lower": 0, "upper": 1}},
        initial={"s": "stationary"},
    )
    ahead = evaluated(model, {"y": [1, 3, 25]}, forecast=2).result.forecast["y"]
    # A count of 25 leaves no doubt about the last state.
    assert ahead.mean[0] == pytest.approx([2 + 8 * 0.9, 2 + 8 * (0.81 + 0.02)], rel=0.005)
