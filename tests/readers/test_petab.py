"""Small problems whose log likelihoods have closed forms."""

import math
import pickle
import shutil
from pathlib import Path

import libsbml
import numpy as np
import pytest
import yaml
from scipy import stats

import estimable
from estimable import ModelError
from estimable.diagnosis.scenario import Scenario
from estimable.likelihood.data import ONLY
from estimable.likelihood.method import Likelihood
from estimable.model.simulate import true_values
from estimable.readers.petab.formulas import from_text, named
from estimable.symbolic.evaluate import evaluate

EXAMPLE = Path(__file__).parents[2] / "examples/petab"
HEADERS = {
    "parameter": "parameterId lowerBound upperBound nominalValue estimate priorDistribution "
    "priorParameters",
    "observable": "observableId observableFormula noiseFormula noiseDistribution "
    "observablePlaceholders",
    "measurement": "observableId experimentId time measurement observableParameters",
    "condition": "conditionId targetId targetValue",
    "experiment": "experimentId time conditionId",
}


def formula(element, text):
    element.setMath(libsbml.parseL3Formula(text))
    return element


def decay():
    """x is made at the rate `feed` and lost at the rate k, in a compartment of size 2."""
    document = libsbml.SBMLDocument(3, 2)
    model = document.createModel()
    compartment = model.createCompartment()
    compartment.setId("V"), compartment.setSize(2), compartment.setConstant(False)
    species = model.createSpecies()
    species.setId("x"), species.setCompartment("V"), species.setInitialAmount(6)
    for name, value in {"k": 9, "feed": 0}.items():
        parameter = model.createParameter()
        parameter.setId(name), parameter.setValue(value)
    reaction = model.createReaction()
    reaction.setId("loss"), reaction.createReactant().setSpecies("x")
    formula(reaction.createKineticLaw(), "V * (k * x - feed)")
    return document


def with_event(trigger, **values):
    document = decay()
    event = document.getModel().createEvent()
    event.setUseValuesFromTriggerTime(True)
    formula(event.createTrigger(), trigger).setInitialValue(True)
    for name, value in values.items():
        formula(event.createEventAssignment(), value).setVariable(name)
    return document


def write(folder, tables, document, keys):
    """Rows are texts whose cells have | between them."""
    libsbml.writeSBMLToFile(document or decay(), str(folder / "model.xml"))
    for kind, (header, *rows) in tables.items():
        lines = [header.split(), *(row.split("|") for row in rows)]
        (folder / f"{kind}.tsv").write_text("".join("\t".join(line) + "\n" for line in lines))
    (folder / "problem.yaml").write_text(yaml.safe_dump(keys))
    return estimable.load(folder / "problem.yaml")


def load(folder, document=None, **rows):
    usual = {"parameter": ["k|0|10|0.5|true"], "observable": ["y|x|1"], "measurement": ["y||1|0"]}
    tables = {kind: [HEADERS[kind], *own] for kind, own in (usual | rows).items()}
    keys = {f"{kind}_files": [f"{kind}.tsv"] for kind in tables}
    keys["model_files"] = {"m": {"location": "model.xml", "language": "sbml"}}
    return write(folder, tables, document, keys | {"format_version": "2.0.0"})


def log_likelihood(model):
    return estimable.fit(model, evaluate=True).result.log_likelihood


def assert_means(folder, means, document=None, experiment=("e|0|",), **rows):
    """Measure these values at these times so precisely that any other mean would show."""
    measured = [f"y|e|{time}|{mean!r}" for time, mean in means.items()]
    rows |= {"observable": ["y|x|1e-5"], "measurement": measured, "experiment": experiment}
    model = load(folder, document, **rows)
    top = len(means) * stats.norm.logpdf(0, scale=1e-5)
    assert log_likelihood(model) == pytest.approx(top, abs=1e-4)
    return model


def test_periods_change_constants_and_states(tmp_path):
    conditions = ["feeding|feed|2 * k", "boost|x|x + feed", "boost|feed|0"]
    periods = ["e|-inf|feeding", "e|-3|boost"]
    means = {-3: 3.0, 1: 3 * math.exp(-2)}
    assert_means(tmp_path, means, condition=conditions, experiment=periods)


def test_a_constant_may_take_a_value_from_a_state(tmp_path):
    level = 3 * math.exp(-1)
    means = {2: level, "inf": 2 * level}
    assert_means(tmp_path, means, condition=["c|feed|x"], experiment=["e|0|", "e|2|c"])


@pytest.mark.parametrize(
    ("trigger", "values", "means"),
    [
        ("time >= 2", {"x": "x + 1"}, {2: 3 / math.e + 1, 4: (3 / math.e + 1) / math.e}),
        ("time > 1 && time < 1.001", {"V": "2 * V"}, {2: 1.5 / math.e}),
        ("x < 1.5", {"x": "3"}, {4: 12 * math.exp(-2)}),  # at log 4 and at log 16
        ("x < 1.5", {"feed": "2"}, {"inf": 4.0}),
    ],
)
def test_events(tmp_path, trigger, values, means):
    assert_means(tmp_path, means, with_event(trigger, **values))


