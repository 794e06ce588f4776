"""Times, doses and arms, against closed forms and dense Gaussians."""

import json
import pickle

import numpy as np
import pytest
from known import build, log_likelihoods, positive, quick, random_data, stable
from scipy import stats

import estimable
from estimable import EstimableError, Model
from estimable.model.simulate import noise_dimension, simulate
from estimable.symbolic.expression import symbol

ONE = "d(A)/dt = -k * A; y[t] = A[t] + eps[t]"


def compartment(*experiments, equations=ONE, **keys):
    keys = {"parameters": {"k": 0.3, "lag": 0.7, "D": 1.5, "F": 0.6}, "initial": {"A": 0}} | keys
    return build(equations, experiment=list(experiments), **keys)


def means(model, experiment=0):
    """Without noise, in the order of the experiment's measurements."""
    structure = model.structure
    steps, first = structure.timeline.steps, sum(e.series for e in model.experiments[:experiment])
    paths = simulate(structure, np.zeros((1, noise_dimension(structure, steps))), steps)
    return paths[symbol("y", 0)][structure.timeline.positions(experiment), first]


def superposed(times, doses, k=0.3):
    """Each dose is (amount, when it arrives, over how long)."""
    total = np.zeros(len(times))
    for amount, start, duration in doses:
        age = np.array(times) - start
        inside = np.clip(age, 0, duration)
        share = -np.expm1(-k * inside) / (k * duration) if duration else age > -1e-9
        total += amount * share * np.exp(-k * (age - inside))
    return total


@pytest.mark.parametrize("seed", range(12))
def test_any_regimen_is_the_sum_of_its_doses(seed):
    random = np.random.default_rng(seed)
    at = np.sort(random.choice(np.arange(0, 120) / 10, 9)).tolist()
    doses = [
        {
            "into": "A",
            "amount": 10 + i,
            "at": int(random.integers(40)) / 10,
            "every": 2.1,
            "count": 3,
        }
        | ({"duration": 2.6} if random.random() < 0.4 else {})
        for i in range(2)
    ]
    chosen = [pair for pair in [("lag", "lag"), ("duration", "D")] if random.random() < 0.6]
    dosing = dict(chosen) | {"fraction": "F"}
    given = [
        (
            0.6 * dose["amount"],
            dose["at"] + 2.1 * n + 0.7 * ("lag" in dosing),
            dose.get("duration", 1.5 * ("duration" in dosing)),
        )
        for dose in doses
        for n in range(3)
    ]
    model = compartment({"at": [1]}, {"at": at, "doses": doses}, dosing={"A": dosing})
    assert means(model, 1) == pytest.approx(superposed(at, given), rel=1e-8)
    assert model.horizons == (len(set(at)),)


def test_a_measurement_follows_a_dose_at_its_time_unless_it_is_a_trough():
    arm = {"at": [0.3, 0.7], "doses": [{"into": "A", "amount": 1, "every": 0.1, "count": 9}]}
    peaks = superposed([0.3, 0.7], [(1, n / 10, 0) for n in range(9)])
    assert means(compartment(arm)) == pytest.approx(peaks)
    assert means(compartment(arm | {"troughs": True})) == pytest.approx(peaks - 1)


def test_a_lag_that_outruns_the_doses_has_no_likelihood_rather_than_a_wrong_one():
    arm = {"at": [30], "doses": [{"into": "A", "amount": 1, "every": 4, "count": 7}]}
    data = random_data(compartment(arm, dosing={"A": {"lag": "lag"}}), 7)
    assert np.isfinite(log_likelihoods(data, theta=[0.3, 3.9, 1, 1])).all()
    assert np.isnan(log_likelihoods(data, theta=[0.3, 9, 1, 1])).all()


def test_an_arm_has_its_own_constants_in_doses_starts_and_rates():
    doses = [{"into": "A", "amount": "2 * w", "at": "w / 10"}]
    model = compartment(
        {"at": [1, 4], "doses": doses, "series": 2},
        {"at": [3], "doses": doses, "constants": {"w": 20}},
        equations="own = k * w / 10; d(A)/dt = -own * A; y[t] = A[t] + time + eps[t]",
        constants={"w": 10},
        initial={"A": "F * w"},
    )
    assert means(model) == pytest.approx(
        superposed([1, 4], [(6, 0, 0), (20, 1, 0)]) + np.array([1, 4])
    )
    assert means(model, 1) == pytest.approx(superposed([3], [(12, 0, 0), (40, 2, 0)], 0.6) + 3)
    data = random_data(model, model.structure.steps(2), count=1)
    errors = data.table(["y"])[0, ..., 0][data.structure.masks["y"]]
    errors -= np.concatenate([means(model), means(model), means(model, 1)])
    assert log_likelihoods(data)[0] == pytest.approx(stats.norm.logpdf(errors).sum())


