"""What a study and a fit say of discrete hidden states, and of a nonlinear SDE."""

import numpy as np
import pytest
from known import build, positive, quick
from scipy import stats

import estimable
from estimable.report.figures.paths import smoothed_state

SHARE = {"lower": 0, "upper": 1}
OCCUPANCY = build(
    "z ~ Bernoulli(psi); y[t] ~ Bernoulli(z * p)",
    parameters={"psi": {"value": 0.6, **SHARE}, "p": {"value": 0.5, **SHARE}},
    series=100,
)


def test_a_state_s_error_is_its_chance_of_being_misclassified():
    """A site with no detection counts as empty, so the errors are the occupied ones missed."""
    report = estimable.check(OCCUPANCY, T=3, K=40)
    horizon, missed = report[3], 0.6 * 0.5**3
    assert horizon.states["z"].misclassified == pytest.approx([missed] * 3, abs=0.01)
    assert horizon.states["z"].prior_misclassified == pytest.approx([0.4] * 3, abs=0.03)
    for name in ("likelihood", "marginal"):
        assert horizon.estimators[name].states["z"].misclassified[0] == pytest.approx(
            missed, abs=0.03
        )
    assert "z is discrete" in horizon.estimators["joint"].skipped
    assert "% wrong" in str(report)


def test_exchanged_labels_are_twins_that_an_ordering_removes():
    model = build(
        "z[t] ~ Bernoulli(w); y[t] ~ Poisson(where(z[t] == 1, high, low))",
        parameters={"w": {"value": 0.3, **SHARE}, "high": positive(9), "low": positive(2)},
    )
    horizon = quick(model, 60)
    assert horizon.equivalent == [pytest.approx({"w": 0.7, "high": 2, "low": 9}, rel=1e-4)]
    ordered = estimable.Model(**model.to_dict() | {"constraints": horizon.twin_remedies})
    assert quick(ordered, 60).verdict == "observable"


def test_a_fit_gives_probabilities_and_counted_histories_weigh_as_many():
    histories = {"a": [1, 0, 1], "b": [0, 0, 0]}
    table = {"series": np.repeat([*histories], 3), "y": np.ravel([*histories.values()])}
    report = estimable.fit(OCCUPANCY, table | {"n": np.repeat([5, 7], 3)}, count="n", evaluate=True)
    never = 0.4 + 0.6 / 8
    assert report.log_likelihood == pytest.approx(5 * np.log(0.6 / 8) + 7 * np.log(never))
    state = report.result.states["z"]
    assert state.estimate == [[1, 1, 1], [0, 0, 0]]
    assert state.probabilities["0"][1] == pytest.approx([0.4 / never] * 3)
    assert report.to_xarray().z_probability.sum("z_value").values == pytest.approx(1)
    (dots,) = smoothed_state(report).lines
    assert dots.get_ydata() == pytest.approx([1, 1 - 0.4 / never])


def test_a_diffusion_is_evaluated_with_its_error_and_residuals():
    model = build(
        "d(y) = k * (4 - y) * dt + 0.8 * sqrt(y) * d(W)",
        noise="W",
        parameters={"k": positive(0.8)},
        initial={"y": 2},
    )
    y, c = np.array([2, 3.1, 5.2, 4.4, 2.5]), 4 * 0.8 / (0.64 * -np.expm1(-0.8))
    law = stats.ncx2(4 * 0.8 * 4 / 0.64, c * np.exp(-0.8) * y[:-1], scale=1 / c)
    result = estimable.fit(model, {"y": y[1:]}, evaluate=True).result
    assert abs(result.log_likelihood - law.logpdf(y[1:]).sum()) < 2 * result.likelihood_error < 1e-3
    assert result.residuals["y"][0] == pytest.approx(stats.norm.ppf(law.cdf(y[1:])), abs=0.1)
