"""Optimal designs that are known in closed form, or found by trying all."""

import itertools
import json

import numpy as np
import pytest
from known import build, positive, stable

import estimable
from estimable import SettingsError, optimize
from estimable.cli.entry import main

DOSE = [{"into": "A", "amount": 100}]


def decay(at, k=0.25, **keys):
    return build(
        "d(A)/dt = -k * A; y[t] ~ Normal(A[t] / V, 0.2)",
        parameters={"k": positive(k), "V": positive(10)},
        initial={"A": 0},
        experiment={"at": at, "doses": DOSE},
        **keys,
    )


def line(*arms, equations="y[t] ~ Normal(a + b * time, s)"):
    return build(equations, parameters={"a": 1, "b": 2}, constants={"s": 1}, experiment=list(arms))


@pytest.mark.parametrize("unit", [1, 3600, 1e-4])
def test_a_decay_is_measured_at_once_and_after_its_mean_life(unit):
    report = optimize(decay([unit, 6 * unit], 0.25 / unit), {"at": (0, 500 * unit)})
    assert report.result.experiments[0].at == pytest.approx([0, 4 * unit], rel=0.01)
    assert report.efficiency == pytest.approx(4 / 5 * np.exp(0.25 * 3), rel=1e-3)
    assert report.model.experiments[0].at == {"y": report.result.experiments[0].at}


def test_an_average_over_rates_moves_the_second_time():
    report = optimize(decay([1, 2]), {"at": "0:24"}, over={"k": (0.1, 0.9)})
    assert report.result.experiments[0].at == pytest.approx([0, 2], rel=0.01)


def test_the_error_of_one_quantity_is_least_where_it_is_measured_directly():
    model = decay([1, 2, 3], derived={"late": "100 / V * exp(-7 * k)"})
    result = optimize(model, {"at": (5, 7)}, subjects="late").result
    assert result.after["late"] == pytest.approx(0.2 / np.sqrt(3), rel=0.01)


@pytest.mark.parametrize(
    ("window", "apart", "best"),
    [((0, 10), 0, [0, 0, 10, 10]), ((0, 3), 1, [0, 1, 2, 3]), ([1, 2, 2.5, 8, 9], 1, [1, 2, 8, 9])],
)
def test_a_line_is_measured_at_the_ends(window, apart, best):
    report = optimize(line({"at": [2, 2.1, 2.2, 2.3]}), {"at": window}, apart=apart)
    assert report.result.experiments[0].at == pytest.approx(best)


def test_an_experiment_that_no_allowed_one_beats_is_kept():
    report = optimize(line({"at": [0, 20]}), {"at": (0, 10)})
    assert (report.efficiency, report.result.experiments[0].at) == (1, [0, 20])
    assert "breaks the limits" in str(report)


def test_an_experiment_that_cannot_estimate_is_mended():
    report = optimize(line({"at": [3, 3]}), {"at": (0, 10)})
    assert report.efficiency is None
    assert report.result.before["b"] is None
    assert report.result.after["b"] == pytest.approx(np.sqrt(2) / 10)
    assert "CAN BE ESTIMATED" in str(report)


def test_series_go_where_the_noise_is_and_leave_a_useless_arm():
    arms = [{"at": [0]}, {"at": [1], "constants": {"s": 4}}, {"at": [0.1], "constants": {"s": 9}}]
    report = optimize(line(*(arm | {"series": 10} for arm in arms)), "series", subjects=["b"])
    assert [arm.series for arm in report.result.experiments] == [6, 24, 0]
    assert len(report.model.experiments) == 2


def test_a_time_at_which_the_data_have_no_density_is_passed_over():
    model = line({"at": [2, 3]}, equations="y[t] ~ Normal(a * time + b * time^2, s * sqrt(time))")
    # Divided by sqrt(time), the determinant is that of u v (v - u)^2.
    assert optimize(model, {"at": (0, 9)}).result.experiments[0].at == pytest.approx([3, 9], 0.01)


def test_a_constant_varies_without_experiments():
    keys = {"parameters": {"a": 0.5}, "constants": {"x": 0.1}, "T": 5}
    report = optimize(build("y[t] ~ Poisson(exp(-a * x))", **keys), {"x": (0, 30)})
    assert report.result.constants["x"] == pytest.approx(4, rel=0.01)  # x^2 exp(-a x) is largest