@pytest.mark.parametrize("trigger", ["x < feed + k", "time > 4 * k"])
def test_scores_follow_events_and_steady_states(tmp_path, trigger):
    rows = {"measurement": ["y||5|1", "y||inf|1"], "observable": ["y|x|0.1"]}
    parameters = ["k|0|10|0.5|true", "u|0|10|0.2|true"]
    model = load(tmp_path, with_event(trigger, x="x + u", feed="u"), parameter=parameters, **rows)
    scenario = Scenario(model.structure, model.structure.timeline.steps)
    likelihood = Likelihood(scenario.methods.main, scenario.data(1), compiled=False)
    truth, steps = true_values(model.structure), 1e-4 * np.eye(2)
    ends = likelihood(np.vstack([truth + steps, truth - steps]), ONLY.repeat(4)).reshape(2, 2)
    exact = likelihood.gradient(truth[None], ONLY)[1][0]
    assert exact == pytest.approx((ends[0] - ends[1]) / 2e-4, rel=1e-4)


def test_a_compartment_that_grows_dilutes(tmp_path):
    document = decay()
    formula(document.getModel().createRateRule(), "0.25 * V").setVariable("V")
    assert_means(tmp_path, {2: 3 * math.exp(-1.5)}, document)


def test_functions_rules_and_initial_assignments(tmp_path):
    document = decay()
    model = document.getModel()
    formula(model.createFunctionDefinition(), "lambda(a, k, a * log(2, k))").setId("f")
    formula(model.createInitialAssignment(), "f(k, 16) + feed").setSymbol("x")
    formula(model.createAssignmentRule(), "piecewise(1, time >= 1, 0)").setVariable("feed")
    assert_means(tmp_path, {0: 2.0, 3: 2 + 2 * (math.exp(-0.5) - 1) / math.e}, document)


def test_format_1_with_conditions_overrides_and_transformations(tmp_path):
    tables = {
        "parameter": [
            "parameterId parameterScale lowerBound upperBound nominalValue estimate "
            "objectivePriorType objectivePriorParameters",
            "k|log10|0.5|10|0.5|1|parameterScaleNormal|0;1",
            "gain|lin|0|10|3|1",
        ],
        "condition": ["conditionId feed x", "rest|1|", "washed||", "spiked|gain|5"],
        "observable": [
            "observableId observableFormula noiseFormula observableTransformation "
            "noiseDistribution",
            "y|observableParameter1_y * x|noiseParameter1_y|log10|normal",
            "z|x|0.1 * z|log|laplace",
        ],
        "measurement": [
            "observableId preequilibrationConditionId simulationConditionId time measurement "
            "observableParameters noiseParameters",
            "y|rest|washed|2|2|gain|0.2",
            "y|rest|washed|2|1|2|0.3",
            "z|rest|spiked|2|5",
        ],
    }
    files = {f"{kind}_files": [f"{kind}.tsv"] for kind in tables if kind != "parameter"}
    keys = {"parameter_file": "parameter.tsv", "problems": [files | {"sbml_files": ["model.xml"]}]}
    model = write(tmp_path, tables, None, keys | {"format_version": 1})
    washed, spiked = 2 / math.e, 6 - 1 / math.e
    sds = np.array([0.2, 0.3]) * math.log(10)
    exact = stats.lognorm.logpdf([2, 1], sds, scale=[3 * washed, 2 * washed]).sum()
    exact += stats.loglaplace.logpdf(5, 10 / spiked, scale=spiked)
    assert log_likelihood(pickle.loads(pickle.dumps(model))) == pytest.approx(exact, abs=1e-8)
    assert model.system.parameters["k"].prior == f"LogNormal(0.0, {math.log(10)})"


@pytest.mark.parametrize(
    ("prior", "oracle"),
    [
        ("gamma|3;2", stats.gamma(3, scale=2)),
        ("exponential|2", stats.expon(scale=2)),
        ("chisquare|3", stats.chi2(3)),
        ("rayleigh|2", stats.rayleigh(scale=2)),
        ("log-uniform|0.1;4", stats.loguniform(0.1, 4)),
        ("log-laplace|0;2", stats.loglaplace(0.5)),
    ],
)
def test_priors(tmp_path, prior, oracle):
    system = load(tmp_path, parameter=[f"k|0|10|0.5|true|{prior}"]).system
    found = evaluate([system.log_prior], dict.fromkeys(system.log_prior.symbols, 0.5))[0]
    assert found == pytest.approx(oracle.logpdf(0.5))


