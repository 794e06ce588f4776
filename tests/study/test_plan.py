import json
import math

import numpy as np
import pytest
import xarray
from known import MODELS

import estimable
from estimable import Model, PlanReport, ReportError, SettingsError, plan
from estimable.study.planning import confirm
from estimable.study.planning.search import Excess, first_true, smallest_meeting

VARIANCE = estimable.load(MODELS / "paper_variance.toml")


def model(equations, parameters, observed=("y",), noise=("eps",), **keys):
    return Model(
        equations=equations,
        parameters=parameters,
        observed=list(observed),
        noise=list(noise),
        **keys,
    )


MEAN = model("y[t] = a + 2 * eps[t]", {"a": -4.0}, derived={"half": "a / 2"})


@pytest.fixture(scope="module")
def thirty():
    return plan(VARIANCE, {"b": 0.21})


def test_an_unknown_variance_needs_thirty_observations(thirty):
    assert 0.8 * math.sqrt(2 / 29) > 0.21 > 0.8 * math.sqrt(2 / 30)
    assert thirty.T == thirty.to_dict()["T"] == 30
    assert thirty.result.range[0] in (29, 30)
    assert thirty.result.observable_from == 1
    trial = next(each for each in thirty.result.trials if each.size == 30)
    assert trial.rmse["b"] == pytest.approx(0.8 * math.sqrt(2 / 30), rel=0.004)
    assert "YOU NEED T = 30" in str(thirty)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 9))
def test_thirty_is_no_luck_of_the_seed(seed):
    assert plan(VARIANCE, {"b": 0.21}, seed=seed).T == 30


def test_a_plan_is_saved_and_loaded(thirty, tmp_path):
    thirty.save(tmp_path)
    files = {"report.html", "report.json", "report.nc", "figure-plan.png"}
    assert {path.name for path in tmp_path.iterdir()} == files
    assert PlanReport.load(tmp_path).result == thirty.result
    assert xarray.load_dataset(tmp_path / "report.nc").equals(thirty.to_xarray())
    (tmp_path / "report.json").write_text(json.dumps(thirty.to_dict() | {"format": 99}))
    with pytest.raises(ReportError, match="format 99"):
        PlanReport.load(tmp_path)


def test_the_hardest_of_absolute_relative_and_derived_targets_decides():
    report = plan(MEAN, {"a": "15%", "half": 0.22}, quick=True)
    sizes = {name: target.crlb_size for name, target in report.result.targets.items()}
    assert sizes == {"a": math.ceil((2 / 0.6) ** 2), "half": math.ceil((1 / 0.22) ** 2)}
    assert sizes["half"] == report.T


@pytest.mark.slow
def test_fits_correct_a_bound_that_no_estimator_reaches():
    # The estimate of a rate from T waiting times has the MSE (T + 2) / ((T - 1) (T - 2)).
    waits = model("y[t] ~ Exponential(rate)", {"rate": {"value": 1, "lower": 0}}, noise=())
    exact = next(T for T in range(3, 99) if (T + 2) / ((T - 1) * (T - 2)) <= 0.265**2)
    report = plan(waits, {"rate": 0.265})
    assert report.result.targets["rate"].crlb_size == 15
    assert exact == report.T == 19


@pytest.mark.parametrize(("K", "fitted"), [(None, 800), (200, 200)])
def test_few_fits_do_not_overrule_a_bound_that_they_are_close_to(K, fitted, monkeypatch):
    """The RMSE of a mean of four is 1, and here a rough one comes out 6% short of that."""
    pooled = confirm.Confirmation._pooled

    def rough(self, designs):
        figures = pooled(self, designs)
        if figures["K"] == 200 and figures["rmse"]["a"] == pytest.approx(1, rel=0.05):
            figures["rmse"]["a"] = 0.94
        return figures

    monkeypatch.setattr(confirm, "_affordable", lambda _: 200)
    monkeypatch.setattr(confirm.Confirmation, "_pooled", rough)
    report = plan(MEAN, {"a": 0.96}, K=K)
    assert next(each.K for each in report.result.trials if each.size == 4) == fitted
    assert (4 if K else 5) == report.T


