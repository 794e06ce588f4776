import arviz
import numpy as np
import pytest
from known import known
from scipy.stats import chi2

import estimable

MEAN = estimable.Model(
    equations="z[t] = a + eps[t]", observed=["z"], noise=["eps"], parameters={"a": 0.6}
)


@pytest.fixture(scope="module")
def report():
    return estimable.check(MEAN, T=[4, 9], K=20)


def test_draws_are_those_of_the_chosen_data_set_and_open_in_arviz(report, tmp_path):
    tree = estimable.draws(report, T=4, dataset=7)
    data = report.to_xarray(T=4).observations.sel(dataset=7).values.ravel()
    assert tree["observed_data"].z.values == pytest.approx(data)
    tree.to_netcdf(tmp_path / "draws.nc", engine="h5netcdf")
    summary = arviz.summary(arviz.from_netcdf(tmp_path / "draws.nc"), round_to="none").loc["a"]
    assert abs(summary["mean"] - data.mean()) < 4 * summary["mcse_mean"]
    assert summary["sd"] == pytest.approx(0.5, rel=0.1)
    assert summary["r_hat"] < 1.02


def test_the_energy_is_that_of_the_draw_even_after_a_rejection():
    tree = estimable.draws(known("paper_mean_variance"), T=7)
    stats = tree["sample_stats"]
    assert (tree["posterior"].a.diff("draw") == 0).sum() > 20
    # What the log density leaves of it is half a chi-square, of one degree for each parameter.
    kinetic = (stats.energy + stats.lp).values
    assert kinetic.min() >= 0
    assert 2 * kinetic.max() < chi2.isf(1e-6 / kinetic.size, 2)


@pytest.mark.slow
def test_states_are_labelled_by_step():
    model = estimable.Model(
        equations="x[t] = 0.5 * x[t-1] + eta[t]\nz[t] = a + x[t] + 0.1 * eps[t]",
        observed=["z"],
        noise=["eta", "eps"],
        parameters={"a": 0.6},
        initial={"x": 0},
    )
    tree = estimable.draws(model, T=5, dataset=3)
    signal = (tree["posterior"].x + tree["posterior"].a).mean(["chain", "draw"])
    assert signal.step.values.tolist() == [1, 2, 3, 4, 5]
    assert np.abs(signal - tree["observed_data"].z).max() < 0.1


@pytest.mark.parametrize("choice", [{"dataset": 20}, {"dataset": -1}, {"T": 5}])
def test_a_data_set_that_does_not_exist(report, choice):
    with pytest.raises(estimable.SettingsError):
        estimable.draws(report, **choice)
