import json
import os

import pytest
from known import MODELS

from estimable.cli import main

VARIANCE = str(MODELS / "paper_variance.toml")


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    """The command sets variables for its whole process."""
    monkeypatch.setattr(os, "environ", os.environ.copy())


def test_plan_prints_one_json_object_and_saves_it(capsys, tmp_path):
    options = ["--set", "b=2", "--target", "b=45%", "--quick", "--json", "--out", str(tmp_path)]
    assert main(["plan", VARIANCE, *options]) == 0
    out, errors = capsys.readouterr()
    content = json.loads(out)
    assert (content["T"], content["targets"]["b"]["rmse"], errors) == (10, 0.9, "")
    assert content == json.loads((tmp_path / "report.json").read_bytes())


def test_sweep_reports_a_value_out_of_bounds_and_succeeds(capsys):
    assert main(["sweep", VARIANCE, "--vary", "b=-1,2", "-T", "8", "--quick", "--json"]) == 0
    outside, inside = json.loads(capsys.readouterr().out)["points"]
    assert "outside its bounds" in outside["problem"]
    assert inside["horizons"][0]["parameters"]["b"]["crlb_sd"] == pytest.approx(1, rel=0.02)


def test_sweep_fits_only_when_asked(capsys):
    for options, caption in [([], "Cramér-Rao sd at T = 8"), (["-K", "16"], "RMSE at T = 8")]:
        assert main(["sweep", VARIANCE, "--vary", "b=2", "-T", "8", *options]) == 0
        assert caption in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("plan --target c=1", "no parameter or derived quantity 'c'"),
        ("plan --target b=1 --target b=2", "named twice"),
        ("sweep --vary b=1:2", "count of values"),
    ],
)
def test_bad_input_has_status_two(line, message, capsys):
    command, *options = line.split()
    assert main([command, VARIANCE, *options]) == 2
    assert message in capsys.readouterr().err
