import copy
import json
import math
import re
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from estimable import Model, ModelError, Parameter, SettingsError, limits, load
from estimable.model.distributions import DISTRIBUTIONS
from estimable.model.experiment import Experiment
from estimable.model.structure import STEP
from estimable.readers.formulas.translate import FUNCTIONS
from estimable.symbolic.evaluate import evaluate
from estimable.symbolic.expression import symbol

ROOT = Path(__file__).parents[2]
MODELS = sorted((ROOT / "tests" / "models").glob("*.toml"))


def model(equations, **keys):
    defaults = {"observed": ["z"], "noise": ["eps", "eta"], "parameters": {"a": 0.5}}
    return Model(equations=equations, **{**defaults, **keys})


def truth(structure):
    values = {name: parameter.value for name, parameter in structure.parameters.items()}
    return {symbol(name): value for name, value in {**values, **structure.constants}.items()}


def path_of(model, T, name="z", start=None, **noise):
    """Runs the equations step by step. Noise that is not given is zero."""
    structure = model.structure
    values = truth(structure) | (start or dict.fromkeys(structure.initial_noise, 0.0))
    values |= zip(structure.initial, evaluate(structure.initial.values(), values), strict=True)
    path = []
    for t in range(T):
        values[STEP] = t + 1.0
        values |= {symbol(n, 0): noise.get(n, [0.0] * T)[t] for n in structure.noise}
        values |= {symbol(n, 0): series[t] for n, series in structure.inputs.items()}
        for equation in structure.equations:
            (values[symbol(equation.name, 0)],) = evaluate([equation.value], values)
        path.append(values[symbol(name, 0)])
        values |= {s: values[symbol(s.value[0], s.value[1] - 1)] for s in structure.initial}
    return np.array(path)


def covariance(model, T):
    """Of a linear model's observations, from their response to each disturbance."""
    structure = model.structure
    zero = dict.fromkeys(structure.initial_noise, 0.0)
    paths = [path_of(model, T, start=zero | {draw: 1.0}) for draw in zero]
    paths += [path_of(model, T, **{name: unit}) for name in structure.noise for unit in np.eye(T)]
    responses = np.array(paths) - path_of(model, T)
    return responses.T @ responses


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_examples_load_run_and_survive_json(path):
    loaded = load(path)
    rebuilt = Model(**json.loads(json.dumps(loaded.to_dict(), allow_nan=False)))
    assert rebuilt.structure.initial == loaded.structure.initial
    assert rebuilt.structure.parameters == loaded.structure.parameters
    assert rebuilt.horizons == loaded.horizons
    for name in loaded.structure.observed:
        assert np.isfinite(path_of(loaded, 2, name)).all()
        assert list(path_of(rebuilt, 2, name)) == list(path_of(loaded, 2, name))


def test_the_reference_page_names_all_there_is():
    page = (ROOT / "docs" / "model-file.md").read_text(encoding="utf-8")
    assert {*FUNCTIONS, *DISTRIBUTIONS} <= set(re.findall(r"\w+", page))
    assert all(f"{size:,}" in page for name, size in vars(limits).items() if name[:4] == "MAX_")


def test_ordinary_typing(tmp_path):
    text = (
        '\ufeffobserved = "ψ"\r\nnoise\u00a0= ["ε"]\r\ntitle = "1990–95"\r\n'
        'equations = """\r\n  ψ [t] = − μ × ψ[t − 1] + lambda * ε[t]  \r\n"""\r\n'
        "[parameters]\r\nμ = { value = −0.5, lower = −1 }\r\nlambda = 1e−3\r\n[initial]\r\nψ = 8"
    )
    (tmp_path / "m.toml").write_bytes(text.encode())
    loaded = load(tmp_path / "m.toml")
    assert loaded.title == "1990–95"
    assert path_of(loaded, 2, "ψ", ε=[0, 1]) == pytest.approx([4, 2.001])


