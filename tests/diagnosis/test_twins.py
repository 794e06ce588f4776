"""Twins that the algebra of a model implies, of kinds that the planted models lack."""

from itertools import permutations

import numpy as np
import pytest
from known import build, positive, quick, stable

import estimable


def share(value):
    return {"value": value, "lower": 0, "upper": 1}


def test_a_twin_is_shown_with_the_figures_that_tell_it_from_the_truth():
    model = build("y[t] = (a - 2000)^2 + 1e-6 * eps[t]", parameters={"a": 2000.002})
    assert quick(model, 5).equivalent == [pytest.approx({"a": 1999.998}, abs=1e-9)]
    assert "a = 1999.998" in str(estimable.check(model, T=5, quick=True))


def test_every_order_of_four_like_terms_is_listed():
    terms = [(1, 3), (2, 0.6), (3, 0.1), (4, 0.02)]
    mean = " + ".join(f"a{i} * exp(-k{i} * u[t])" for i in range(4))
    values = {f"{n}{i}": v for i, term in enumerate(terms) for n, v in zip("ak", term, strict=True)}
    model = build(
        f"y[t] = {mean} + 0.001 * eps[t]",
        parameters={name: positive(value) for name, value in values.items()},
        inputs={"u": [0.1 * 1.28**i for i in range(30)]},
    )
    horizon = quick(model, 30)
    found = {tuple(round(twin[f"a{i}"]) for i in range(4)) for twin in horizon.equivalent}
    assert found == set(permutations([1, 2, 3, 4])) - {(1, 2, 3, 4)}
    assert sorted(horizon.twin_remedies) == ["k0 > k1", "k1 > k2", "k2 > k3"]


def test_labels_are_ordered_by_what_the_data_separate_best():
    model = build(
        "s[t] ~ Bernoulli(where(s[t-1] == 1, stay, 1 - rest)); "
        "y[t] ~ Poisson(pick(s[t] + 1, a, b))",
        noise="",
        parameters={"stay": share(0.8), "rest": share(0.9), "a": positive(1), "b": positive(9)},
        initial={"s": "stationary"},
    )
    horizon = quick(model, 40)
    assert horizon.equivalent == [pytest.approx({"stay": 0.9, "rest": 0.8, "a": 9, "b": 1})]
    assert horizon.twin_remedies == ["b > a"]


def test_the_alias_of_a_period_is_ruled_out_by_the_period():
    model = build(
        "y[t] = a * sin(2 * pi * t / p) + 2 * cos(2 * pi * t / p) + 0.3 * eps[t]",
        parameters={"a": 1.0, "p": {"value": 11, "lower": 1}},
    )
    horizon = quick(model, 40)
    assert horizon.equivalent == [pytest.approx({"a": -1, "p": 1.1})]
    assert horizon.twin_remedies == ["p > 6"]


def test_a_sampled_oscillator_has_an_alias():
    model = build(
        "d(x)/dt = v; d(v)/dt = -k * x; y[t] = x[t] + 0.01 * eps[t]",
        parameters={"k": positive(4)},
        initial={"x": 1, "v": 0},
    )
    assert quick(model, 12).equivalent[0] == pytest.approx({"k": (2 * np.pi - 2) ** 2})


def test_a_root_is_inverted_where_the_scale_belongs_to_a_state():
    model = build(
        "x[t] = p * x[t-1] + q * eps[t]; y[t] = x[t] + b * x[t-1]",
        parameters={"p": stable(0.7), "q": positive(2), "b": 0.2},
        initial={"x": "stationary"},
    )
    assert quick(model, 12).equivalent == [pytest.approx({"p": 0.7, "q": 0.4, "b": 5})]


def test_two_change_points_can_swap_beside_their_plateaus():
    model = build(
        "y[t] = where(t > c, a, 0) + where(t > d, b, 0) + eps[t]",
        parameters={"a": 1, "b": -2, "c": 4.3, "d": 9.6},
    )
    horizon = quick(model, 14)
    assert [(twin["a"], twin["b"]) for twin in horizon.equivalent] == [pytest.approx((-2, 1))]
    assert not horizon.parameters["a"].unique


@pytest.mark.parametrize("recovery", [0.6, 1.097])
def test_incubation_and_recovery_swap_in_an_epidemic(recovery):
    values = {"b": 1.1, "a": 1.1, "r": recovery, "S0": 2.5, "E0": 0.3, "I0": 0.05}
    model = build(
        "d(S)/dt = -b * I * S; d(E)/dt = b * I * S - a * E; d(I)/dt = a * E - r * I;"
        "y[t] = I[t] + 0.01 * eps[t]",
        parameters={name: positive(value) for name, value in values.items()},
        constants={"dt": 0.5},
        initial={"S": "S0", "E": "E0", "I": "I0"},
    )
    ratio = 1.1 / recovery
    twin = values | {"a": recovery, "r": 1.1, "S0": 2.5 * ratio, "E0": 0.35 * ratio - 0.05}
    assert quick(model, 20).equivalent == [pytest.approx(twin, rel=1e-5)]
