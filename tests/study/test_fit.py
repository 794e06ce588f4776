import json
from pathlib import Path

import numpy as np
import pandas
import pytest
import statsmodels.api as sm
import xarray
from scipy import integrate, optimize, special, stats

import estimable
from estimable.cli import main
from estimable.likelihood.data import Data

ROOT = Path(__file__).parents[2]
NILE, FLOWS = ROOT / "examples/nile.toml", ROOT / "examples/nile.csv"
CUTOFF = stats.chi2.ppf(0.95, 1) / 2
POSITIVE = {"value": 1.0, "lower": 0}


def model_of(equations, parameters, **keys):
    noise = [name for name in ("eps", "eta") if name in equations + str(keys)]
    keys = {"observed": ["y"], "noise": noise} | keys
    return estimable.Model(equations=equations, parameters=parameters, **keys)


def estimates(report, field="estimate"):
    return np.array([getattr(each, field) for each in report.parameters.values()])


class LocalLevel(sm.tsa.statespace.MLEModel):
    """With the level at t = 0 as a parameter."""

    def __init__(self, flows):
        super().__init__(flows, k_states=1)
        self["design"] = self["transition"] = self["selection"] = np.ones((1, 1))

    def at(self, var_level, var_obs, level0):
        self["state_cov"], self["obs_cov"] = [[var_level]], [[var_obs]]
        self.ssm.initialize_known(np.array([level0]), np.array([[var_level]]))
        return self.ssm

    def best(self, complete=lambda v: v, start=(1200, 15000, 1100)):
        def cost(u):
            return -self.at(*complete(np.exp(u))).loglike()

        found = optimize.minimize(cost, np.log(start), method="Nelder-Mead", tol=1e-7)
        return np.exp(found.x), -found.fun


@pytest.fixture(scope="module")
def nile():
    return estimable.fit(estimable.load(NILE), FLOWS)


@pytest.mark.parametrize("gaps", [[], [0, *range(20, 40), *range(60, 80), 99]])
def test_the_nile_matches_statsmodels_from_a_poor_guess(gaps):
    flows = pandas.read_csv(FLOWS).flow.to_numpy(float)
    flows[gaps] = np.nan
    model = estimable.load(NILE).with_values({"var_level": 1, "var_obs": 1, "level0": 0})
    report, oracle = estimable.fit(model, {"flow": flows}), LocalLevel(flows)
    values, height = oracle.best()
    assert report.verdict == "observable"
    assert report.log_likelihood == pytest.approx(height, abs=1e-6)
    assert estimates(report) == pytest.approx(values, rel=1e-3)
    hessian = sm.tools.numdiff.approx_hess(values, lambda v: oracle.at(*v).loglike())
    assert estimates(report, "sd") == pytest.approx(np.diag(np.linalg.inv(-hessian)) ** 0.5, 0.01)
    smoothed, level = oracle.at(*estimates(report)).smooth(), report.result.states["level"]
    assert level.estimate[0] == pytest.approx(smoothed.smoothed_state[0])
    assert level.sd[0] == pytest.approx(smoothed.smoothed_state_cov[0, 0] ** 0.5)
    assert report.result.fitted["flow"][0] == pytest.approx(level.estimate[0])


@pytest.mark.parametrize("side", ["lower", "upper"])
def test_intervals_end_where_the_profile_meets_the_cutoff(nile, side):
    oracle = LocalLevel(pandas.read_csv(FLOWS).flow.to_numpy(float))
    variance = getattr(nile.parameters["var_level"], side)
    ratio = getattr(nile.derived["signal_to_noise"], side)
    for complete in (lambda v: (variance, *v), lambda v: (ratio * v[0], *v)):
        height = oracle.best(complete, (15000, 1100))[1]
        assert nile.log_likelihood - height == pytest.approx(CUTOFF, abs=0.01)


def test_an_estimate_on_a_bound_has_a_one_sided_interval():
    y = np.random.default_rng(0).normal(size=25)
    y += -0.1 - y.mean()
    report = estimable.fit(model_of("y[t] = a + eps[t]", {"a": POSITIVE}), {"y": y})
    a = report.parameters["a"]
    assert (a.estimate, a.on_bound, a.sd, a.lower) == (0, True, None, 0)
    assert a.upper == pytest.approx(np.sqrt(0.01 + 2 * CUTOFF / 25) - 0.1, rel=2e-3)
    assert report.verdict == "observable"
    assert "just inside" in " ".join(str(report).split())


