import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray
from report import records

from estimable.errors import ReportError, SettingsError
from estimable.report.report import Report


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    """Drawing is slow, and has its own tests."""
    monkeypatch.setattr("estimable.report.figures.gallery.gallery", lambda report: [])


def test_horizons_are_found_by_length_in_any_order():
    report = records.build(T=[50, 4])
    assert [horizon.T for horizon in report] == [4, 50]
    assert report[4].T == 4
    assert 4 in report
    assert records.changed(report, verdict="inconclusive").verdict == "inconclusive"
    with pytest.raises(SettingsError, match=r"no T = 0\.\nChoose T = 4 or 50"):
        report[0]


def test_the_json_is_strict():
    report = records.build(model={"parameters": {"a": {"value": 1, "upper": np.inf}}})
    content = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert content["format"] == 1
    assert content["model"]["parameters"]["a"]["upper"] is None


def test_the_data_set_labels_every_estimate():
    report = records.build()
    dataset = report.to_xarray()
    marginal = report.arrays[12].estimates["marginal"]
    chosen = dataset.sel(T=12, estimator="marginal", series=0, state="x", observed="z")
    np.testing.assert_array_equal(chosen.estimate.sel(parameter="sd_x"), marginal.parameters[:, 1])
    np.testing.assert_array_equal(chosen.state_estimate.sel(step=12), marginal.states[:, 0, -1, 0])
    np.testing.assert_array_equal(chosen.outcome, marginal.outcome)
    np.testing.assert_array_equal(chosen.rhat, marginal.diagnostics["rhat"])
    assert chosen.observations.sel(step=slice(13, None)).isnull().all()
    assert chosen.local_variance.isnull().all()
    xarray.testing.assert_identical(report.to_xarray(12), dataset.sel(T=12, step=slice(12)))


def test_the_summary_agrees_with_the_estimates():
    report = records.build()
    dataset = report.to_xarray()
    rmse = np.sqrt(((dataset.estimate - dataset.truth) ** 2).mean("dataset"))
    summary = report.summary()
    assert len(summary) == rmse.size
    for (T, name, estimator), row in summary.iterrows():
        assert row.rmse == pytest.approx(rmse.sel(T=T, parameter=name, estimator=estimator).item())


def test_a_quick_summary_has_the_bounds():
    summary = records.unobservable(estimators=()).summary()
    assert summary.loc[(4, "phi", "none"), "crlb_sd"] == 0.425
    assert not summary.loc[(4, "sd_x", "none"), "observable"]
    assert summary.rmse.isna().all()


def uneven():
    """Horizons that differ in K and in their estimators."""
    short, long = records.build(T=[3], K=7, estimators=["marginal"]), records.build(T=[40])
    result = long.result.model_copy(update={"horizons": long.horizons + short.horizons})
    return Report(result, long.arrays | short.arrays)


@pytest.mark.parametrize(
    "make",
    [
        records.unobservable,
        records.oddly_named,
        uneven,
        lambda: records.twinned(estimators=()),
        lambda: records.build(states=(), estimators=["likelihood"], model={"equations": None}),
    ],
)
def test_save_and_load_lose_nothing(make, tmp_path):
    report = make()
    report.save(tmp_path / "new" / "folder")
    loaded = Report.load(tmp_path / "new" / "folder")
    assert loaded.result == report.result
    np.testing.assert_equal(
        *({T: dataclasses.asdict(a) for T, a in r.arrays.items()} for r in (loaded, report))
    )
    with xarray.open_dataset(tmp_path / "new" / "folder" / "report.nc") as stored:
        xarray.testing.assert_equal(stored, report.to_xarray())


def test_padding_takes_no_space_on_disk(tmp_path):
    report = records.build(T=[2, 3, 4, 5, 1000], K=100)
    report.save(tmp_path)
    assert (tmp_path / "report.nc").stat().st_size < report.to_xarray().nbytes / 3


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("report.json", lambda b: b.replace(b'"format": 1', b'"format": 2'), "Upgrade estimable"),
        ("report.json", lambda b: b[:200], "not valid JSON"),
        ("report.json", lambda b: b"[1]", "not a report"),
        ("report.json", lambda b: b.replace(b'"T": 4', b'"T": "x"'), "damaged at horizons.0.T"),
        ("report.json", lambda b: b.replace(b'"truth": 0.85', b'"truth": []'), "damaged"),
        ("report.json", lambda b: b.replace(b'"seed": 0', b'"seed": 1'), "another run"),
        ("report.nc", lambda b: b[: len(b) // 2], "report.nc: is missing or damaged"),
        ("report.nc", lambda b: b"", "report.nc: is missing or damaged"),
    ],
)
def test_a_later_or_broken_report_is_refused(file, damage, message, tmp_path):
    records.build(T=[4], estimators=()).save(tmp_path)
    (tmp_path / file).write_bytes(damage((tmp_path / file).read_bytes()))
    with pytest.raises(ReportError, match=message):
        Report.load(tmp_path)


def test_a_reformatted_json_still_loads(tmp_path):
    report = records.build(T=[4], estimators=())
    report.save(tmp_path)
    (tmp_path / "report.json").write_text(json.dumps(report.to_dict(), indent=4))
    assert Report.load(tmp_path).result == report.result


def test_a_folder_without_a_report(tmp_path):
    with pytest.raises(ReportError, match="Give the directory"):
        Report.load(tmp_path)


def test_the_text_waits_for_no_heavy_library():
    script = (
        "import sys; from report import records; str(records.build());"
        "print({'jax', 'matplotlib', 'pandas', 'xarray', 'jinja2', 'h5py'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[1])
    assert printed.strip() == b"set()"