def test_the_information_of_arms_and_of_repeats_adds_up():
    keys = {"parameters": {"a": 1, "b": 2}, "constants": {"s": 1}}
    arms = [{"at": [0, 2, 2], "series": 3}, {"at": [5], "constants": {"s": 2}}]
    horizon = quick(build("y[t] ~ Normal(a + b * time, s)", experiment=arms, **keys), 2)
    rows = np.array([[1, 0], [1, 2], [1, 2]] * 3 + [[0.5, 2.5]])
    sds = [horizon.parameters[name].crlb_sd for name in "ab"]
    assert sds == pytest.approx(np.sqrt(np.diag(np.linalg.inv(rows.T @ rows))))


def gaussian(model, covariance, mean=0.0):
    """The model's likelihood of simulated data, and that of a normal vector."""
    data = random_data(model, model.structure.timeline.steps, count=1)
    values = data.table(["y"])[0, 0, model.structure.timeline.positions(0), 0]
    return log_likelihoods(data)[0], stats.multivariate_normal(cov=covariance).logpdf(values - mean)


@pytest.mark.parametrize("second", [0, -0.3])
def test_repeats_share_the_state_of_a_difference_equation(second):
    at = np.array([2, 2, 3, 6, 6, 6])
    model = build(
        f"x[t] = a * x[t-1] + {second} * x[t-2] + eta[t]; y[t] = x[t] + 0.5 * eps[t]",
        noise="eta eps",
        parameters={"a": stable(0.8)},
        initial={"x": [0, 0]},
        experiment={"at": at},
    )
    response = np.linalg.inv(np.eye(6) - 0.8 * np.eye(6, k=-1) - second * np.eye(6, k=-2))[at - 1]
    found, expected = gaussian(model, response @ response.T + 0.25 * np.eye(6))
    assert found == pytest.approx(expected)


def test_repeats_share_a_hidden_draw():
    equations = "x[t] ~ Normal(0, a); y[t] = x[t] + eps[t]"
    model, at = (
        build(equations, parameters={"a": 2}, experiment={"at": [1, 1, 4]}),
        np.c_[[1, 1, 4]],
    )
    found, expected = gaussian(model, 4.0 * (at == at.T) + np.eye(3))
    assert found == pytest.approx(expected)


def test_a_dose_cuts_neither_a_lag_nor_noise_that_is_held():
    model = compartment(
        {"at": [2, 5], "doses": [{"into": "A", "amount": 7, "at": 3}]},
        equations="push[t] = k * eta[t]; d(A)/dt = push; y[t] = A[t] - A[t-1] + eps[t]",
        noise="eta eps",
    )
    found, expected = gaussian(model, np.diag([1 + 0.6**2, 1 + 0.9**2]), [0, 7])
    assert found == pytest.approx(expected)


def test_a_series_value_may_use_a_covariate():
    keys = {"parameters": {"a": 2, "s": positive(3)}, "inputs": {"w": [[1, 1], [4, 4]]}}
    data = random_data(build("b ~ Normal(a * w, s); y[t] = b + eps[t]", **keys), 2, count=1)
    errors = data.table(["y"])[0, ..., 0] - [[2], [8]]
    expected = stats.multivariate_normal(cov=9 + np.eye(2)).logpdf(errors).sum()
    assert log_likelihoods(data)[0] == pytest.approx(expected)


FILE = """observed = ["y"]
equations = '''
b ~ Normal(0, 1)
d(A)/dt = -k * exp(b) * A
y[t] ~ Normal(A[t], 1)
'''
[parameters]
k = 0.3
[constants]
w = 70
[initial]
A = 0
[dosing]
A = { fraction = "k" }
[censoring]
y = { lower = 0.1 }
[[experiment]]
at = [1, 2]
[[experiment]]
name = "second"
at = { y = [0.5, 2, 2] }
troughs = true
constants = { w = 80 }
[[experiment.doses]]
into = "A"
amount = "w / 3"
[[experiment.doses]]
into = "A"
amount = 5
every = 1
count = 2
"""


