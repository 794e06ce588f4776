"""Time in a table: which column, in what order, and on which calendar."""

import numpy as np
import pandas as pd
import pytest
from known import build

import estimable
from estimable import DataError
from estimable.readers.tables.data import read_observations

TREND = build("y[t] = a * t + eps[t]", parameters={"a": 1})
MEAN = build("y[t] = a + eps[t]", parameters={"a": 1})
DECAY = {
    "equations": "d(x)/dt = -k * x\ny[t] ~ Normal(x[t], 0.5)",
    "observed": ["y"],
    "parameters": {"k": 0.3},
    "initial": {"x": 10},
}
NAN = np.nan


@pytest.fixture(params=["file", "frame"])
def table(request, tmp_path):
    """The same text as a file, or as pandas reads it."""

    def table(text):
        (path := tmp_path / "data.csv").write_text(text.replace("|", "\n"))
        return path if request.param == "file" else pd.read_csv(path)

    return table


def normal(values, means, sd):
    return np.sum(-0.5 * ((np.array(values) - means) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi)))


@pytest.mark.parametrize(
    ("header", "times", "step"),
    [
        ("t", "7|8|10|11", "1"),
        ("Time (h)", "0.1|0.2|0.4|0.5", "0.1"),
        ("YEAR", "1990|1995|2005|2010", "5 years"),
        ("year", "2001.83|2001.92|2002.08|2002.17", "1 month"),
        ("date", "2020-02-27|2020-02-28|2020-03-01|2020-03-02", "1 day"),
        ("date", "20200227|20200228|20200301|20200302", "1 day"),
        ("sampled", "27.02.2020|28.02.2020|01.03.2020|02.03.2020", "1 day"),
        ("sampled", "2/27/20|2/28/20|3/1/20|3/2/20", "1 day"),
        ("sampled", "27-Feb-20|28-Feb-20|1-Mar-20|2-Mar-20", "1 day"),
        ("date", '"May 2, 2024"|"May 3, 2024"|"May 7, 2024"|"May 8, 2024"', "1 weekday"),
        ("date", "2024-05-06|2024-05-13|2024-05-27|2024-06-03", "1 week"),
        ("week", "2020-W52|2020-W53|2021-W02|2021-W03", "1 week"),
        ("date", "2024-01-31|2024-02-29|2024-04-30|2024-05-31", "1 month"),
        ("date", "2024-02-29|2024-03-29|2024-05-31|2024-06-28", "1 month"),
        ("date", "01/11/2023|01/12/2023|01/02/2024|01/03/2024", "1 month"),
        ("month", "2023-11|2023-12|2024-02|2024-03", "1 month"),
        ("month", "November 2023|December 2023|February 2024|March 2024", "1 month"),
        ("date", "202311|202312|202402|202403", "1 month"),
        ("period", "2023Q3|2023Q4|2024Q2|2024Q3", "1 quarter"),
        ("year,month", "2023,11|2023,12|2024,2|2024,3", "1 month"),
        ("Year,Month", "2023,Nov|2023,Dec|2024,Feb|2024,Mar", "1 month"),
        ("year,quarter", "2023,3|2023,4|2024,2|2024,3", "1 quarter"),
        ("year,month,day", "2023,12,30|2023,12,31|2024,1,2|2024,1,3", "1 day"),
        ("year,day", "2023,1|2023,2|2023,4|2023,5", "1"),
        ("date", "2019-01-01|2020-01-01|2022-01-01|2023-01-01", "1 year"),
        ("time", "08:00|08:15|08:45|09:00", "0.25"),
        (
            "date,time",
            "2024-05-01,22:00|2024-05-01,23:00|2024-05-02,1:00|2024-05-02,2:00",
            "1 hour",
        ),
        (
            "at",
            "2024-03-31T00:00+01|2024-03-31T01:00+01|2024-03-31T04:00+02|2024-03-31T05:00+02",
            "1 hour",
        ),
    ],
)
def test_rows_are_put_in_order_and_an_absent_step_is_unobserved(table, header, times, step):
    rows = [f"{time},{y}" for time, y in zip(times.split("|"), (1, 2, 4, 5), strict=True)]
    found = read_observations(TREND, table("|".join([f"{header},y", *rows[::-1]])))
    np.testing.assert_array_equal(found.values.ravel(), [1, 2, NAN, 4, 5])
    assert (found.layout.time.step, found.layout.time.absent) == (step, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,y|2024-05-04,1|2024-05-05,2|2024-05-05,3", "s (3 and 4|2 and 3) hold '2024-05-05'"),
        (
            "date,y|2024-05-06,1|2024-05-13,1|2024-05-20,1|2024-05-28,1",
            "'2024-05-28', which fit no",
        ),
        ("time,y|0.5,1|1.7,2|2.1,3|4,4", "no regular calendar"),
        ("date,y|2024-05-04,1|,2|2024-05-06,3", "needs its time"),
        ("on,y|2024-05-04,1|2024-13-05,2", "'2024-13-05', which is not a date like"),
        ("day,y|Mon,1|Tue,2", "not a number or a date"),
        ("date,y|01/02/2024,1|02/01/2024,2", "day or the month may be first"),
        ("from,to,y|2024-05-04,2024-05-05,1", "'from' and 'to' all hold dates"),
        ("date,y|12/31/68,1|1/13/69,2", "year in full"),
        ("date,y|Jan 29,1|Jan 30,2|Jan 31,2|Jan 28,2|Feb 01,2", "year in full"),
        ("time,y|23:00,1|00:00,2", "on the next day"),
    ],
)
def test_times_that_would_take_a_guess_are_refused(table, text, message):
    with pytest.raises(DataError, match=message) as caught:
        read_observations(TREND, table(text))
    assert "--time none" in caught.value.fix
    rows = text.count("|")
    assert read_observations(TREND, table(text), time="none").steps == rows
    assert read_observations(MEAN, table(text)).steps == rows  # to which order does not matter


