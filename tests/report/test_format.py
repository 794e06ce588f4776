"""A report that an earlier version saved must go on loading. Never write this fixture again."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray

import estimable

SAVED = Path(__file__).parent / "fixtures/format-1"


def holds(whole, part):
    """Later versions may add keys."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part, strict=False))
    return whole == part


def test_a_report_of_format_1_loads_whole():
    report = estimable.Report.load(SAVED)
    assert holds(report.to_dict(), json.loads((SAVED / "report.json").read_text("utf-8")))
    stored, loaded = xarray.load_dataset(SAVED / "report.nc"), report.to_xarray()
    for name in stored.data_vars:
        np.testing.assert_array_equal(loaded[name], stored[name])
    assert set(report[4].estimators) == {"joint", "likelihood", "marginal"}
    for name, fits in report[4].estimators.items():
        estimates = loaded.estimate.sel(T=4, estimator=name, parameter="a")
        assert estimates.mean() == pytest.approx(fits.parameters["a"].mean)
    assert "OBSERVABLE AT T = 4" in str(report)