def test_a_plan_over_series():
    report = plan(MEAN, {"a": 0.33}, over="series", T=5, K=400)
    assert (report.T, report.series) == (5, math.ceil((2 / 0.33) ** 2 / 5))


def test_a_mean_and_a_variance_need_two_observations():
    report = plan(estimable.load(MODELS / "paper_mean_variance.toml"))
    assert report.T == report.result.observable_from == 2


def test_a_ridge_stops_its_parameters_but_not_their_sum():
    ridge = model("y[t] = a + b + eps[t]", {"a": 1.0, "b": 2.0}, derived={"both": "a + b"})
    stopped = plan(ridge, {"a": 0.3})
    assert stopped.T is None
    assert stopped.result.targets["a"].obstacle == "ridge"
    assert stopped.result.best_to_fix == "b"
    reached = plan(ridge, {"both": 0.31}, K=800)
    assert (reached.T, reached.result.observable_from) == (11, None)


def test_the_error_of_an_initial_value_levels_off():
    decay = model("y[t] = x0 * 0.8^t + eps[t]", {"x0": 5.0})
    target = plan(decay, {"x0": 0.3}).result.targets["x0"]
    assert target.obstacle == "floor"
    assert target.floor == pytest.approx(math.sqrt(1 - 0.8**2) / 0.8, rel=0.1)


@pytest.mark.slow
def test_a_late_input_is_no_ridge_and_no_floor():
    late = model("y[t] = a * u[t] + eps[t]", {"a": 1.0}, inputs={"u": [0] * 150 + [1] * 20}, T=10)
    report = plan(late, {"a": 0.46}, quick=True)
    assert (report.result.observable_from, report.T) == (151, 155)
    short = plan(late, {"a": 0.1}, quick=True)
    assert short.T is None
    assert "The inputs end at T = 170" in short.reason


def test_inputs_for_each_series_cap_their_number():
    doses = model("y[t] = a * u[t] + eps[t]", {"a": 1.0}, inputs={"u": np.ones((3, 4))}, series=3)
    assert plan(doses, {"a": 0.4}, over="series", quick=True).series == 2
    assert "The inputs end at 3 series" in plan(doses, {"a": 0.1}, over="series").reason


def test_beyond_the_maximum_the_need_is_extrapolated():
    report = plan(MEAN, {"a": 0.02}, maximum=200)
    assert report.T is None
    assert "T = 200" in report.reason
    assert "about T = 10,000" in report.reason


def test_a_model_that_overflows_on_a_long_series_says_so():
    growth = model(
        "x[t] = 1e8 * x[t-1]\ny[t] = a + eps[t] + 1 / x[t]", {"a": 1}, initial={"x": 1}, T=10
    )
    report = plan(growth, {"a": 0.01})
    assert report.T is None
    assert "overflows" in report.reason


def test_what_each_sensor_and_each_fixed_parameter_is_worth():
    equations = "y[t] = a + 2 * eps[t]\nz[t] = a + b + eta[t]"
    two = model(equations, {"a": 1.0, "b": 0.5}, ("y", "z"), ("eps", "eta"))
    result = plan(two, {"a": 0.52}, quick=True).result
    assert result.T == 15
    assert result.without["y"].observable == {"a": False, "b": False}
    assert result.without["z"].observable == {"a": True, "b": False}
    assert result.without["z"].crlb_sd["a"] == pytest.approx(2 / math.sqrt(15), rel=0.01)
    assert result.fixing["b"].crlb_sd["a"] == pytest.approx((15 * 1.25) ** -0.5, rel=0.01)
    assert result.best_to_fix == "b"


