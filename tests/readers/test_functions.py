import copy
import math
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import ndtr

import estimable
from estimable import Model, ModelError, Parameter, draw
from estimable.model.simulate import noise_dimension, simulate
from estimable.readers.functions.elementwise import ELEMENTWISE
from estimable.symbolic.expression import symbol

ROOT = Path(__file__).parents[2]
STEPS = 5


def data(model):
    structure = model.structure
    points = np.random.default_rng(0).normal(size=(3, noise_dimension(structure, STEPS)))
    paths = simulate(structure, points, STEPS)
    return np.array([paths[symbol(name, 0)] for name in structure.observed])


AB = {"parameters": {"a": 0.6, "b": 0.3}}
TWINS = {
    "static": (
        {"observation": lambda p, eps: p["a"] + jnp.sqrt(p["b"]) * eps},
        {"equations": "z[t] = a + sqrt(b) * e[t]", "noise": ["e"]},
    ),
    "static with a place for states": (
        {"observation": lambda p, x, eps: jnp.exp(p["a"] + p["b"] * eps)},
        {"equations": "z[t] ~ LogNormal(a, b)"},
    ),
    "state space": (
        {
            "observation": lambda p, x, eps: p["a"] * x + p["t"] * eps,
            "transition": lambda p, x, eta: p["a"] * x + eta,
            "initial": lambda p: p["b"],
        },
        {
            "equations": ["x[t] = a * x[t-1] + n[t]", "z[t] = a * x[t] + t * e[t]"],
            "noise": ["n", "e"],
            "initial": {"x": "b"},
        },
    ),
    "vectors": (
        {
            "observation": lambda p, x, eps: x + p["b"] * eps,
            "transition": lambda p, x, eta: jnp.array([[p["a"], 0.2], [0, 0.5]]) @ x + eta,
            "initial": "stationary",
            "states": ["u", "v"],
        },
        {
            "equations": [
                "u[t] = a * u[t-1] + 0.2 * v[t-1] + n[t]",
                "v[t] = 0.5 * v[t-1] + m[t]",
                "y[t] = u[t] + b * e[t]",
                "z[t] = v[t] + b * f[t]",
            ],
            "noise": ["n", "m", "e", "f"],
            "initial": {"u": "stationary", "v": "stationary"},
            "observed": ["y", "z"],
        },
    ),
    "observed state": (
        {
            "transition": lambda p, x, eta: [p["a"] * x[0] + p["b"] * x[1] + eta, x[0]],
            "initial": [1, 2],
            "observed": "x1",
        },
        {"equations": "z[t] = a*z[t-1] + b*z[t-2] + e[t]", "noise": "e", "initial": {"z": [1, 2]}},
    ),
    "copula": (
        {
            "observation": lambda p, x: draw("GumbelCopula", x, tau=p["b"], survival=True),
            "transition": lambda p, x: draw("ClaytonCopula", x, p["a"]),
            "initial": lambda p, noise: ndtr(noise),
        },
        {
            "equations": [
                "x[t] ~ ClaytonCopula(x[t-1], a)",
                "z[t] ~ GumbelCopula(x[t], b, survival=true)",
            ],
            "noise": "n",
            "initial": {"x": "Phi(n)"},
        },
    ),
    "mixed draws": (
        {"observation": lambda p, eps: [p["a"] + eps, draw("Poisson", jnp.array([3, p["b"]]))]},
        {
            "equations": ["x[t] = a + e[t]", "y[t] ~ Poisson(3)", "z[t] ~ Poisson(b)"],
            "noise": "e",
            "observed": ["x", "y", "z"],
        },
    ),
    "panel with a rate": (
        {
            "observation": lambda p, x, eps: x["A"] + eps,
            "rates": lambda p, x, time: {"A": jnp.where(time < 1.2, 4, 0) - x["k"] * x["A"]},
            "initial": lambda p, noise: {"A": 0, "k": p["a"] * jnp.exp(p["b"] * noise)},
            "series": 2,
            "inputs": {"dt": [0.5, 1, 0, 2, 1]},
        },
        {
            "equations": [
                "d(A)/dt = where(time < 1.2, 4, 0) - k * A",
                "k[t] = k[t-1]",
                "z[t] = A[t] + e[t]",
            ],
            "noise": ["e", "n"],
            "initial": {"A": 0, "k": "a * exp(b * n)"},
            "series": 2,
            "inputs": {"dt": [0.5, 1, 0, 2, 1]},
        },
    ),
}


@pytest.mark.parametrize("name", TWINS)
def test_simulates_like_the_same_equations(name):
    functions, equations = TWINS[name]
    expected = data(Model(**{"observed": "z", **equations}, **AB))
    np.testing.assert_allclose(data(Model.from_functions(**functions, **AB)), expected, rtol=1e-12)


def test_simulates_like_the_epidemic_file():
    def rates(p, x):
        susceptible, infected = x
        infections = p["beta"] * susceptible * infected / p["N"]
        return -infections, infections - p["gamma"] * infected

    written = estimable.load(ROOT / "tests/models/sir_reporting.toml")
    model = Model.from_functions(
        lambda p, x, previous: draw("Poisson", p["rho"] * (previous[0] - x[0])),
        rates=rates,
        initial=lambda p: (p["S0"], p["I0"]),
        parameters=written.structure.parameters,
        constants=written.structure.constants,
    )
    np.testing.assert_array_equal(data(model), data(written))


LOADING = np.array([[1.0, 0], [0, 1], [1, 1]])