def test_each_series_starts_at_its_own_first_row(table):
    found = read_observations(TREND, table("Series,t,y|a,3,2|b,9,7|a,1,1|b,8,6|a,4,3"))
    assert found.labels == ["a", "b"]
    np.testing.assert_array_equal(found.values[..., 0], [[1, NAN, 2, 3], [6, 7, NAN, NAN]])
    assert found.times == [[1, None, 3, 4], [8, 9]]


def test_a_variable_of_the_model_is_the_time_only_if_it_is_named(table):
    model = build("y[t] = a * t * year[t] + eps[t]", parameters={"a": 1}, inputs={"year": [1]})
    data = table("year,y|2001,2|2000,1")
    assert read_observations(model, data).values.ravel().tolist() == [2, 1]
    found = read_observations(model, data, time="year")
    assert found.values.ravel().tolist() == [1, 2]
    assert found.model.inputs["year"].tolist() == [2000, 2001]


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2024-01-31", periods=4, freq="ME"),
        pd.period_range("2024Q1", periods=4, freq="Q"),
        pd.period_range("2024", periods=4, freq="Y"),
        pd.date_range("2024", periods=4, freq="100ms"),
        pd.date_range("2024", periods=4).date,
        pd.to_timedelta(range(4), "h").rename("time"),
    ],
)
def test_an_index_of_dates(index):
    frame = pd.DataFrame({"y": [1.0, 2, 3, 4]}, index).iloc[[3, 0, 1]]
    np.testing.assert_array_equal(read_observations(TREND, frame).values.ravel(), [1, 2, NAN, 4])


def test_an_input_is_needed_at_an_absent_step_only_if_later_steps_depend_on_it(table):
    data, keys = table("t,u,y|1,5,1|2,6,2|4,7,3"), {"parameters": {"a": 1}, "inputs": {"u": [0]}}
    assert read_observations(build("y[t] = a * t * u[t] + eps[t]", **keys), data).steps == 4
    driven = build("x[t] = x[t-1] + a * u[t]\ny[t] = x[t] + eps[t]", initial={"x": 0}, **keys)
    with pytest.raises(DataError, match="'u' has no value for the absent step"):
        read_observations(driven, data)


@pytest.mark.parametrize(
    ("text", "is_read"),
    [
        ("Dose (mg),y|1,1|2,1|3,1", False),
        ("dose_given,y|1 mg,1|2 mg,1|3 mg,1", False),
        ("mg,y|0,1|5,1|50,1", False),
        ("mg,y|0,1|1,1|10,1", True),
        ("plot,note,t,y|1,a,5,1|2,b,6,1|3,c,7,1", True),
    ],
)
def test_the_models_own_input_is_used_only_if_no_column_could_be_meant(table, text, is_read):
    model = build("y[t] = a * dose[t] + eps[t]", parameters={"a": 1}, inputs={"dose": [0, 1, 10]})
    if is_read:
        for time in (None, "none"):
            found = read_observations(model, table(text), time=time)
            assert found.model.inputs["dose"].tolist() == [0, 1, 10]
            assert "the model's own values" in found.notes[0]
    else:
        with pytest.raises(DataError, match="no column for the input 'dose'"):
            read_observations(model, table(text))