@pytest.mark.slow
def test_a_constraint_holds():
    y = np.random.default_rng(0).normal(size=(2, 30)) + np.arange(2)[:, None]
    equations = "y[t] = a + eps[t]\nz[t] = b + eta[t]"
    model = model_of(equations, {"a": 2, "b": 1}, observed=["y", "z"], constraints=["a > b"])
    report = estimable.fit(model, {"y": y[0], "z": y[1]})
    assert estimates(report) == pytest.approx([y.mean()] * 2, abs=0.01)
    assert "edge of a constraint" in report.result.notes[0]


def test_a_derived_quantity_that_does_not_exist_at_the_fit_gets_no_sd_or_interval():
    model = model_of("y[t] = a + eps[t]", {"a": 1}, derived={"log_a": "log(a)"})
    found = estimable.fit(model, {"y": [-1, -2, -3]}).derived["log_a"]
    assert (found.estimate, found.sd, found.interval) == (None, None, None)


def test_what_cannot_be_estimated_gets_no_sd():
    y = np.random.default_rng(1).normal(3, 1, 40)
    model = model_of("y[t] = a * b + eps[t]", {"a": 1, "b": 1})
    report = estimable.fit(model, {"y": y})
    assert report.verdict == "not observable"
    assert {(p.sd, p.lower, p.observable) for p in report.parameters.values()} == {
        (None, None, False)
    }
    (product,) = report.result.combinations.values()
    assert (product.estimate, product.sd) == pytest.approx((y.mean(), 40**-0.5), rel=1e-3)


@pytest.mark.slow
def test_a_twin_is_reported_however_small_the_noise():
    model = estimable.load(ROOT / "tests/models/oral_flip_flop.toml").with_values({"sigma": 0.02})
    structure = model.structure
    data = Data.simulated(structure, np.random.default_rng(8).normal(size=(1, 12)), 12)
    report = estimable.fit(model, {structure.observed[0]: data.table(structure.observed).ravel()})
    assert report.verdict == "locally observable"
    assert report.parameters["ka"].estimate == pytest.approx(1.5, rel=0.03)
    assert report.result.diagnosis.equivalent[0]["ke"] == pytest.approx(1.5, rel=0.03)


def test_the_verdict_sees_the_inputs_and_gaps_of_each_series():
    model = model_of("y[t] = a + b * u[t] + eps[t]", {"a": 0, "b": 1}, inputs={"u": [0, 1]})
    table = {"series": [*"AAABBB"], "u": [0, 0, 1, 0, 0, 0], "y": [1, 2, 4, 0, 1, 3]}
    assert estimable.fit(model, table).verdict == "observable"
    table["y"][2] = None  # the only row that says anything about b
    report = estimable.fit(model, table)
    assert [p.observable for p in report.parameters.values()] == [True, False]


def test_an_autoregression_matches_least_squares():
    y = np.random.default_rng(2).normal(size=60).cumsum()
    model = model_of(
        "y[t] = c + a * y[t-1] + s * eps[t]", {"c": 0, "a": 0, "s": POSITIVE}, initial={"y": 0}
    )
    oracle = sm.OLS(y, sm.add_constant(np.append(0, y[:-1]))).fit()
    report = estimable.fit(model, {"y": y})
    assert report.log_likelihood == pytest.approx(oracle.llf)
    assert estimates(report)[:2] == pytest.approx(oracle.params, abs=1e-5)


@pytest.mark.slow
def test_a_collinear_trend_is_found_from_zeros():
    year = np.arange(1980.0, 2020)
    y = 0.01 * (year - 1990) ** 2 + np.random.default_rng(3).normal(size=40)
    parameters = {"a": 0, "b": 0, "c": 0, "s": POSITIVE}
    model = model_of("y[t] = a + b * u[t] + c * u[t]^2 + s * eps[t]", parameters, inputs={"u": [1]})
    report = estimable.fit(model, {"y": y, "u": year})
    assert estimates(report)[:3] == pytest.approx(np.polyfit(year, y, 2)[::-1], rel=1e-4)


def test_counts_match_a_poisson_regression():
    rng = np.random.default_rng(4)
    u = rng.normal(size=80)
    y = rng.poisson(np.exp(3 + 0.5 * u))
    model = model_of("y[t] ~ Poisson(exp(a + b * u[t]))", {"a": -5, "b": -2}, inputs={"u": [0]})
    report = estimable.fit(model, pandas.DataFrame({"y": y, "u": u}))
    oracle = sm.GLM(y, sm.add_constant(u), sm.families.Poisson()).fit()
    assert report.log_likelihood == pytest.approx(oracle.llf)
    assert estimates(report) == pytest.approx(oracle.params, abs=1e-5)
    assert estimates(report, "sd") == pytest.approx(oracle.bse, rel=1e-3)


