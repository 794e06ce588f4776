"""Fits and intervals on many peaks, kinks and edges, against grids and closed forms."""

import numpy as np
import pytest
from known import build, positive
from scipy import optimize, stats

import estimable
from estimable.study import effort

CUTOFF = stats.chi2.ppf(0.95, 1) / 2
CYCLE = "y[t] ~ Normal(a * cos(w * t) + b * sin(w * t), 1)"


def between(value, lower, upper):
    return {"value": value, "lower": lower, "upper": upper}


def run(model, T, estimator="likelihood", K=120, **options):
    report = estimable.check(model, T=T, K=K, estimators=estimator, **options)
    arrays = report.arrays[T]
    return arrays.data[:, 0, :, 0], arrays.estimates[estimator].parameters, report


def explained(data, *columns):
    """The sums of squares that least squares explains: (data sets, grid)."""
    basis = np.linalg.qr(np.stack(np.broadcast_arrays(*columns), axis=-1))[0]
    return (np.einsum("gtk,nt->ngk", basis, data) ** 2).sum(axis=2)


def best_frequencies(data, lower, upper):
    grid = np.linspace(lower, upper, 2000)
    angles = grid[:, None] * np.arange(1, data.shape[1] + 1)
    return grid[explained(data, np.cos(angles), np.sin(angles)).argmax(axis=1)]


@pytest.mark.parametrize(
    ("equation", "others"),
    [
        (CYCLE, {"a": 0.5, "b": 0.5}),
        ("y[t] ~ Normal(A * sin(w * t + p), 1)", {"A": positive(0.7), "p": 1}),
    ],
)
def test_a_weak_frequency_is_the_highest_peak_of_the_periodogram(equation, others):
    model = build(equation, parameters={"w": between(1.1, 0.2, 2.9), **others})
    data, found, report = run(model, 36)
    best = best_frequencies(data, 0.2, 2.9)
    assert np.mean(np.abs(found[:, 0] - best) < 0.01) > 0.95
    far = (np.abs(best - 1.1) > 0.15).sum()
    assert report[36].estimators["likelihood"].distant == pytest.approx(far, rel=0.25)
    assert "distant maximum" in " ".join(str(report).split())


def test_the_papers_fits_stay_next_to_the_truth():
    model = build(CYCLE, parameters={"w": between(1.1, 0.2, 2.9), "a": 0.5, "b": 0.5})
    assert run(model, 20, K=40, paper=True)[2][20].estimators["likelihood"].distant == 0


def test_marginal_modes_see_the_mass_among_noise_peaks():
    parameters = {"h": positive(1.6), "c": between(20, 1, 60)}
    model = build("y[t] ~ Normal(h * exp(-(t - c)^2 / 8), 1)", parameters=parameters)
    data, found, _ = run(model, 60, "marginal", K=80)
    heights, centres = np.linspace(0, 5, 126), np.linspace(1, 60, 296)
    shapes = np.exp(-((np.arange(1, 61) - centres[:, None]) ** 2) / 8)
    logs = (
        heights[:, None] * (data @ shapes.T)[:, None] - np.outer(heights**2, (shapes**2).sum(1)) / 2
    )
    exact = [heights[np.exp(logs).sum(2).argmax(1)], centres[np.exp(logs).sum(1).argmax(1)]]
    assert (np.mean(np.abs(found - np.transpose(exact)) < [0.25, 0.5], axis=0) > 0.85).all()


def test_a_marginal_mode_stays_on_its_constraint():
    model = build("y[t] ~ Normal(a, 1)", parameters={"a": 0.3}, constraints=["2 * a > 0.2"])
    data, found, _ = run(model, 4, "marginal")
    np.testing.assert_allclose(found[:, 0], np.maximum(data.mean(axis=1), 0.1), atol=0.01)


def test_fits_at_a_kink_and_at_a_moving_edge_are_found():
    data, found, _ = run(build("y[t] ~ Laplace(m, 1)", parameters={"m": 2}), 7)
    np.testing.assert_allclose(found[:, 0], np.median(data, axis=1), atol=2e-3)
    data, found, _ = run(build("y[t] ~ Uniform(a, b)", parameters={"a": 3, "b": 7}), 12)
    np.testing.assert_allclose(found.T, [data.min(axis=1), data.max(axis=1)], atol=0.01)


