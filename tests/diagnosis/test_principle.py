"""The exact structure in the verdict, and the words for weak estimates."""

import numpy as np
import pytest
from known import build, lost, positive, stable

import estimable
from estimable.diagnosis import principle
from estimable.diagnosis.structure.exact import exact_structure
from estimable.diagnosis.weakness import with_errors


def checked(equations, T=20, observed="y", noise="", **keys):
    report = estimable.check(build(equations, observed, noise, **keys), T=T, quick=True)
    return report.result.structure, report[T], " ".join(str(report).split())


def test_a_proved_ridge_has_all_its_combinations_and_a_cure():
    equations = (
        "d(x)/dt = x * (a - p * log(x) - q * log(w)); d(w)/dt = w * (b - r * log(x) - s * log(w));"
        "y[t] ~ Normal(x[t], 0.01)"
    )
    values = {"a": 0.7, "b": 1.4, "p": 1.1, "q": 0.6, "r": 0.45, "s": 0.8, "x0": 0.9, "w0": 0.5}
    structure, horizon, text = checked(
        equations,
        parameters={name: positive(value) for name, value in values.items()},
        constants={"dt": 0.4},
        initial={"x": "x0", "w": "w0"},
    )
    assert (structure.rank, horizon.rank) == (5, 5)
    assert set(structure.unobservable) == lost(horizon) == {*values} - {"x0"}
    assert horizon.ridge.complete and horizon.ridge.measure == [["w"]]
    assert "a - p * log(x0) - q * log(w0)" in horizon.combinations
    assert "no amount of these measurements" in text


def test_a_bound_is_reported_only_where_the_slopes_meet_it():
    parameters = {"a": 1, "b": 2}
    assert checked("y[t] ~ Normal(a + b * sin(pi * t / 3), 1)", parameters=parameters)[0].rank == 2
    structure, horizon, _ = checked("y[t] ~ Normal(a + b * sin(pi * t), 1)", parameters=parameters)
    assert structure is None and lost(horizon) == {"b"}


def test_other_inputs_or_times_are_named():
    parameters = {"a": 1, "b": 2, "c": 0.5}
    inputs = {"u": [2] * 6, "w": [1, 3, 2, 5, 4, 1]}
    mean = "y[t] ~ Normal(a + b * u[t] + c * w[t], 1)"
    structure, horizon, _ = checked(mean, 6, parameters=parameters, inputs=inputs)
    assert (structure.rank, horizon.rank, horizon.ridge.vary) == (3, 2, [["u"]])
    two = "y[t] ~ Normal(a * t, 1); z[t] ~ Normal(b + c * t, 1)"
    times = {"y": [1, 2], "z": [3]}
    _, horizon, _ = checked(two, 6, "y z", parameters=parameters, times=times)
    assert (horizon.ridge.never, horizon.ridge.more_times) == ([], [["z"]])


def polynomial(degree, T):
    mean = " + ".join(f"b{i} * (t + 2000)^{i}" for i in range(degree + 1))
    parameters = {f"b{i}": 10.0 ** (-3 * i) for i in range(degree + 1)}
    return checked(f"y[t] ~ Normal({mean}, 1)", T, parameters=parameters)


def test_a_sloppy_model_is_no_ridge():
    structure, horizon, text = polynomial(8, 30)
    assert (horizon.verdict, horizon.rank, structure.rank) == ("observable", 9, 9)
    assert all(each.weak for each in horizon.parameters.values())
    assert "less than the computer's rounding" in text


def test_too_few_times_stay_a_ridge_in_a_sloppy_model():
    assert polynomial(8, 8)[1].verdict == "not observable"


def test_a_ridge_within_a_sloppy_model_loses_only_its_own_parameters():
    mean = " + ".join(f"a{i} * exp(-k{i} * t)" for i in range(7))
    parameters = {f"a{i}": positive(1 + i / 8) for i in range(7)}
    parameters |= {f"k{i}": positive(0.1 + 0.02 * i) for i in range(7)}
    parameters |= {"c": positive(2), "d": positive(3)}
    _, horizon, _ = checked(f"y[t] ~ Normal({mean} + c * d, 0.01)", 40, parameters=parameters)
    assert (horizon.rank, lost(horizon)) == (15, {"c", "d"})
    assert horizon.combinations[0] == "c * d"


def test_a_slope_that_cannot_exist_is_inconclusive(monkeypatch):
    ridge = build("y[t] = a + b + eps[t]", parameters={"a": 1, "b": 2}).structure
    monkeypatch.setattr(principle, "exact_structure", lambda *_: exact_structure(ridge))
    _, horizon, _ = checked("y[t] ~ Normal(a + b * t, 1)", parameters={"a": 1, "b": 2})
    assert horizon.verdict == "inconclusive" and "at most 1" in horizon.reason


def test_a_parameter_that_rests_on_a_known_start_is_named():
    walk = "x[t] = x[t-1] + s * e[t]; y[t] ~ Normal(x[t] + m, 1)"
    parameters = {"s": positive(1), "m": 20}
    _, horizon, text = checked(walk, noise="e", parameters=parameters, initial={"x": 0})
    assert horizon.through_starts == {"parameters": ["m"], "states": ["x"]}
    assert "A longer series adds almost nothing on m:" in text
    decay = "d(x)/dt = -k * x; y[t] ~ Normal(x[t], 0.1)"
    assert not checked(decay, parameters={"k": 0.1}, initial={"x": 1})[1].through_starts


@pytest.mark.parametrize(("T", "weak"), [(8, True), (200, False)])
def test_a_correlation_is_weak_if_its_interval_covers_half_of_its_range(T, weak):
    pair = "y[t] = e[t]; z[t] = tanh(a) * e[t] + f[t] / cosh(a)"
    keys = {"parameters": {"a": 0}, "derived": {"rho": "tanh(a)"}}
    rho = checked(pair, T, "y z", "e f", **keys)[1].derived["rho"]
    assert rho.crlb_sd == pytest.approx(T**-0.5) and rho.weak is weak


def test_an_actual_error_can_make_an_estimate_weak():
    horizon = checked("y[t] ~ Normal(a, 0.1)", parameters={"a": stable(0.5)})[1]
    weak = [with_errors(horizon, {"a": sd}).parameters["a"].weak for sd in (0.1, 0.5, np.inf)]
    assert weak == [False, True, True]


@pytest.mark.parametrize(("noise", "weak"), [(0.5, False), (6, True)])
def test_a_state_is_weak_if_the_data_hardly_improve_on_its_mean(noise, weak):
    equations = f"x[t] = 0.5 * x[t-1] + e[t]; y[t] ~ Normal(x[t] + m, {noise})"
    keys = {"parameters": {"m": 9}, "initial": {"x": "stationary"}}
    assert checked(equations, noise="e", **keys)[1].states["x"].weak is weak