def test_a_ragged_panel_matches_a_mixed_model(tmp_path):
    rng = np.random.default_rng(5)
    site = np.repeat(np.arange(12), rng.integers(2, 8, 12))
    table = pandas.DataFrame({"site": [f"s{i}" for i in site], "u": rng.normal(size=len(site))})
    table["y"] = 10 + 2 * table.u + 3 * rng.normal(size=12)[site] + rng.normal(size=len(site))
    table.sample(frac=1, random_state=0).to_csv(tmp_path / "sites.csv", index=False)
    model = model_of(
        "b[t] = b[t-1]\ny[t] = a + c * u[t] + b[t] + s * eps[t]",
        {"a": 0, "c": 0, "tau": {"value": 0.01, "lower": 0}, "s": {"value": 50, "lower": 0}},
        initial={"b": "tau * eta"},
        inputs={"u": [0]},
    )
    report = estimable.fit(model, tmp_path / "sites.csv", series="site")
    oracle = sm.MixedLM.from_formula("y ~ u", table, groups="site").fit(reml=False)
    assert report.log_likelihood == pytest.approx(oracle.llf, abs=1e-4)
    assert estimates(report)[:2] == pytest.approx(oracle.fe_params, abs=1e-3)
    for label, path in zip(report.result.series, report.result.states["b"].estimate, strict=True):
        effect = oracle.random_effects[label].item()
        assert path == pytest.approx([effect] * (table.site == label).sum(), abs=0.01)


@pytest.mark.slow
def test_an_ode_is_recovered_from_a_poor_guess():
    steps = np.arange(1, 31)
    path = integrate.odeint(lambda x, _: 0.4 * x * (1 - x / 500), 10, [0, *steps])[1:, 0]
    y = path + 10 * np.random.default_rng(6).normal(size=30)
    model = model_of(
        "d(x)/dt = r * x * (1 - x / K)\ny[t] = x[t] + s * eps[t]",
        {"r": {"value": 0.05, "lower": 0}, "K": {"value": 30, "lower": 0}, "s": POSITIVE},
        initial={"x": 10},
    )
    report = estimable.fit(model, {"y": y})
    solved = lambda t, r, K: K / (1 + (K / 10 - 1) * np.exp(-r * t))  # noqa: E731
    assert estimates(report)[:2] == pytest.approx(
        optimize.curve_fit(solved, steps, y, (0.4, 500))[0], 1e-4
    )
    assert (np.abs(estimates(report) - [0.4, 500, 10]) < 3 * estimates(report, "sd")).all()


@pytest.mark.slow
def test_counts_with_a_hidden_state_match_a_dense_filter():
    rng, x, y = np.random.default_rng(7), 0, []
    for _ in range(60):
        x = 0.7 * x + 0.5 * rng.normal()
        y.append(rng.poisson(np.exp(2 + x)))
    model = model_of(
        "x[t] = a * x[t-1] + s * eta[t]\ny[t] ~ Poisson(exp(m + x[t]))",
        {"a": {"value": 0, "lower": -1, "upper": 1}, "s": {"value": 2, "lower": 0}, "m": 0},
        initial={"x": 0},
    )
    report = estimable.fit(model, {"y": y})
    (a, s, m), nodes = estimates(report), np.linspace(-5, 5, 1001)
    moves, belief, total = (
        stats.norm.pdf(nodes[:, None], a * nodes, s) * 0.01,
        nodes == nodes[500],
        0,
    )
    for count in y:
        belief = moves @ belief * stats.poisson.pmf(count, np.exp(m + nodes))
        total, belief = total + np.log(belief.sum()), belief / belief.sum()
    assert report.log_likelihood == pytest.approx(total, abs=0.01)
    assert (np.abs(estimates(report) - [0.7, 0.5, 2]) < 3 * estimates(report, "sd")).all()


def test_a_prior_moves_the_estimate_but_is_not_in_the_likelihood():
    model = model_of("y[t] = a + eps[t]", {"a": {"value": 0, "prior": "Normal(0, 1)"}})
    report = estimable.fit(model, {"y": [2.0, 4.0]})
    assert estimates(report) == pytest.approx([2])
    assert report.log_likelihood == pytest.approx(stats.norm.logpdf([2, 4], 2).sum())


