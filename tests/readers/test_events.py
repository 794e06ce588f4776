"""Event tables and censored cells, against one compartment's closed form."""

import numpy as np
import pandas as pd
import pytest
from known import build
from scipy.stats import norm

import estimable
from estimable import DataError
from estimable.report.figures import paths

KEYS = {
    "equations": "d(B)/dt = -B\nd(A)/dt = -k * WT / 70 * A\nconc[t] ~ Normal(A[t], 2)",
    "observed": ["conc"],
    "parameters": {"k": 0.1},
    "constants": {"WT": 70},
    "initial": {"A": 0, "B": 0},
}


@pytest.fixture(params=["file", "frame"])
def evaluate(request, tmp_path):
    def evaluate(text, model=None, **keys):
        (path := tmp_path / "data.csv").write_text(text.replace("|", "\n"))
        data = path if request.param == "file" else pd.read_csv(path)
        return estimable.fit(model or estimable.Model(**KEYS | keys), data, evaluate=True)

    return evaluate


def left(*hours):
    return 100 * np.exp(-0.1 * np.array(hours)).sum()


INFUSED = 50 / 0.1 * (1 - np.exp(-0.2))  # after two hours at 50 an hour


@pytest.mark.parametrize(
    ("columns", "rows", "means"),
    [
        ("", "1,0,.,100,A|1,2,50,.,.|1,7,50,0,.", [left(2), left(7)]),
        ("", "1,0,.,100,2|1,5,50,0,2|1,5,.,100,2|1,5,50,0,2", [left(5), left(5, 0)]),
        ("", "1,0,50,0,2|1,0,.,100,2|1,0,.,100,1|1,1,50,0,2", [0, left(1)]),
        ("", "1,4,50,0,2|2,3,50,0,2|1,0,.,100,2|2,1,.,100,2|3,0,.,9,2", [left(4), left(2)]),
        (
            ",II,ADDL",
            "1,0,.,100,2,12,2|1,24,50,0,2,0,0|1,40,50,0,2,0,0",
            [left(24, 12), left(40, 28, 16)],
        ),
        (",RATE", "1,1,.,100,2,50|1,3,50,0,2,0|1,8,50,0,2,0", [INFUSED, INFUSED * np.exp(-0.5)]),
        (",EVID,MDV", "1,0,0,100,2,1,1|1,1,junk,0,2,0,1|1,2,0,0,2,2,1|1,3,50,0,2,0,0", [left(3)]),
        (",wt", "1,0,.,100,2,35|1,4,50,0,2,.|2,0,.,100,2,140|2,4,50,0,2,140", [left(2), left(8)]),
        (",WT", "1,0,.,100,2,70|1,1,50,0,2,70|1,3,50,0,2,140", [left(1), left(5)]),
        ("", "1,0,.,100,2|#1,1,.,100,2|1,2,50,0,2", [left(2)]),
    ],
)
def test_rows_mean_what_they_mean_in_nonmem(evaluate, columns, rows, means):
    report = evaluate(f"ID,TIME,DV,AMT,CMT{columns}|{rows}")
    assert report.log_likelihood == pytest.approx(norm.logpdf(50, means, 2).sum())


def test_the_models_dosing_holds_and_its_experiments_do_not(evaluate):
    report = evaluate(
        "ID,TIME,DV,AMT,CMT,RATE|1,0,.,200,A,-2|1,3,50,0,.,.",
        dosing={"A": {"fraction": "0.5", "lag": "1", "duration": "2"}},
        experiment=[{"at": [1], "series": 9, "doses": [{"into": "A", "amount": 7, "at": 0}]}],
    )
    assert report.log_likelihood == pytest.approx(norm.logpdf(50, INFUSED, 2))


def test_two_variables_with_censoring_are_reported_at_their_times(evaluate):
    report = evaluate(
        "id,time,amt,cmt,dvid,dv|7,0,100,2,.,.|7,2,.,.,effect,40|7,2,.,.,1,>80|7,9,9,1,.,.|"
        "7,40,.,.,conc,BLQ|7,50,.,.,1,< 0.5",
        equations=KEYS["equations"] + "\neffect[t] ~ Normal(A[t] / 2, 1)",
        observed=["conc", "effect"],
        censoring={"conc": {"lower": 1}},
    )
    below = norm.logcdf([1, 0.5], [left(40), left(50)], 2).sum()
    expected = norm.logpdf(40, left(2) / 2) + norm.logsf(80, left(2), 2) + below
    result = report.result
    assert result.log_likelihood == pytest.approx(expected)
    assert (result.T, result.series, result.times) == (3, ["7"], [[2, 40, 50]])
    assert (result.data["conc"], result.censored) == ([[80, 1, 0.5]], {"conc": [[1, -1, -1]]})
    assert "4 observations (3 censored)" in str(report)
    drawn = {line.get_label(): line.get_xdata().tolist() for line in paths.data(report).lines}
    assert drawn["below this limit"] == [40, 50]


@pytest.mark.parametrize(
    ("columns", "row", "message"),
    [
        ("EVID", "1,1,.,0,7", "no kind of event"),
        ("EVID", "1,1,.,0,3", "resets"),
        ("EVID", "1,1,.,5,4", "resets"),
        ("EVID", "1,1,3,5,0", "no dose"),
        ("SS", "1,1,.,5,1", "steady states"),
        ("RATE", "1,1,.,5,-1", "no such rate"),
        ("RATE", "1,1,.,5,-2", "no such rate or duration"),
        ("ADDL", "1,1,.,5,2", "II gives no time"),
        ("ADDL", "1,1,.,5,0.5", "whole number"),
        ("CMT", "1,1,.,5,3", "no such state"),
        ("CMT", "1,1,.,5,gut", "no such state"),
        ("DVID", "1,1,3,0,2", "no such observed"),
        ("MDV", "1,1,3,0,2", "0 or 1"),
        ("MDV", "1,-1,3,0,0", "from 0 on"),
        ("MDV", "1,1,.,-5,1", "negative"),
        ("MDV", "1,1,BLQ,0,0", "no limit is known"),
        ("MDV", "1,1,high,0,0", "not a number"),
        ("CENS", "1,1,0.1,0,1", "as <0.1"),
        ("WT", "2,1,3,0,.", "no value for this subject"),
    ],
)
def test_what_cannot_be_honoured_is_refused_with_its_line(evaluate, columns, row, message):
    with pytest.raises(DataError, match=message) as caught:
        evaluate(f"ID,TIME,DV,AMT,{columns}|1,0,1,0,0|{row}")
    assert caught.value.place.line == 3 or caught.value.cause.startswith("Row 2 ")


def test_a_cell_gives_its_own_limit_to_a_model_without_any(evaluate):
    report = evaluate("y|0.3|<-1|>2", build("y[t] = a + eps[t]", parameters={"a": 0.5}))
    expected = norm.logpdf(0.3, 0.5) + norm.logcdf(-1, 0.5) + norm.logsf(2, 0.5)
    assert report.log_likelihood == pytest.approx(expected)


def test_values_that_look_left_out_or_censored_are_pointed_out(evaluate):
    report = evaluate("ID,TIME,DV,AMT|1,0,4,100|1,2,1,0", censoring={"conc": {"lower": 1}})
    assert ["left out" in report.result.notes[0], "as exact" in report.result.notes[1]] == [
        True
    ] * 2