def test_fixing_all_that_a_target_is_derived_from_is_shown_as_assuming_it():
    line = model("y[t] = a + b * t + eps[t]", {"a": 1.0, "b": 0.5}, derived={"twice": "2 * b"})
    report = plan(line, {"twice": 0.2}, quick=True)
    assert ["b", "observable", "known"] in map(str.split, str(report).splitlines())
    assert "Short of taking a target as known, fixing a helps most" in str(report)


@pytest.mark.parametrize(
    ("targets", "options", "message"),
    [
        ({"a": 1}, {"K": 2_000_000, "quick": True}, "limit"),
        ({"hlaf": 1}, {}, "Did you mean 'half'"),
        ({"a": 0}, {}, "must be positive"),
        ({"a": "ten%"}, {}, "finite number"),
        ({"a": math.nan}, {}, "finite number"),
        ([0.1], {}, "by name"),
        ({"a": 1}, {"T": 5}, "finds T"),
        ({"a": 1}, {"over": "K"}, "Choose T or series"),
        ({"a": 1}, {"K": 3}, "at least 20"),
        ({"a": 1}, {"maximum": 0}, "at least 1"),
    ],
)
def test_bad_options_name_their_cause(targets, options, message):
    with pytest.raises(SettingsError, match=message):
        plan(MEAN, targets, **options)


def test_a_share_of_zero_is_refused():
    with pytest.raises(SettingsError, match="own units"):
        plan(MEAN.with_values({"a": 0}), {"a": "10%"})


def test_the_searches_agree_with_trying_every_size():
    random = np.random.default_rng(0)
    for _ in range(300):
        rate, floor, size = (
            random.uniform(0.1, 2),
            random.uniform(0, 0.9),
            10 ** random.uniform(0, 3),
        )
        first, tried = int(random.integers(1, 20)), []

        def measure(n):
            tried.append(n)  # noqa: B023
            return Excess(math.hypot(floor, (size / n) ** rate) if n >= first else math.inf)  # noqa: B023

        found = smallest_meeting(measure, int(random.integers(1, 200)), 3000, lambda _: False)
        assert len(tried) <= 25
        assert found == next((n for n in range(1, 3001) if measure(n).ratio <= 1), None)
        assert first_true(first.__le__, 0, 50) == first


def regression(mean, **keys):
    return model(f"y[t] = {mean} + eps[t]", {"a": 1.0}, **keys)


@pytest.mark.parametrize(
    ("mean", "regressor", "wanted"),
    [
        ("a * (t > 6000)", lambda t: t > 6000, 0.3),
        ("a * max(t - 700, 0)", lambda t: np.maximum(t - 700, 0), 0.01),
        ("a * (0.5^t + exp(-(t - 9000)^2))", lambda t: 0.5**t + np.exp(-((t - 9000) ** 2)), 1),
        ("a / sqrt(t)", lambda t: t**-0.5, 0.35),
    ],
)
def test_no_ridge_or_floor_is_claimed_that_a_later_step_removes(mean, regressor, wanted):
    information = np.cumsum(regressor(np.arange(1.0, 20_000)) ** 2.0)
    needed = 1 + np.argmax(information >= wanted**-2)
    assert needed == plan(regression(mean), {"a": wanted}, quick=True).T


def test_an_event_beyond_the_maximum_is_no_ridge():
    report = plan(regression("a * (t > 600)"), {"a": 0.3}, quick=True, maximum=200)
    assert report.result.targets["a"].obstacle == "maximum"


def test_a_state_that_grows_out_of_nothing_has_no_floor():
    equations = "x[t] = 0.9 * x[t-1]\nw[t] = 1.05 * w[t-1]\ny[t] = a * (x[t] + w[t]) + eps[t]"
    growing = model(equations, {"a": 1.0}, initial={"x": 1, "w": 1e-20})
    steps = np.arange(1, 2000)
    needed = 1 + np.argmax(np.cumsum((0.9**steps + 1e-20 * 1.05**steps) ** 2) >= 0.2**-2)
    assert needed == plan(growing, {"a": 0.2}, quick=True).T