def test_data_without_a_maximum_are_not_called_a_fit():
    model = model_of("y[t] ~ Bernoulli(logistic(b * u[t]))", {"b": 1}, inputs={"u": [0]})
    u = np.linspace(-1, 1, 20)
    report = estimable.fit(model, {"u": u, "y": special.expit(u) > 0.5})
    assert not report.result.converged
    assert report.parameters["b"].sd is None
    assert "NO MAXIMUM FOUND" in str(report)


@pytest.mark.parametrize(
    ("equation", "table", "message"),
    [
        ("y[t] ~ Poisson(a)", {"y": [1, 2.5, 3]}, "Row 2 of the column 'y' .* 2.5, .* whole"),
        ("y[t] ~ Poisson(a)", {"y": [1, None, -3]}, "Row 3 of the column 'y'"),
        ("y[t] ~ Gamma(2, a)", {"y": [1, 0]}, "Row 2 .* above 0"),
        ("y[t] ~ Binomial(u[t], a / 9)", {"y": [1, 5], "u": [3, 4]}, "Row 2 .* at most n"),
        ("y[t] = exp(a + eps[t])", {"y": [1, 2, 3, -4, 5]}, "Row 4 .* -4, which the model cannot"),
        ("y[t] = a + eps[t]", {"y": [None, np.nan]}, "'y' is empty in every row"),
        ("y[t] = a + eps[t]", {"y": [1, "x"]}, "Row 2 .* not a number"),
        ("y[t] = a + eps[t]", {"y": [1, np.inf]}, "Row 2 .* not a number"),
        ("y[t] = a + eps[t]", {"y": [[1, 2]]}, "one flat list"),
        ("y[t] = a + eps[t]", {"z": [1]}, "no column 'y'"),
        ("y[t] = a + eps[t]", {"y": [1, 2], "series": ["A", None]}, "Row 2 .* no label"),
        ("y[t] = a + eps[t]", [1, 2], "not list"),
        ("y[t] = a * u[t] + eps[t]", {"y": [1, 2], "u": [1, None]}, "Row 2 of the column 'u'"),
        ("y[t] = a * u[t] + eps[t]", {"y": [1, 2], "u": [1]}, "differ in length"),
        ("y[t] = a * u[t] + eps[t]", {"y": [1, 2]}, "no column 'u'"),
    ],
)
def test_bad_data_are_named(equation, table, message):
    model = model_of(equation, {"a": POSITIVE}, inputs={"u": [3]} if "u[" in equation else {})
    with pytest.raises(estimable.DataError, match=message):
        estimable.fit(model, table)


def test_a_panel_is_never_read_as_one_long_series():
    model = model_of("y[t] = a + eps[t]", {"a": 0}, series=2)
    with pytest.raises(estimable.DataError, match="--series"):
        estimable.fit(model, {"y": [1, 2], "site": [1, 2]})


def test_a_saved_fit_loads_whole(nile, tmp_path):
    nile.save(tmp_path)
    assert estimable.FitReport.load(tmp_path).result == nile.result
    assert xarray.load_dataset(tmp_path / "report.nc").equals(nile.to_xarray())
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count("<figure") == len(list(tmp_path.glob("*.png"))) == 3
    assert nile.summary().loc["level0", "sd"] == nile.parameters["level0"].sd


def test_the_command_prints_strict_json(nile, capsys):
    assert main(["fit", str(NILE), str(FLOWS), "--json", "--set", "var_level=5"]) == 0
    printed = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert printed["log_likelihood"] == pytest.approx(nile.log_likelihood)
    assert printed["parameters"]["var_obs"]["sd"] == pytest.approx(
        nile.parameters["var_obs"].sd, 1e-3
    )


def test_evaluating_gives_the_likelihood_and_states_at_the_models_own_values():
    model = estimable.load(NILE)
    report = estimable.fit(model, FLOWS, evaluate=True)
    values = {name: each.estimate for name, each in report.parameters.items()}
    assert values == {name: each.value for name, each in model.structure.parameters.items()}
    oracle = LocalLevel(np.array(report.result.data["flow"][0])).at(**values)
    assert report.log_likelihood == pytest.approx(oracle.loglike())
    level = report.result.states["level"].estimate[0]
    assert level == pytest.approx(oracle.smooth().smoothed_state[0])
    assert report.result.aic == pytest.approx(6 - 2 * oracle.loglike())
    assert report.result.bic == pytest.approx(3 * np.log(100) - 2 * oracle.loglike())
