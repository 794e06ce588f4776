"""Kinds of verdict, each on a model whose answer follows from a short argument."""

from dataclasses import replace

import numpy as np
import pytest
from known import build, known, lost, positive, quick, stable

import estimable
from estimable.diagnosis.verdict import diagnose
from estimable.model.structure import Draw


def test_mean_and_variance_need_two_observations():
    model = known("paper_mean_variance")
    one = quick(model, 1)
    assert (one.verdict, one.rank) == ("not observable", 2)
    assert "no maximum" in one.reason
    assert quick(model, 2).verdict == "observable"


def test_a_series_that_ends_before_the_first_measurement():
    model = build("y[t] = a + eps[t]", parameters={"a": 1.0}, times={"y": {"every": 5}})
    report = estimable.check(model, T=[4, 5], K=8)
    assert [horizon.verdict for horizon in report] == ["not observable", "observable"]
    assert report[4].ridge.cured_at == 5


def test_a_derived_quantity_without_slope_has_no_bound():
    model = build("y[t] = a + eps[t]", parameters={"a": 0.0}, derived={"square": "a^2"})
    assert quick(model, 5).derived["square"].crlb_sd is None


def test_a_ridge_says_what_to_fix_and_whether_it_is_special():
    scale, cancelled = (
        quick(known("loading_scale"), 20).ridge,
        quick(known("arma11_cancel"), 20).ridge,
    )
    assert scale.fix == [["sd_x"], ["loading"]]
    assert (scale.holds_nearby, scale.cured_at) == (True, None)
    assert cancelled.holds_nearby is False


def test_a_longer_series_cures_too_few_points():
    model = build(
        "y[t] = a + b * t + c * t^2 + d * t^3 + eps[t]", parameters=dict.fromkeys("abcd", 0.5)
    )
    horizon = quick(model, 2)
    assert (horizon.verdict, horizon.rank, horizon.ridge.cured_at) == ("not observable", 2, 4)
    assert [len(names) for names in horizon.ridge.fix] == [2] * 6


@pytest.mark.parametrize(
    ("mean", "values", "moving"),
    [
        ("a^3 + (b + c) * t", {"a": 0.0, "b": 1.0, "c": 2.0}, {"b", "c"}),
        ("(a - b)^3", {"a": 1.0, "b": 1.0}, {"a", "b"}),
        ("a * exp(-b * t)", {"a": 0.0, "b": 0.3}, {"b"}),
        ("a^2 - b^2", {"a": 0.0, "b": 0.0}, {"a", "b"}),
        ("a^2 + b^2", {"a": 1.0, "b": 0.0}, {"a", "b"}),
        ("1e9 + a + b", {"a": 1.0, "b": 2.0}, {"a", "b"}),
        ("a + b + 1e-6 * b * t", {"a": 1.0, "b": 2.0}, set()),
    ],
)
def test_singular_points_are_told_from_ridges(mean, values, moving):
    horizon = quick(build(f"y[t] = {mean} + eps[t]", parameters=values), 8)
    assert lost(horizon) == moving
    assert (horizon.verdict == "not observable") == bool(moving)


def test_a_point_amid_ridges_is_not_called_observable():
    model = build("y[t] = a^2 + b^2 + eps[t]", parameters={"a": 0.0, "b": 0.0})
    assert quick(model, 8).verdict == "inconclusive"


@pytest.mark.parametrize("T", [20, *(pytest.param(T, marks=pytest.mark.slow) for T in (4, 12, 30))])
def test_a_narrow_curved_ridge_is_followed_early_in_an_epidemic(T):
    assert {"beta", "rho", "S0", "I0"} <= lost(quick(known("sir_reporting"), T))


@pytest.mark.parametrize("noise", [1e-2, 1e-5])
def test_a_flip_flop_is_found_however_small_the_noise(noise):
    model = build(
        "y[t] = ka / (V * ka - CL) * (exp(-CL / V * t) - exp(-ka * t)) * exp(s * eps[t])",
        parameters={
            "ka": positive(1.2),
            "CL": positive(1.5),
            "V": positive(10),
            "s": positive(noise),
        },
    )
    twin = {"ka": 0.15, "CL": 1.5, "V": 1.25, "s": noise}
    assert quick(model, 16).equivalent == [pytest.approx(twin)]


def test_an_aliased_frequency_is_a_twin():
    parameters = {
        "w": {"value": 0.7, "lower": 0, "upper": 6.28},
        "p": {"value": 0.4, "lower": -3.14, "upper": 3.14},
    }
    horizon = quick(build("y[t] = 2 * sin(w * t + p) + eps[t]", parameters=parameters), 30)
    assert horizon.equivalent == [pytest.approx({"w": 2 * np.pi - 0.7, "p": np.pi - 0.4})]


def test_switched_labels_are_a_twin_and_the_remedy_removes_it():
    keys = {
        "equations": "y[t] = A * exp(-a * t) + B * exp(-b * t) + 0.01 * eps[t]",
        "parameters": {"A": positive(5), "a": positive(0.9), "B": positive(2), "b": positive(0.1)},
        "derived": {"total": "A + B", "first": "A / a"},
    }
    horizon = quick(build(**keys), 20)
    assert horizon.equivalent == [pytest.approx({"A": 2, "a": 0.1, "B": 5, "b": 0.9})]
    assert (horizon.derived["total"].unique, horizon.derived["first"].unique) == (True, False)
    assert quick(build(**keys, constraints=horizon.twin_remedies), 20).verdict == "observable"


