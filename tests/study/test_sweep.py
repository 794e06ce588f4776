import json
import math

import jax
import numpy as np
import pytest
import xarray
from known import MODELS

import estimable
from estimable import Model, SettingsError, SweepReport, sweep
from estimable.study.sweeping.points import points_of, read_axes
from estimable.study.work import Progress

ARMA = estimable.load(MODELS / "arma11.toml")
KEYS = {
    "equations": "y[t] = a * gain + sd * eps[t]",
    "parameters": {"a": {"value": 1, "lower": -3}},
    "constants": {"gain": 1, "sd": 1},
    "observed": ["y"],
    "noise": ["eps"],
    "T": 4,
}
GAIN = Model(**KEYS)


def grid(values):
    return read_axes(GAIN.structure, {"a": values}, sampled=False)["a"].values


def test_the_roots_of_an_arma_cancel_on_a_line(tmp_path):
    values = np.linspace(-0.9, 0.9, 7)[[0, 2, 5]]
    report = sweep(ARMA, {"phi": values, "theta": "-0.6, 0.3, 0.9"}, T=12, out=tmp_path)
    lost = [p.values for p in report.points if p.horizons[0].verdict != "observable"]
    assert lost == [{"phi": phi, "theta": -phi} for phi in (-0.9, -0.3, 0.6)]
    assert "all have theta = -phi" in " ".join(str(report).split())
    assert SweepReport.load(tmp_path).result == report.result
    assert xarray.load_dataset(tmp_path / "report.nc").equals(report.to_xarray())
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("<img") == 2


def test_grids_hold_the_numbers_that_were_meant():
    meant = [-0.9, -0.6, -0.3, 0, 0.3, 0.6, 0.9]
    assert grid("−0.9:0.9:7") == grid(np.linspace(-0.9, 0.9, 7)) == meant
    assert grid("-1:1:7") == [-value for value in reversed(grid("-1:1:7"))]
    assert grid("0.001:10:5:log") == [0.001, 0.01, 0.1, 1, 10]
    assert grid([1e-30, 0.9999999999999, 1, 1]) == [1e-30, 0.9999999999999, 1]


def test_a_sample_fills_the_ranges_and_can_be_extended():
    axes = read_axes(GAIN.structure, {"a": (-2, 2), "sd": "0.01:100:log"}, sampled=True)
    points = points_of(axes, 144, seed=0)
    assert points[:10] == points_of(axes, 10, seed=0) != points_of(axes, 10, seed=1)
    a, sd = np.array([list(point.values()) for point in points]).T
    assert (np.histogram2d(a, np.log10(sd), (4, 3), [(-2, 2), (-2, 2)])[0] == 12).all()


def test_constants_vary_and_the_figures_are_those_of_check():
    report = sweep(GAIN, {"gain": [-2, 0, 0.5]}, T=[4, 9], K=64)
    for point in report.points:
        gain, checked = point.values["gain"], point.horizons[-1]
        assert checked.verdict == ("observable" if gain else "not observable")
        if gain:
            assert checked.parameters["a"].crlb_sd == pytest.approx(1 / abs(3 * gain), rel=0.01)
    alone = estimable.check(GAIN.with_values({"gain": 0.5}), T=[4, 9], K=64)
    assert report.points[-1].horizons[-1].estimators == alone[9].estimators


def test_a_bad_point_does_not_stop_the_others():
    keys = KEYS | {"equations": "y[t] = a + exp(gain) + sd * eps[t]", "constraints": ["a < 5"]}
    report = sweep(Model(**keys), {"a": [-4, 1, 6], "gain": [0, 1000]})
    problems = [point.problem for point in report.points]
    assert "outside its bounds" in problems[0]
    assert problems[2] is None
    assert "overflows" in problems[3]
    assert "constraint" in problems[4]
    assert "cannot be studied at 5 points" in str(report)


@pytest.mark.parametrize(
    ("vary", "options"),
    [
        ({"gain": "-1:1:3"}, {"T": [2, 4]}),
        ({"gain": "0.1:10:log", "a": "-4:4"}, {"samples": 4}),
        ({"gain": [0, 1], "a": [-4, 1], "sd": [1, 2]}, {}),
        ({"a": [-5]}, {}),
    ],
)
def test_every_shape_of_sweep_is_drawn(vary, options, tmp_path):
    report = sweep(GAIN, vary, **options, out=tmp_path)
    drawn = 1 + any(point.horizons for point in report.points)
    assert len(list(tmp_path.glob("figure-*.png"))) == drawn
    assert report.to_xarray().sizes["point"] == len(report.points)


