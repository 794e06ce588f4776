"""The two papers' examples, against their tables and against exact figures."""

import json

import pytest
from known import ANSWERS, MODELS, known

import estimable

HORIZONS = [4, 12, 20]
# Mean, variance and mean local variance at each horizon, from Tables II and IV.
TABLES = {
    "paper_variance": {"b": [(0.8, 0.31, 0.475), (0.8, 0.099, 0.123), (0.8, 0.0576, 0.0698)]},
    "paper_mean_variance": {
        "a": [(0.6, 0.1, 0.075), (0.6, 0.0334, 0.0306), (0.6, 0.02, 0.019)],
        "b": [(0.3, 0.0584, 0.0742), (0.367, 0.0228, 0.0262), (0.38, 0.0138, 0.0158)],
    },
}


@pytest.mark.parametrize("name", TABLES)
def test_the_static_papers_tables(name):
    report = estimable.check(known(name), T=HORIZONS, paper=True)
    for parameter, rows in TABLES[name].items():
        for T, row in zip(HORIZONS, rows, strict=True):
            estimator, truth = (
                report[T].estimators["likelihood"],
                report[T].parameters[parameter].truth,
            )
            figures, first = estimator.parameters[parameter], report[T].representative[parameter]
            assert estimator.found == 2000
            assert (figures.mean, figures.variance, figures.local_variance) == pytest.approx(
                row, rel=0.03
            )
            local_variance = 2 * truth**2 / T if parameter == "b" else 0.4 / T
            assert (first.estimate, first.local_variance) == pytest.approx(
                (truth, local_variance), rel=1e-4
            )


def test_default_variances_are_the_exact_ones():
    alone = estimable.check(known("paper_variance"), T=HORIZONS)
    both = estimable.check(known("paper_mean_variance"), T=HORIZONS)
    for T in HORIZONS:
        found = [
            report[T].estimators["likelihood"].parameters[name].variance
            for report, name in [(alone, "b"), (both, "a"), (both, "b")]
        ]
        assert found == pytest.approx(
            [2 * 0.8**2 / T, 0.4 / T, 2 * (T - 1) * 0.4**2 / T**2], rel=0.02
        )


@pytest.mark.parametrize(
    "name", [n for n, a in ANSWERS.items() if a["needs"] == "paper" and n != "paper_state_space"]
)
def test_the_papers_rule_on_their_own_models(name):
    horizon = estimable.check(known(name), T=12, K=100, paper=True)[12]
    assert horizon.verdict == ANSWERS[name]["verdict"]
    estimator = horizon.estimators["likelihood"]
    assert estimator.found + sum(estimator.failures.values()) == 100


def test_the_papers_thresholds_depend_on_units_and_the_report_says_so():
    horizon = estimable.check(known("tiny_units"), T=12, K=100, paper=True)[12]
    assert horizon.verdict == "not observable"
    assert any("default rule says observable" in note for note in horizon.notes)


def assert_matches_the_slides(report):
    exact = json.loads((MODELS / "paper_state_space.exact.json").read_text())
    for horizon in report:
        for name, estimator in horizon.estimators.items():
            assert estimator.found == 2000
            for parameter, wanted in exact[str(horizon.T)][name].items():
                found = estimator.parameters[parameter]
                assert found.mean == pytest.approx(
                    wanted["mean"], abs=0.03 * wanted["variance"] ** 0.5
                )
                assert found.variance == pytest.approx(wanted["variance"], rel=0.05)


def test_the_slides_example():
    report = estimable.check(known("paper_state_space"))
    assert [list(horizon.estimators) for horizon in report] == [
        ["joint", "likelihood", "marginal"]
    ] * 4
    assert_matches_the_slides(report)


@pytest.mark.slow
def test_the_slides_example_by_mcmc():
    model = known("paper_state_space")
    assert_matches_the_slides(estimable.check(model, estimators="marginal", marginal="mcmc"))