@pytest.mark.parametrize(
    ("transition", "noise", "expected"),
    [
        (lambda p, x, eta: x + eta, None, ("eta1", "eta2", "eta3")),
        (lambda p, x, eta: x + eta, {"eta": 1}, ("eta",)),
        (lambda p, x, eta: x + LOADING @ eta, None, ("eta1", "eta2")),
        (lambda p, x, eta: x.at[2].add(eta), None, ("eta",)),
        (lambda p, x, eta: x + eta[:3] * eta[4], None, ("eta1", "eta2", "eta3", "eta5")),
        (lambda p, x: x, None, ()),
    ],
)
def test_the_number_of_disturbances(transition, noise, expected):
    model = Model.from_functions(
        lambda p, x, eps: p["a"] * x.sum() + eps, transition, np.zeros(3), noise=noise, **AB
    )
    assert model.structure.noise == (*expected, "eps")


def test_vector_parameters_and_the_keys_of_the_file():
    model = Model.from_functions(
        lambda p, eps: p["C"] @ p["b"] * p["u"] + p["ratio"] * eps,
        parameters={"b": Parameter([1.0, 2.0], lower=[0, 1], prior="Normal(0, 5)")},
        constants={"C": np.array([[1, 2], [3, 4]])},
        inputs={"u": range(6)},
        derived={"ratio": "b1 / b2"},
        constraints=["b1 < b2"],
        observed=["left", "right"],
        times={"right": {"every": 2}},
        title="Two gauges",
    )
    assert model.structure.parameters["b2"] == Parameter(2, 1, math.inf, "Normal(0, 5)")
    assert (model.title, model.horizons) == ("Two gauges", (6,))
    assert model.to_dict()["derived"] == {"ratio": "b1 / b2"}
    doubled = copy.deepcopy(model).with_values({"b1": 2, "b2": 4})
    assert (data(doubled) - data(model))[:, 1, 0] == pytest.approx([5, 11])


def test_a_parameter_may_be_called_like_a_disturbance():
    model = Model.from_functions(lambda p, eps: p["eps"] * eps, parameters={"eps": 2})
    assert model.structure.noise == ("_eps",)


def measure(p, x, eps):
    return x + eps


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"observation": lambda p, eps: p["A"] + eps}, "(?s)test_functions.py, line .*mean 'a'"),
        ({"observation": lambda p, eps: np.exp(eps)}, "Use jax.numpy"),
        ({"observation": lambda p, eps: math.exp(p["a"]) + eps}, "Use jax.numpy"),
        ({"observation": lambda p, eps: eps if p["a"] > 0 else 0}, "jnp.where"),
        ({"observation": lambda p, eps: None}, "returned a NoneType"),
        ({"observation": lambda p, eps: jnp.i0(eps)}, "(?s)bessel_i0e.*in observation"),
        ({"observation": lambda p: 2 * draw("Poisson", 1)}, "cannot be calculated with"),
        ({"observation": lambda p: draw("Poison", 1)}, "mean 'Poisson'"),
        ({"observation": lambda p: draw("Gamma", 1)}, "shape, rate"),
        ({"observation": lambda p, eps: eps, "observed": ["y", "z"]}, "names y, z"),
        ({"observation": lambda p, eps: eps, "observed": "a"}, "already a parameter"),
        ({"observation": lambda p, eps: eps, "noise": ["eps"]}, "number of disturbances"),
        ({"observation": lambda p, eps: eps, "serie": 3}, "series"),
        ({"observation": "z = a"}, "must be a function"),
        ({"observation": measure, "transition": measure}, "no initial value"),
        ({"observation": measure, "transition": lambda p, x: [x, x], "initial": 0}, "2 values"),
        (
            {"observation": measure, "transition": lambda p, x: {"y": x}, "initial": 0},
            "not a state",
        ),
        ({"transition": measure, "rates": measure, "initial": 0}, "either a rate"),
        ({"transition": measure, "initial": 0}, "observed"),
    ],
)
def test_mistakes(keys, message):
    with pytest.raises(ModelError, match=message):
        Model.from_functions(**keys, **AB)


@pytest.mark.parametrize(
    "keys",
    [
        {"states": "a b"},
        {"states": 3},
        {"states": [1]},
        {"observed": "z[t]"},
        {"parameters": {"a": 1, 3: [1, 2]}},
        {"derived": {"a b": "a"}},
    ],
)
def test_names_must_be_identifiers(keys):
    usual = {"initial": 0, "parameters": {"a": 1}}
    with pytest.raises(ModelError, match="cannot be a name"):
        Model.from_functions(lambda p, x, eps: p["a"] + x + eps, **usual | keys)


def test_a_function_applied_at_an_index_is_read():
    model = Model.from_functions(
        observation=lambda p, eps: jnp.array([p["a"], 0.0]).at[0].apply(jnp.exp)[0] + eps,
        parameters={"a": 2.0},
    )
    sd = estimable.check(model, T=10, quick=True)[10].parameters["a"].crlb_sd
    assert sd == pytest.approx(math.exp(-2) / math.sqrt(10), rel=0.01)


def test_a_function_that_is_misread_is_refused(monkeypatch):
    monkeypatch.setitem(ELEMENTWISE, "tanh", ELEMENTWISE["atan"])
    with pytest.raises(ModelError, match="'observation' gives other values"):
        Model.from_functions(observation=lambda p, eps: jnp.tanh(p["a"]) + eps, **AB)


def test_a_function_with_random_numbers_of_its_own_is_refused():
    generator = np.random.default_rng(0)
    with pytest.raises(ModelError, match="random numbers of its own"):
        Model.from_functions(observation=lambda p, eps: p["a"] + generator.normal() + eps, **AB)