def test_an_input_sequence_is_the_best_of_all():
    model = build(
        "x[t] = a * x[t-1] + b * u[t]; y[t] = x[t] + eps[t]",
        parameters={"a": stable(0.4), "b": 1},
        inputs={"u": np.linspace(-1, 1, 11)},
        initial={"x": 0},
    )
    response = np.linalg.inv(np.eye(11) - 0.4 * np.eye(11, k=-1))

    def determinant(u):
        slopes = np.array([response @ np.eye(11, k=-1) @ response @ u, response @ u])
        return np.linalg.det(slopes @ slopes.T)

    best = max(map(determinant, itertools.product([-1, 1], repeat=11)))
    assert determinant(optimize(model, {"u": (-1, 1)}).result.inputs["u"]) == pytest.approx(best)


def test_a_state_space_model_is_measured_at_the_best_steps():
    model = build(
        "x[t] = a * x[t-1] + eta[t]; y[t] = x[t] + eps[t]",
        noise="eta eps",
        parameters={"a": stable(0.7)},
        initial={"x": 6},
        times={"y": [6, 7, 8]},
    )
    response = np.linalg.inv(np.eye(8) - 0.7 * np.eye(8, k=-1))
    slope = response @ np.eye(8, k=-1) @ response

    def information(at):
        rows = np.array(at, int) - 1
        inverse = np.linalg.inv(response[rows] @ response[rows].T + np.eye(3))
        change = inverse @ (slope[rows] @ response[rows].T + response[rows] @ slope[rows].T)
        mean = 6 * (rows + 1) * 0.7**rows
        return mean @ inverse @ mean + np.trace(change @ change) / 2

    best = max(map(information, itertools.combinations_with_replacement(range(1, 9), 3)))
    report = optimize(model, {"at": (0, 8)})
    assert information(report.result.experiments[0].at["y"]) == pytest.approx(best)
    assert report.efficiency == pytest.approx(best / information([6, 7, 8]), rel=1e-4)


@pytest.mark.slow
def test_a_random_effect_that_needs_an_integral():
    """In logs, the model is linear, and so its information is exact."""

    def model(equations):
        keys = {"a": 1, "k": positive(0.3), "w": positive(0.5)}
        return build(equations, parameters=keys, experiment={"at": [4, 5, 9], "series": 30})

    mean = "a * exp(-k * time) + b"
    linear = model(f"b ~ Normal(0, w); y[t] ~ Normal({mean}, 0.1)")
    hidden = model(f"b ~ Normal(0, w); y[t] ~ StudentT(1000, {mean}, 0.1)")
    exact, sampled = (optimize(each, {"at": (0, 20)}).result for each in (linear, hidden))
    assert (exact.exact, sampled.exact) == (True, False)
    assert sampled.efficiency == pytest.approx(exact.efficiency, rel=0.05)
    assert sampled.experiments[0].at == pytest.approx(exact.experiments[0].at, rel=0.15)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"vary": {"k": (0, 1)}}, "is a parameter"),
        ({"vary": "at"}, "needs the values"),
        ({"vary": {"at": "5:1"}}, "lower and then a higher"),
        ({"vary": {"at": "-1:4"}}, "before 0"),
        ({"vary": "series"}, "several experiments"),
        ({"vary": {"at": (0, 1)}, "apart": 2}, "do not fit"),
        ({"vary": {"at": (0, 9)}, "over": {"k": (-1, 1)}}, "beyond its bounds"),
        ({"vary": {"at": (0, 9)}, "subjects": "kk"}, "Did you mean 'k'"),
    ],
)
def test_options_that_make_no_sense_are_explained(options, words):
    with pytest.raises(SettingsError, match=words):
        optimize(decay([1, 2]), **options)


def test_the_command_writes_a_model_file_that_has_the_errors_it_promised(tmp_path, capsys):
    from estimable.report.model_file import model_file

    (tmp_path / "m.toml").write_text(model_file(decay([9, 12], title='A "test"').to_dict()))
    command = ["optimize", str(tmp_path / "m.toml"), "--vary", "at=0:24", "--for", "k,V"]
    assert main([*command, "--json", "--out", str(tmp_path / "out")]) == 0
    promised = json.loads(capsys.readouterr().out)["after"]
    better = estimable.load(tmp_path / "out" / "optimized.toml")
    checked = estimable.check(better, quick=True).horizons[-1].parameters
    assert {name: each.crlb_sd for name, each in checked.items()} == pytest.approx(promised)
    assert (tmp_path / "out" / "figure-curves.png").is_file()
    assert estimable.OptimizeReport.load(tmp_path / "out").model.to_dict() == better.to_dict()