def test_twins_that_move_every_parameter_are_found():
    share = {"lower": 0, "upper": 1}
    misread = build(
        "y[t] ~ Binomial(200, fp + (1 - fp - fn) * logistic(a + b * t))",
        noise="",
        parameters={
            "fp": {"value": 0.05, **share},
            "fn": {"value": 0.2, **share},
            "a": -4,
            "b": 0.2,
        },
    )
    twin = {"fp": 0.8, "fn": 0.95, "a": 4, "b": -0.2}
    assert quick(misread, 40).equivalent == [pytest.approx(twin)]
    peaks = build(
        "y[t] = A * (exp(-(t - m)^2 / 8) + r * exp(-(t - m - d)^2 / 8)) + 0.1 * eps[t]",
        parameters={"A": positive(5), "r": positive(0.6), "m": 12, "d": 15},
    )
    twin = {"A": 3, "r": 1 / 0.6, "m": 27, "d": -15}
    assert quick(peaks, 40).equivalent == [pytest.approx(twin)]


def test_the_ends_of_a_uniform_can_swap():
    model = build("y[t] = a + (b - a) * Phi(eps[t])", parameters={"a": 1.0, "b": 3.0})
    assert quick(model, 10).equivalent == [pytest.approx({"a": 3, "b": 1})]


@pytest.mark.parametrize(("times", "rank"), [([2], 1), ([2, 4], 2)])
def test_the_ends_of_a_range_show_only_where_it_is_measured(times, rank):
    equation = "y[t] = a + b * t + Phi(eps[t])"
    model = build(equation, parameters={"a": 1.0, "b": 0.5}, times={"y": times})
    assert quick(model, 5).rank == rank


def test_a_chain_that_is_seen_at_every_other_step_may_as_well_alternate():
    model = build(
        "y[t] ~ Bernoulli(where(y[t-1], p, 1 - p))",
        parameters={"p": {"value": 0.8, "lower": 0, "upper": 1}},
        initial={"y": 1},
        times={"y": {"every": 2}},
    )
    assert quick(model, 12).equivalent == [pytest.approx({"p": 0.2})]


def test_no_true_value_passes_for_a_coefficient():
    model = build("y[t] = w + a * (t - c) + eps[t]", parameters={"w": -0.5, "a": 0.2, "c": 0.8})
    assert quick(model, 10).combinations in (["w - c * a", "a"], ["w - a * c", "a"])


def test_a_range_that_moves_with_the_parameters_counts():
    horizon = quick(
        build("y[t] = a + b * Phi(eps[t])", parameters={"a": 1.0, "b": positive(2)}), 10
    )
    assert horizon.verdict == "observable"
    assert horizon.parameters["a"].crlb_sd is None


def test_a_density_that_disagrees_with_its_simulator_is_caught():
    structure = build("y[t] ~ Poisson(m)", noise="", parameters={"m": positive(4)}).structure
    (equation,) = structure.equations
    draw = Draw(
        equation.draw.distribution, (1.3 * equation.draw.arguments[0],), equation.draw.noise
    )
    horizon = diagnose(replace(structure, equations=(replace(equation, draw=draw),)), 10).horizon
    assert horizon.verdict == "inconclusive"
    assert "average to zero" in horizon.reason


def random_intercept(series):
    return build(
        "b[t] = b[t-1]; y[t] = m + b[t] + sqrt(within) * eps[t]",
        noise="eps eta",
        parameters={"m": 1.0, "between": positive(0.8), "within": positive(0.5)},
        initial={"b": "sqrt(between) * eta"},
        series=series,
    )


def test_a_random_intercept_has_its_closed_form_bounds():
    series, steps = 30, 4
    of_mean, within = 0.8 + 0.5 / steps, 2 * 0.5**2 / (series * (steps - 1))
    exact = {
        "m": of_mean / series,
        "between": 2 * of_mean**2 / series + within / steps**2,
        "within": within,
    }
    horizon = quick(random_intercept(series), steps)
    assert {n: p.crlb_sd for n, p in horizon.parameters.items()} == pytest.approx(
        {name: np.sqrt(variance) for name, variance in exact.items()}, rel=0.03
    )


def test_one_observation_a_subject_gives_only_the_sum_of_variances():
    horizon = quick(random_intercept(30), 1)
    assert horizon.combinations == ["between + within", "m"]
    assert horizon.ridge.cured_at == 2


@pytest.mark.parametrize(("steps", "verdict"), [(1, "not observable"), (4, "observable")])
def test_laplace_does_not_invent_a_random_effect(steps, verdict):
    model = build(
        "b[t] = b[t-1]; y[t] ~ Bernoulli(Phi(m + b[t]))",
        noise="eta",
        parameters={"m": 0.4, "w": positive(0.9)},
        initial={"b": "w * eta"},
        series=30,
    )
    assert quick(model, steps).verdict == verdict


@pytest.mark.slow
def test_laplace_does_not_invent_information_with_two_states():
    model = build(
        "a[t] = m + s * e1[t]; b[t] = 0.5 * e2[t]; y[t] ~ Bernoulli(Phi(a[t] + b[t]))",
        noise="e1 e2",
        parameters={"m": 0.4, "s": positive(0.9)},
    )
    assert quick(model, 20).verdict == "not observable"


def test_a_state_that_the_data_never_see():
    model = build(
        "x[t] = a * x[t-1] + eta[t]; w[t] = 0.5 * w[t-1] + zeta[t]; y[t] = x[t] + eps[t]",
        noise="eta zeta eps",
        parameters={"a": stable(0.8)},
        initial={"x": 0, "w": 0},
    )
    states = quick(model, 10).states
    assert (states["x"].observable, states["w"].observable) == (True, False)
    np.testing.assert_allclose(states["w"].error_sd, states["w"].prior_sd, rtol=0.03)
    assert states["x"].error_sd[0] < 0.7 * states["x"].prior_sd[0]
