import pytest
from report import records

from estimable.report.text.advice import CAVEAT, advice
from estimable.results.check import Quantity


def said(report):
    return " ".join(" ".join([p.text, *p.formulas]) for p in advice(report.result))


def with_fits(estimator="likelihood", phi=(), **changes):
    """A healthy report, except for these figures of phi and these fields of one estimator."""
    report = records.build(K=2000, T=[12, 50])
    estimators = report[50].estimators
    fits = estimators[estimator]
    parameters = fits.parameters | {"phi": fits.parameters["phi"].model_copy(update=dict(phi))}
    fits = fits.model_copy(update=changes | {"parameters": parameters})
    return records.changed(report, estimators=estimators | {estimator: fits})


def with_phi(**fields):
    report = records.build(estimators=())
    phi = Quantity(truth=0.85, observable=True, **fields)
    return records.changed(report, parameters=report[50].parameters | {"phi": phi})


def test_a_healthy_model_raises_no_alarm():
    first, last = advice(with_fits().result)
    assert first.text.startswith("Nothing needs repair")
    assert "In 48 tries no other values" in last.text
    assert last.text.startswith(CAVEAT)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, "Fix sd_x or loading at a known value"),
        ({}, "determine only this combination: loading * sd_x A longer"),
        ({}, "does not help (tried up to T = 200)"),
        ({}, "same at nearby"),
        ({"cured_at": 80}, "gone at T = 80"),
        ({"holds_nearby": False}, "special to these values"),
        ({"fix": [["a", "b"], ["a", "c"]]}, "sets of parameters at known values: a and b a and c"),
        ({"fix": [["a", str(k)] for k in range(9)]}, "(3 more in the JSON)"),
        ({"never": ["sd_x", "loading"], "tried_up_to": None}, "at any times, can change that"),
        ({"never": ["sd_x"], "cured_at": 80}, "determine sd_x. A longer series removes the rest"),
        ({"never": [], "vary": [["u"], ["w"]]}, "Giving the input u or w more distinct values"),
        ({"never": [], "more_times": [["y", "z"]]}, "Measuring y and z at further"),
        ({"measure": [["x"], ["w"]]}, "Measuring x or w as well"),
        ({"measure": [["x", "v"], ["w", "v"]]}, "would remove the problem: x and v w and v"),
        ({"dose": ["A"]}, "A further arm with a dose straight into A"),
        ({"fix": []}, "Fix some of these"),
        ({"complete": False}, "leave the data as they are: sd_x -0.16, loading +1"),
    ],
)
def test_ridges(changes, expected):
    assert expected in said(records.unobservable(ridge=records.ridge(**changes)))


def test_nothing_is_claimed_about_what_was_not_tried():
    ridge = records.ridge(holds_nearby=None, tried_up_to=None, complete=False)
    text = said(records.unobservable(ridge=ridge))
    assert not any(claim in text for claim in ("nearby", "special", "longer", "determine only"))


def test_a_parameter_that_does_nothing():
    ridge = records.ridge(fix=[["sd_x"]])
    text = said(records.unobservable(lost=["sd_x"], combinations=[], ridge=ridge))
    assert "cannot determine sd_x." in text
    assert "remove it from the model" in text


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: records.build(verdict="not observable"), "single out no best estimate"),
        (lambda: records.build(verdict="inconclusive"), "neither a yes nor a no"),
        (records.twinned, "a bound or a constraint: loading > 0"),
        (lambda: records.twinned(twin_remedies=[]), "bounds that leave only one"),
        (records.unobservable, "hidden state x cannot be recovered"),
        (lambda: records.build(notes=["The support moves"]), "The support moves."),
        (lambda: with_phi(weak=True), "say little about phi"),
        (lambda: with_phi(crlb_sd=0.24), "adds almost nothing on phi"),
        (lambda: with_fits(phi={"rmse": 0.3}), "RMSE of phi does not fall much from T = 12"),
        (lambda: with_fits(phi={"coverage": 0.8}), "too rarely for phi (80%)"),
        (lambda: with_fits(found=1500), "no likelihood estimate for 25%"),
        (lambda: with_fits(phi={"on_bound": 600}, on_bound=600), "30% end on a bound of phi"),
        (lambda: with_fits("joint", {"bias": 0.1}), "joint estimator is off on average for phi"),
    ],
)
def test_each_finding_gets_its_advice(make, expected):
    text = said(make())
    assert expected in text
    assert "Nothing needs repair" not in text
    assert CAVEAT in text


def test_no_reassurance_when_no_fit_was_found():
    report = records.build(estimators=["likelihood"])
    failed = report[50].estimators["likelihood"].model_copy(update={"found": 0, "on_bound": 0})
    text = said(records.changed(report, estimators={"likelihood": failed}))
    assert "no likelihood estimate for any" in text
    assert "Nothing needs repair" not in text