def test_a_model_with_experiments_survives_json_and_pickle(tmp_path):
    (tmp_path / "m.toml").write_text(FILE)
    model = estimable.load(tmp_path / "m.toml")
    for copy in (
        Model(**json.loads(json.dumps(model.to_dict()))),
        pickle.loads(pickle.dumps(model)),
    ):
        assert copy.to_dict() == model.to_dict()
        assert means(copy, 1).tolist() == means(model, 1).tolist()
    assert [each.series for each in model.with_series(6).experiments] == [3, 3]


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("[parameters]", "T = 4\n[parameters]", 7, "beside [[experiment]]"),
        ("[1, 2]", "[1, -2]", 18, "at least 0"),
        ("at = [1, 2]", "", 17, "is missing"),
        ("{ y = [0.5", "{ A = [0.5", 21, "not observed"),
        ("{ w = 80 }", "{ k = 80 }", 23, "not a constant"),
        ('into = "A"\namount = 5', 'into = "B"\namount = 5', 28, "no state"),
        ("w / 3", "k / 3", 26, "[dosing]"),
        ("count = 2", "cuont = 2", 31, "Did you mean 'count'"),
        ("count = 2", "count = 1e9", 28, "limit"),
        ("count = 2", "", 27, "how often"),
        ("every = 1", "every = -1", 28, "from 0 up"),
        ("A = { fraction", "y = { fraction", 14, "no state"),
        ("y = { lower = 0.1 }", "y = { lower = 2, upper = 1 }", 16, "lower below an upper"),
        ("b ~ Normal(0, 1)", "b ~ Normal(A, 1)", 3, "Write b[t]"),
        ("y[t] ~", "y ~", 5, "Write y[t]"),
    ],
)
def test_a_mistake_names_its_line(tmp_path, old, new, line, words):
    (tmp_path / "m.toml").write_text(FILE.replace(old, new))
    with pytest.raises(EstimableError) as caught:
        estimable.load(tmp_path / "m.toml")
    assert words in str(caught.value)
    assert caught.value.place.line == line


@pytest.mark.parametrize(
    ("equations", "keys", "words"),
    [
        ("d(x)/dt = -a * x + eps; y[t] = x[t]", {}, r"d\(x\) = .*d\(eps\).*push\[t\] = eps\[t\]"),
        ("d(x) = -a * x + d(eps); y[t] = x[t]", {}, "one factor dt"),
        ("d(x) = a * dt + d(eps); y[t] = x[t] + eps[t]", {}, "another noise name"),
        ("x[t] = a * x[t-1]; y[t] = x[t] + eps", {"experiment": {"at": [1.5]}}, "steps of 1"),
        ("b = a * u; x[t] = b; y[t] = x[t] + eps", {"inputs": {"u": [1, 2]}}, "changes within"),
        ("x[t] = pick(t, a, 2); y[t] = x[t] + eps", {"T": 3}, "too short for T = 3"),
    ],
)
def test_what_has_no_meaning_is_refused(equations, keys, words):
    with pytest.raises(EstimableError, match=words):
        estimable.check(build(equations, parameters={"a": 1}, initial={"x": 0}, **keys), quick=True)


def test_a_plan_takes_whole_multiples_of_every_experiment():
    arms = [{"at": [0], "series": 4}, {"at": [1], "series": 2}]
    model = build("y[t] ~ Normal(a + b * time, 1)", parameters={"a": 1, "b": 2}, experiment=arms)
    # One set gives b a variance of 3 / 4, so it takes 3.3 sets.
    result = estimable.plan(model, {"b": np.sqrt(0.75 / 3.3)}, quick=True).result
    assert (result.series, result.T, result.targets["b"].crlb_size) == (24, 1, 24)
    assert result.horizon.parameters["b"].crlb_sd == pytest.approx(np.sqrt(0.75 / 4))


def test_a_model_from_functions_takes_experiments_too():
    doses = [{"into": "A", "amount": 5, "at": 1}]
    model = Model.from_functions(
        lambda p, x, eps: x + p["time"] + eps,
        rates=lambda p, x, time: -p["k"] * x,
        initial=0.0,
        states="A",
        observed="y",
        parameters={"k": 0.3},
        experiment=[{"at": [2, 3], "doses": doses}],
    )
    assert means(model) == pytest.approx(superposed([2, 3], [(5, 1, 0)]) + np.array([2, 3]))