def test_nothing_is_compiled_between_points():
    compiled = []

    def listen(event, duration, **_):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            compiled.append(event)

    keys = KEYS | {"equations": "x[t] = 0.37 * x[t-1] + gain * eta[t]\ny[t] = a + x[t] + eps[t]"}
    model = Model(**keys | {"noise": ["eta", "eps"], "initial": {"x": 0}, "constants": {"gain": 1}})
    options = {"T": 6, "K": 16, "estimators": "likelihood"}
    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        sweep(model, {"a": [0.5]}, **options)
        first = len(compiled)
        sweep(model, {"a": [-1, 2], "gain": [0.5, 3]}, **options)
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert len(compiled) == first > 0


class Interrupt(Progress):
    done = 0

    def advance(self):
        self.done += 1
        if self.done == 3:
            raise KeyboardInterrupt


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr(SweepReport, "save", lambda *_: None)


def test_an_interrupted_sweep_resumes(tmp_path, undrawn):
    vary = {"gain": "1:4:4"}
    with pytest.raises(KeyboardInterrupt):
        sweep(GAIN, vary, out=tmp_path, progress=Interrupt())
    resumed = sweep(GAIN, vary, out=tmp_path)
    assert resumed.result.resumed == 2
    assert resumed.points == sweep(GAIN, vary).points

    first, second, third, _ = sorted((tmp_path / "points").iterdir())
    first.write_text(first.read_text()[:40])
    second.write_text(third.read_text())
    repaired = sweep(GAIN, vary, out=tmp_path)
    assert (repaired.result.resumed, repaired.points) == (2, resumed.points)


def test_results_of_another_study_are_never_reused(tmp_path, undrawn, monkeypatch):
    def reused(model=GAIN, **options):
        return sweep(model, {"gain": [2]}, **options, out=tmp_path).result.resumed

    assert (reused(), reused()) == (0, 1)
    assert not reused(Model(**KEYS | {"equations": "y[t] = a^3 * gain + sd * eps[t]"}))
    assert not reused(GAIN.with_values({"sd": 2}))
    assert not any(reused(**other) for other in ({"T": 5}, {"K": 8}, {"K": 8, "seed": 1}))
    for observe in (lambda p, eps: p["gain"] + eps, lambda p, eps: p["gain"] + 2 * eps):
        assert not reused(Model.from_functions(observe, parameters={"gain": 1.0}), T=4)
    monkeypatch.setattr("estimable.study.sweep.versions", lambda: {"estimable": "99"})
    assert not reused()


def test_the_json_is_strict_and_shaped_like_that_of_check():
    content = json.loads(json.dumps(sweep(GAIN, {"a": 2}).to_dict(), allow_nan=False))
    checked = estimable.check(GAIN.with_values({"a": 2}), quick=True).to_dict()
    assert content["points"] == [
        {"values": {"a": 2}, "horizons": checked["horizons"], "problem": None}
    ]


@pytest.mark.parametrize(
    ("vary", "samples", "message"),
    [
        ({}, None, "something to vary"),
        ({"gian": [1]}, None, "Did you mean 'gain'"),
        ({"a": "0:1"}, None, "count of values"),
        ({"a": "0:1:2.5"}, None, "whole number"),
        ({"a": "1:1:3"}, None, "different ends"),
        ({"a": "0:1:3:log"}, None, "positive ends"),
        ({"a": "1,,2"}, None, "finite number"),
        ({"a": [math.inf]}, None, "finite number"),
        ({"a": []}, None, "at least one"),
        ({"a": "0:1:1e12"}, None, "limit"),
        ({"a": "0:1:400", "sd": "1:2:400"}, None, "limit"),
        ({"a": "1,2,3"}, 5, "needs a range"),
        ({"a": "0:1"}, 0, "at least 1"),
    ],
)
def test_bad_options_name_their_cause(vary, samples, message):
    with pytest.raises(SettingsError, match=message):
        sweep(GAIN, vary, samples=samples)