def test_lines_may_come_in_any_order_and_lists_run_back_in_time():
    built = model("z[t] = x[t] + t\nx[t] = x[t-1] + 10 * x[t-2]", initial={"x": [1, "4 * a"]})
    assert path_of(built, 2) == pytest.approx([21 + 1, 31 + 2])


def test_lagged_noise_has_earlier_draws():
    built = model("z[t] = eps[t] + a * eps[t-2]")
    assert built.structure.noise == ("eps",)
    assert covariance(built, 3)[0] == pytest.approx([1.25, 0, 0.5])
    at_rest = model("z[t] = eps[t] + a * eps[t-1]", initial={"eps": 0})
    assert np.diag(covariance(at_rest, 2)) == pytest.approx([1, 1.25])


def test_one_noise_name_is_one_draw_for_each_starting_step():
    same = model(
        "x[t] = x[t-1]\ny[t] = y[t-1]\nz[t] = x[t] + y[t]", initial={"x": "eta", "y": "eta"}
    )
    apart = model("z[t] = z[t-1] + z[t-2]", initial={"z": ["eta", "eta"]})
    assert (covariance(same, 1), covariance(apart, 1)) == (4, 2)


def test_a_stationary_arma_has_the_textbook_variance():
    built = model("z[t] = a * z[t-1] + eps[t] + 0.3 * eps[t-1]", initial={"z": "stationary"})
    assert np.diag(covariance(built, 3)) == pytest.approx((1 + 0.3 + 0.09) / 0.75)


def test_lagged_inputs_start_from_their_initial_value():
    built = model("z[t] = u[t] + a * u[t-1]", inputs={"u": np.array([2, 4])}, initial={"u": 10})
    assert path_of(built, 2) == pytest.approx([7, 5])


def test_draws_take_named_arguments_and_options():
    named, plain = model("z[t] ~ Gamma(rate=2, shape=a)"), model("z[t] ~ Gamma(a, 2)")
    assert named.structure.equations == plain.structure.equations
    (noise,) = named.structure.noise
    assert path_of(named, 1, **{noise: [1.0]}) == pytest.approx(
        stats.gamma.ppf(stats.norm.cdf(1), 0.5, scale=0.5)
    )
    upright = path_of(model("z[t] ~ ClaytonCopula(0.8, a)"), 1)
    assert path_of(model("z[t] ~ ClaytonCopula(0.2, a, survival=true)"), 1) == pytest.approx(
        1 - upright
    )


def test_priors_add_up_and_may_use_other_names():
    parameters = {
        "a": Parameter(0.5, prior="Normal(b, s)"),
        "b": {"value": 2, "prior": "Gamma(3, 2)"},
    }
    structure = model("z[t] = a + eps[t]", parameters=parameters, constants={"s": 4}).structure
    expected = stats.norm.logpdf(0.5, 2, 4) + stats.gamma.logpdf(2, 3, scale=0.5)
    assert evaluate([structure.log_prior], truth(structure))[0] == pytest.approx(expected)


def test_derived_quantities_serve_in_later_ones_and_in_equations():
    assert path_of(model("z[t] = c", derived={"b": "4 * a", "c": "b + 1"}), 1) == 3


@pytest.mark.parametrize(
    ("keys", "times"),
    [
        ({}, [1, 2, 3]),
        ({"constants": {"dt": 0.25}}, [0.25, 0.5, 0.75]),
        ({"inputs": {"dt": [0.5, 2, 0.1]}}, [0.5, 2.5, 2.6]),
    ],
)
def test_time_runs_continuously(keys, times):
    built = model("d(x)/dt = cos(time)\nz[t] = x[t] + eps[t]", initial={"x": 0}, **keys)
    assert path_of(built, 3) == pytest.approx(np.sin(times), rel=1e-7)


def test_new_inputs_reset_the_clock():
    built = model("d(z)/dt = time", initial={"z": 0}, inputs={"dt": [1, 1]})
    assert path_of(built.with_inputs({"dt": [2, 1, 1]}), 3) == pytest.approx([2, 4.5, 8])
    with pytest.raises(ModelError, match="negative"):
        built.with_inputs({"dt": [1, -1]})