@pytest.mark.parametrize(
    "text",
    [
        "-a^2^a",
        "log(8, a) + log10(a)",
        "arcsec(a) * coth(a)",
        "piecewise(3, !(a > 1) || a == 2, 4)",
    ],
)
def test_formulas_mean_what_they_do_in_the_petab_library(text):
    from petab.v1.math import sympify_petab

    theirs = sympify_petab(text)
    expected = float(theirs.subs(dict.fromkeys(theirs.free_symbols, 2)))
    assert evaluate([from_text(text)], {named("a"): 2.0})[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ({"observable": ["y|__import__(x)|1"]}, "line 2: The function '__import__'"),
        ({"observable": ["y|x * kk|1"]}, "Unknown name 'kk'"),
        ({"observable": ["y|x|1|student"]}, "noiseDistribution 'student'"),
        ({"observable": ["y|s * x|1||s"]}, "takes 1 observableParameters"),
        ({"measurement": ["z||1|0"]}, "'z' is not in the observable table"),
        ({"measurement": ["y||1,5|0"]}, "'1,5' is not a number"),
        (
            {"condition": ["c|k|1"], "experiment": ["e|0|c"], "measurement": ["y|e|1|0"]},
            "estimated",
        ),
        ({"condition": ["c|fed|1"], "experiment": ["e|0|c"], "measurement": ["y|e|1|0"]}, "'feed'"),
    ],
)
def test_mistakes_are_named(tmp_path, rows, words):
    with pytest.raises(ModelError, match=words):
        load(tmp_path, **rows)


def test_what_is_not_supported_is_refused_by_name(tmp_path):
    algebraic, delayed, lagging = decay(), with_event("time > 1", x="0"), decay()
    formula(algebraic.getModel().createAlgebraicRule(), "feed - 1")
    formula(delayed.getModel().getEvent(0).createDelay(), "2")
    formula(lagging.getModel().createAssignmentRule(), "delay(x, 1)").setVariable("feed")
    for document, words in [(algebraic, "Algebraic"), (delayed, "a delay"), (lagging, "'delay'")]:
        with pytest.raises(ModelError, match=f"{words}.* not supported"):
            load(tmp_path, document)


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setattr("estimable.readers.file.find_spec", lambda _: None)
    with pytest.raises(ModelError, match=r"pip install 'estimable\[petab\]'"):
        estimable.load(EXAMPLE / "problem.yaml")


def test_tables_as_a_spreadsheet_saves_them(tmp_path):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    for table in tmp_path.glob("*.tsv"):
        table.write_bytes((table.read_text() + "\t\t\n").replace("\n", "\t\r\n").encode("utf-16"))
    clean, saved = (estimable.load(folder / "problem.yaml") for folder in (EXAMPLE, tmp_path))
    assert log_likelihood(saved) == log_likelihood(clean)


def test_the_example_has_a_ridge_and_its_report_opens_again(tmp_path):
    report = estimable.check(estimable.load(EXAMPLE / "problem.yaml"), quick=True)
    found = report.result.horizons[-1].parameters
    assert {name for name, each in found.items() if not each.observable} == {"scale", "total"}
    report.save(tmp_path)
    assert estimable.Report.load(tmp_path).to_dict() == report.to_dict()


def test_a_slow_model_on_a_bound_is_judged_by_its_slopes(tmp_path, monkeypatch):
    monkeypatch.setattr("estimable.diagnosis.scenario.DEAR", 0)
    rows = {"observable": ["y|a * b * x|0.1"], "condition": ["c|feed|1"]}
    rows |= {"experiment": ["e|0|c"], "measurement": [f"y|e|{t}|1" for t in (0, 1, 2, "inf")]}

    def horizon(*parameters):
        model = load(tmp_path, parameter=["k|0.5|1e5|0.5|true", *parameters], **rows)
        return estimable.check(model, quick=True).result.horizons[-1]

    ridge = horizon("a|1e-5|2|2|true", "b|1e-5|1e5|3|true")
    assert [each.observable for each in ridge.parameters.values()] == [True, False, False]
    faint = horizon("a|1e-5|1e5|1e-5|true", "b|||3|false")
    assert (faint.verdict, faint.twin_starts) == ("locally observable", 0)
    assert faint.parameters["a"].weak


def test_the_terminal_shows_the_worst_of_many_parameters(tmp_path):
    parameters = ["k|||0.5|false", *(f"p{i}|1e-3|1e3|{60 - i}|true" for i in range(55))]
    rows = {"observable": ["y|s * x|1||s"], "measurement": [f"y||0|1|p{i}" for i in range(55)]}
    text = str(estimable.check(load(tmp_path, parameter=parameters, **rows), quick=True))
    assert text.index("p54 ") < text.index("p53 ")
    assert "p0 " not in text