def test_the_report_says_how_time_was_read_and_keeps_it(table, tmp_path):
    report = estimable.fit(TREND, table("Date,y|2024-03-03,4.5|2024-02-29,1|2024-03-01,2"))
    assert report.parameters["a"].estimate == pytest.approx(23 / 21)
    assert "Time is read from 'Date': a step is 1 day, and 1 step is absent." in str(report)
    assert report.to_xarray().time.values[0, 3] == np.datetime64("2024-03-03")
    report.save(tmp_path / "out")
    assert estimable.FitReport.load(tmp_path / "out").result == report.result


@pytest.mark.parametrize(
    ("text", "times"),
    [
        ("time,y|2.5,5|0.7,8|2.5,4", [2.5, 0.7, 2.5]),
        ("year,y|1993,5|1990,8|1997,4", [3, 0, 7]),
        ("date,y|2024-03-01,5|2024-02-27,8|2024-03-04,4", [3, 0, 6]),
        ("series,date,y|a,2024-03-01,5|a,2024-02-27,8|b,2024-03-04,4", [3, 0, 0]),
        ("y|5|8|4", [1, 2, 3]),
    ],
)
def test_in_continuous_time_the_column_gives_the_times(table, text, times):
    report = estimable.fit(estimable.Model(**DECAY), table(text), evaluate=True)
    means = 10 * np.exp(-0.3 * np.array(times))
    assert report.log_likelihood == pytest.approx(normal([5, 8, 4], means, 0.5))


def test_subjects_are_not_taken_for_repeats_of_one_series(table):
    model, data = estimable.Model(**DECAY), table("ID,time,y|1,1,7|1,2,5|2,1,8|2,2,6")
    with pytest.raises(DataError, match="--series ID"):
        read_observations(model, data)
    assert read_observations(model, data, series="ID").labels == ["1", "2"]


def test_sparse_days_are_still_daily():
    days = pd.Timestamp("2024-01-05") + pd.to_timedelta([0, 1, 4, 7, 8, 11, 14, 22], "D")
    assert read_observations(TREND, {"date": days, "y": np.ones(8)}).steps == 23


def test_a_model_that_sets_dt_is_read_in_steps(table):
    model = estimable.Model(**DECAY, constants={"dt": 0.5})
    report = estimable.fit(model, table("day,y|14,4|11,8|12,5"), evaluate=True)
    means = 10 * np.exp(-0.15 * np.array([1, 2, 4]))
    assert report.log_likelihood == pytest.approx(normal([8, 5, 4], means, 0.5))


@pytest.mark.parametrize(
    ("text", "means"),
    [
        ("series,y|high,9|high,8|low,7", [30 * np.exp(-0.3), 30 * np.exp(-0.9), 15 * np.exp(-0.6)]),
        (
            "series,experiment,t,y|a,low,4,9|b,high,0,8|c,low,1,7",
            [15 * np.exp(-1.2), 30, 15 * np.exp(-0.3)],
        ),
    ],
)
def test_each_series_gets_the_doses_of_its_experiment(table, text, means):
    arms = [
        {"name": name, "at": at, "doses": [{"into": "x", "amount": amount, "at": 0}]}
        for name, at, amount in [("low", [2], 5), ("high", [1, 3], 20)]
    ]
    report = estimable.fit(estimable.Model(**DECAY, experiment=arms), table(text), evaluate=True)
    assert report.log_likelihood == pytest.approx(normal([9, 8, 7], means, 0.5))


@pytest.mark.parametrize("text", ["y,n|0,3|2,0|5,2", "series,y,n|a,0,3|b,5,1|b,5,1"])
def test_counted_histories_are_as_many_series(table, text):
    report = estimable.fit(MEAN, table(text), count="n")
    same = estimable.fit(MEAN, {"y": [0, 0, 0, 5, 5]})
    assert report.parameters["a"].estimate == pytest.approx(2)
    assert report.result.bic == pytest.approx(same.result.bic)
    assert "5 observations in" in str(report)


@pytest.mark.parametrize("text", ["series,y,n|a,0,3|a,1,2", "y,n|0,1.5", "y,n|0,-1", "y,n|0,"])
def test_a_count_is_one_whole_number_for_each_history(table, text):
    with pytest.raises(DataError, match="column 'n'"):
        read_observations(MEAN, table(text), count="n")
