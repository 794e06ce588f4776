import io

import pytest
from report import records
from rich.cells import cell_len
from rich.console import Console

from estimable.report.report import Report
from estimable.report.text.check_terminal import details_text, verdict_text
from estimable.report.words import number
from estimable.results.check import Estimator, Quantity


def prose(report):
    return " ".join(str(report).split())


def rows(report):
    return [line.split() for line in str(report).splitlines()]


@pytest.mark.parametrize(
    "make",
    [
        records.build,
        records.unobservable,
        records.twinned,
        records.oddly_named,
        lambda: records.crowded(T=range(1, 12)),
        lambda: records.crowded(paper=True),
        lambda: records.unobservable(combinations=[" * ".join(["loading"] * 40)]),
    ],
)
def test_text_fits_eighty_columns_and_cuts_nothing(make):
    text = str(make())
    assert max(map(cell_len, text.splitlines())) <= 80
    assert all(line == line.rstrip() for line in text.splitlines())
    assert "…" not in text
    assert "\x1b" not in text


def test_the_note_names_no_columns_that_were_left_out_for_being_empty():
    report = records.build(T=[4, 20], estimators=())
    assert "the columns after it" in prose(report)
    short, long = report.horizons
    unbounded = {name: Quantity(truth=1, observable=False) for name in short.parameters}
    short = short.model_copy(update={"parameters": unbounded})
    result = report.result.model_copy(update={"horizons": [short, long]})
    assert "the columns after it" not in prose(Report(result, {}))


def test_answer_then_table_then_advice():
    text = str(records.unobservable())
    order = ["NOT OBSERVABLE", "3 of 4", "truth", "What to do", "loading * sd_x", "real data"]
    places = [text.replace("\n", " ").index(part) for part in order]
    assert places == sorted(places)


def test_the_verdict_does_not_wait_for_the_fits():
    before, after = records.build(estimators=()), records.build()
    assert verdict_text(before.result).plain == verdict_text(after.result).plain


def test_one_table_holds_every_estimator_and_horizon():
    report = records.build(T=[12, 50])
    for start, estimator in [(["phi", "0.85", "yes"], "likelihood"), (["-", "joint"], "joint")]:
        early, late = (horizon.estimators[estimator].parameters["phi"] for horizon in report)
        assert [*start, number(late.bias, 2), number(late.rmse), number(early.rmse)] in rows(report)
    assert sum(row[:1] == ["parameter"] for row in rows(report)) == 1


def test_precision_waits_until_the_model_is_repaired():
    report = records.unobservable()
    phi = Quantity(truth=0.85, observable=True, weak=True)
    report = records.changed(report, parameters=report[50].parameters | {"phi": phi})
    assert "say little about phi" in report._repr_html_()
    assert "say little" not in prose(report)


def test_an_unobservable_parameter_shows_no_error():
    assert ["sd_x", "0.4", "no", "-", "-"] in rows(records.unobservable(T=[50]))


def test_every_figure_survives_a_table_too_wide_for_the_screen():
    report = records.crowded(T=range(1, 12))
    cells = set(str(report).split())
    for horizon in report:
        assert {
            number(s.rmse) for s in horizon.estimators["likelihood"].parameters.values()
        } <= cells


def test_a_change_of_verdict_is_told():
    short = records.build(T=[1], verdict="not observable", reason="No maximum exists")
    longer = records.build(T=[12, 4])
    horizons = longer.result.horizons + short.horizons
    text = prose(Report(longer.result.model_copy(update={"horizons": horizons}), {}))
    assert "OBSERVABLE AT T = 12" in text
    assert "At T = 1 it is not observable. No maximum exists." in text
    assert "It is observable at T = 4." in text


def test_fits_that_failed_or_were_skipped_say_why():
    estimators = {
        "joint": Estimator(method="Newton", failures={"the density grows without limit": 60}),
        "likelihood": Estimator(method="exact", found=60, on_bound=15, fixed=["phi"]),
        "marginal": Estimator(method="none", skipped="A ridge has no mode"),
    }
    report = records.changed(records.build(), estimators=estimators)
    assert "no joint estimate for any data set: the density grows without limit." in prose(report)
    assert "marginal estimator was not run: A ridge has no mode." in prose(report)
    assert "15 (25%) on a bound, with phi held at the truth." in report._repr_html_()


def test_twins_states_and_derived_quantities_have_rows():
    derived = {"ratio": Quantity(truth=2, observable=True, weak=True, crlb_sd=3)}
    table = rows(records.twinned(derived=derived, estimators=(), T=[50]))
    assert ["loading", "=", "-2.5"] in table
    assert ["loading", "2.5", "locally", "0.354"] in table
    assert ["ratio", "(derived)", "2", "weakly", "3"] in table
    assert ["x", "(state)", "yes", "-"] in table


def test_paper_mode_says_so_and_shows_both_parts_for_each_horizon():
    report = records.build({"b": 0.8}, states=(), estimators=["likelihood"], paper=True)
    assert "followed the papers' rules" in prose(report)
    for horizon in report:
        s = horizon.estimators["likelihood"].parameters["b"]
        figures = map(number, [s.mean, s.variance, s.mse, s.local_variance])
        assert [str(horizon.T), "b", "59/60", *figures] in rows(report)
        assert [str(horizon.T), "b", "0.8", number(0.64 / horizon.T)] in rows(report)


def test_titles_and_names_stay_text():
    result = records.oddly_named().result
    console = Console(file=io.StringIO(), width=40)
    console.print(verdict_text(result), details_text(result), soft_wrap=True)
    printed = console.file.getvalue()
    assert printed.startswith("[bold red]$\\frac{$ <script>alert(1)</script> [2J :smile: 鹿 end\n")
    assert records.ODD_NAME in printed