def test_helpers_of_the_states_vary_within_a_step_and_all_else_is_held():
    equations = "d(A)/dt = -k * C\nC[t] = A[t] / 2\nk[t] = a * u[t]\nz[t] = C[t] + eps[t]"
    built = model(equations, initial={"A": 2}, inputs={"u": [1, 3]})
    assert path_of(built, 2) == pytest.approx(np.exp([-0.25, -1.0]))


@pytest.mark.parametrize(
    ("keys", "horizons"),
    [
        ({}, (4, 12, 20, 50)),
        ({"times": {"z": {"every": 5}}}, (4, 12, 20, 50)),
        ({"times": {"z": [9, 2]}}, (9,)),
        ({"times": {"z": [9]}, "inputs": {"u": range(7), "v": np.ones(8)}}, (7,)),
        ({"T": np.int64(3), "inputs": {"u": range(7)}}, (3,)),
        ({"T": (8, 2)}, (2, 8)),
    ],
)
def test_default_horizons(keys, horizons):
    assert model("z[t] = a + eps[t]", **keys).horizons == horizons


def test_new_values_are_checked_and_change_no_expression():
    parameters = {"a": Parameter(0.5, upper=1)}
    built = model(
        "z[t] = a * c", parameters=parameters, constants={"c": 2}, constraints=["0 < a < c"]
    )
    changed = built.with_values({"a": 0.25, "c": np.float64(8)})
    assert (path_of(built, 1), path_of(changed, 1), path_of(Model(**changed.to_dict()), 1)) == (
        1,
        2,
        2,
    )
    assert changed.structure.equations == built.structure.equations
    for values, words in [
        ({"a": 1}, "bounds"),
        ({"a": -1}, "constraint"),
        ({"c": 0.1}, "constraint"),
    ]:
        with pytest.raises(ModelError, match=words):
            built.with_values(values)
    for values, words in [({"cc": 1}, "Did you mean 'c'"), ({"c": math.nan}, "finite")]:
        with pytest.raises(SettingsError, match=words):
            built.with_values(values)


def test_series_and_inputs_stay_in_step():
    built = model("z[t] = a * u[t] + eps[t]", inputs={"u": [1, 2]})
    assert built.with_series(200).to_dict()["series"] == 200
    panel = built.with_inputs({"u": np.arange(12).reshape(3, 4)})
    assert (panel.structure.series, panel.horizons) == (3, (4,))
    assert panel.with_series(2).structure.inputs["u"].shape == (2, 4)
    with pytest.raises(ModelError, match="3 series, not 4"):
        panel.with_series(4)


def test_an_input_file_is_found_beside_the_model(tmp_path):
    (tmp_path / "u.csv").write_text("Day;Dose\n1;0,5\n2;1,25\n3;\n")
    (tmp_path / "m.toml").write_text(
        'observed = ["z"]\nequations = "z[t] ~ Normal(a * u[t], 1)"\nparameters.a = 1\n'
        'inputs.u = { file = "u.csv", column = "dose" }'
    )
    assert load(tmp_path / "m.toml").to_dict()["inputs"] == {"u": [0.5, 1.25]}


def test_a_system_and_an_experiment_make_a_model():
    system, experiments = model("z[t] = a + eps[t]").system, [Experiment(horizons=(7,))]
    built = copy.deepcopy(Model.from_system(system, experiments, "Mean").with_values({"a": 2}))
    assert built.to_dict() == {
        "title": "Mean",
        "observed": ["z"],
        "T": [7],
        "parameters": {"a": {"value": 2}},
    }


def test_a_model_reaches_another_process_with_its_places():
    sent = load(ROOT / "tests" / "models" / "sir_reporting.toml").with_values({"rho": 0.5})
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        back = pool.submit(Model.with_series, sent, 3).result()
    assert back.to_dict() == sent.to_dict() | {"series": 3}
    assert [e.place for e in back.structure.equations] == [
        e.place for e in sent.structure.equations
    ]
