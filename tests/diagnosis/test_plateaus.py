"""Plateaus, kinks, thresholds and the existence of a maximum, on models with evident answers."""

import numpy as np
import pytest
from known import build, lost, positive, quick
from scipy.special import polygamma

import estimable


def words(model, steps):
    return " ".join(str(estimable.check(model, T=steps, quick=True)).split())


@pytest.mark.parametrize("first", [0, 2000, 2459000])
@pytest.mark.parametrize(("test", "at"), [(">", 7.4), (">", 7), (">=", 8), (">", 7.999)])
def test_a_change_point_is_determined_to_within_one_step(first, test, at):
    model = build(
        f"y[t] = where(t + {first} {test} c, b, a) + eps[t]",
        parameters={"a": 0.0, "b": 2.0, "c": first + at},
    )
    horizon = quick(model, 15)
    assert lost(horizon) == {"c"}
    assert horizon.parameters["c"].range == (first + 7, first + 8)
    assert horizon.parameters["a"].crlb_sd == pytest.approx(7**-0.5, rel=1e-3)


def test_the_words_for_a_change_point_are_fair():
    model = build("y[t] = where(t > c, 2, 0) + eps[t]", parameters={"c": 7.4})
    assert "c is determined to within one step: every value from 7 to 8" in words(model, 15)


@pytest.mark.parametrize("mean", ["min(dose[t], c)", "where(dose[t] < c, dose[t], c)"])
@pytest.mark.parametrize(("c", "ends"), [(40, (40, None)), (55, (40, None)), (39, None)])
def test_a_capacity_is_flat_from_the_largest_input_up(mean, c, ends):
    inputs = {"dose": [10, 20, 30, 40]}
    model = build(f"y[t] = b * {mean} + eps[t]", parameters={"b": 1.0, "c": c}, inputs=inputs)
    found = quick(model, 4).parameters["c"]
    assert (found.truth, found.range, found.observable) == (c, ends, not ends)
    assert ("take dose well past" in words(model, 4)) == bool(ends)


def test_a_bound_ends_a_plateau():
    parameters = {"c": {"value": 12, "lower": 0, "upper": 50}}
    horizon = quick(build("y[t] = min(t, c) + eps[t]", parameters=parameters), 8)
    assert horizon.parameters["c"].range == (8, 50)


def test_a_parameter_that_is_flat_all_over_has_no_range():
    horizon = quick(build("y[t] = a * exp(-b * t) + eps[t]", parameters={"a": 0.0, "b": 0.3}), 8)
    assert (lost(horizon), horizon.parameters["b"].range) == ({"b"}, None)


@pytest.mark.parametrize("knot", [7, 7.5])
def test_a_knot_before_the_last_point_is_a_ridge_with_ends(knot):
    model = build("y[t] = a + d * max(0, t - c) + eps[t]", parameters={"a": 1, "d": 2, "c": knot})
    horizon = quick(model, 8)
    assert (lost(horizon), horizon.equivalent) == ({"d", "c"}, [])
    assert horizon.parameters["c"].range == (7, 8)


def test_a_kink_at_the_truth_has_the_bound_of_its_weaker_side():
    model = build("y[t] = max(a, 0) * 3 + min(a, 0) + eps[t]", parameters={"a": 0.0})
    horizon = quick(model, 4)
    assert horizon.verdict == "observable"
    assert horizon.parameters["a"].crlb_sd == pytest.approx(0.5, rel=1e-3)


@pytest.mark.parametrize("c", [-1.5, 0, 1e-3, 0.3, 2])
def test_a_threshold_that_the_data_cross_is_observable_wherever_it_lies(c):
    model = build(
        "y[t] = where(y[t-1] > c, a, -0.3) * y[t-1] + eps[t]",
        parameters={"c": c, "a": 0.7},
        initial={"y": 0},
    )
    horizon = quick(model, 60)
    assert (horizon.verdict, horizon.parameters["c"].crlb_sd) == ("observable", None)


def test_a_threshold_on_counts_lies_between_two_of_them():
    model = build(
        "y[t] ~ Poisson(where(y[t-1] > c, 2, m))",
        noise="",
        parameters={"c": 3.5, "m": positive(4)},
        initial={"y": 1},
    )
    assert quick(model, 40).parameters["c"].range == (3, 4)


@pytest.mark.parametrize(
    "test", ["k * y[t-1] > c", pytest.param("x[t] > c * k", marks=pytest.mark.slow)]
)
def test_a_threshold_that_cannot_be_judged_is_inconclusive(test):
    model = build(
        f"x[t] = 0.5 * x[t-1] + eta[t]; y[t] = where({test}, 1, -1) + eps[t]",
        noise="eta eps",
        parameters={"c": 0.3, "k": 1.5},
        initial={"x": 0, "y": 0},
    )
    assert quick(model, 10).verdict == "inconclusive"


@pytest.mark.parametrize("count", ["Poisson(exp(r))", "Bernoulli(logistic(r - 12))"])
@pytest.mark.parametrize(("steps", "gone"), [(1, {"m", "s"}), (2, set())])
def test_an_unrelated_count_does_not_change_whether_a_maximum_exists(count, steps, gone):
    model = build(
        f"y[t] = m + s * eps[t]; n[t] ~ {count}",
        observed="y n",
        parameters={"m": 3.0, "s": positive(2), "r": 1.0},
    )
    assert lost(quick(model, steps)) == gone


def test_a_group_of_one_has_no_maximum_in_a_long_series():
    model = build(
        "y[t] = where(t == 1, m + s * eps[t], a + eps[t])",
        parameters={"m": 3.0, "s": positive(2), "a": 1.0},
    )
    assert "no maximum" in quick(model, 30).reason


@pytest.mark.parametrize(("b", "accuracy"), [(0.2, 0.01), (0.03, 0.25)])
def test_shares_that_round_to_one_get_a_verdict(b, accuracy):
    model = build("y[t] ~ Beta(3, b)", noise="", parameters={"b": positive(b)})
    exact = 1 / np.sqrt(20 * (polygamma(1, b) - polygamma(1, 3 + b)))
    assert quick(model, 20).parameters["b"].crlb_sd == pytest.approx(exact, rel=accuracy)