def test_a_change_point_is_not_held_at_the_truth():
    parameters = {"a": 0, "b": 0.8, "c": between(10.5, 1.5, 19.5)}
    data, found, _ = run(build("y[t] ~ Normal(where(t > c, b, a), 1)", parameters=parameters), 20)
    after = np.arange(1, 21) > np.arange(1, 20)[:, None]
    best = after[explained(data, 1.0, after).argmax(axis=1)]
    assert np.mean(np.abs(found[:, 1] - data.mean(axis=1, where=best)) < 1e-3) > 0.9


def test_a_chaotic_likelihood_says_that_it_cannot_be_searched():
    equations = "x[t] = r * x[t-1] * (1 - x[t-1]); y[t] ~ Normal(x[t], 0.05)"
    model = build(equations, parameters={"r": between(3.9, 2, 4)}, initial={"x": 0.3})
    report = run(model, 40, K=20)[2]
    assert report[40].estimators["likelihood"].unsearched == ["r"]
    assert "too many peaks" in " ".join(str(report).split())


def test_a_plan_does_not_leave_out_the_fits_that_fail():
    model = build("y[t] = exp(a) + eps[t]", parameters={"a": -1.0})
    size = estimable.plan(model, {"a": 2.0}, K=400).result.T
    # No maximum exists where the mean of the data is negative.
    assert 0.002 < stats.norm.cdf(-np.exp(-1) * np.sqrt(size)) < 0.02


def test_slow_fits_are_fewer_unless_asked_for(monkeypatch):
    monkeypatch.setattr(effort, "BUDGET", 1)
    model = build("x[t] = m + eta[t]; y[t] = x[t] + eps[t]", noise="eta eps", parameters={"m": 1})
    horizon = estimable.check(model, T=3)[3]
    assert horizon.K == horizon.estimators["likelihood"].found == 100
    assert "--estimators marginal" in horizon.estimators["marginal"].skipped
    assert estimable.check(model, T=3, K=150)[3].estimators["marginal"].found == 150


def test_a_frequency_is_found_from_a_poor_guess():
    y = np.sin(2.3 * np.arange(1, 81)) + np.random.default_rng(0).normal(size=80)
    model = build(CYCLE, parameters={"w": between(0.3, 0.1, 3), "a": 5, "b": 5})
    found = estimable.fit(model, {"y": y}).parameters["w"].estimate
    assert found == pytest.approx(best_frequencies(y[None], 0.1, 3)[0], abs=2e-3)


def test_the_interval_of_a_knot_follows_its_profile_across_kinks():
    steps = np.arange(1, 21)
    y = 0.4 * np.maximum(steps - 11, 0) + np.random.default_rng(0).normal(size=20)
    parameters = {"a": 0, "b": 1, "k": between(4.5, 2, 19)}
    model = build("y[t] ~ Normal(a + b * max(t - k, 0), 1)", parameters=parameters)
    knot, grid = estimable.fit(model, {"y": y}).parameters["k"], np.linspace(2, 19, 3401)
    heights = explained(y[None], 1.0, np.maximum(steps - grid[:, None], 0))[0] / 2
    inside = grid[heights > heights.max() - CUTOFF]
    expected = inside[0], grid[heights.argmax()], inside[-1]
    assert (knot.lower, knot.estimate, knot.upper) == pytest.approx(expected, abs=0.03)


def test_separation_is_named_and_has_a_one_sided_interval():
    model = build("y[t] ~ Bernoulli(logistic(b))", parameters={"b": 0})
    report = estimable.fit(model, {"y": np.ones(12)})
    lower = optimize.brentq(lambda b: 12 * np.log1p(np.exp(-b)) - CUTOFF, 0, 9)
    assert not report.result.converged
    assert "separation" in report.result.notes[0]
    assert (report.parameters["b"].lower, report.parameters["b"].upper) == (
        pytest.approx(lower, abs=0.01),
        None,
    )


def test_an_interval_starts_at_the_edge_of_the_data():
    model = build("y[t] ~ Uniform(0, b)", parameters={"b": positive(40)})
    b = estimable.fit(model, {"y": [1, 6, 2.5, 4, 3]}).parameters["b"]
    assert (b.lower, b.estimate, b.upper) == pytest.approx((6, 6, 6 * np.exp(CUTOFF / 5)), rel=2e-3)


def test_a_ratio_whose_denominator_may_be_zero_has_no_limits():
    model = build(
        "y[t] ~ Normal(a + b * t, 1)", parameters={"a": 1, "b": 1}, derived={"r": "a / b"}
    )
    ratio = estimable.fit(model, {"y": [0.3, -0.4, 0.5, 0.2, 0.6]}).derived["r"]
    assert (ratio.lower, ratio.upper, ratio.interval) == (None, None, "profile")
