"""The dense filter and the information recursion, against one joint normal law of all the data."""

import dense
import numpy as np
import pytest
from known import ANSWERS, build, known, positive, random_data, stable
from scipy import stats

from estimable.likelihood.data import Data
from estimable.likelihood.information.linear_gaussian import of_linear_gaussian
from estimable.likelihood.kalman.dense import Dense
from estimable.likelihood.kalman.form import linear_form
from estimable.likelihood.kalman.scalar import Scalar
from estimable.likelihood.kernel import Lanes
from estimable.likelihood.methods import Methods
from estimable.model.simulate import true_values
from estimable.symbolic.expression import symbol
from estimable.symbolic.tangents import Dual

STEPS = 75  # several blocks, the last of them short
U = np.random.default_rng(1).normal(size=(3, STEPS))

MODELS = {
    "constant velocity": known("constant_velocity"),
    "factor": known("factor_sign"),
    "stationary ARMA": build(
        "y[t] = m + a * (y[t-1] - m) + c * (y[t-2] - m) + s * (eps[t] + b * eps[t-1])",
        parameters={"m": 3.0, "a": 0.6, "c": -0.2, "b": 0.4, "s": positive(0.5)},
        initial={"y": "stationary"},
    ),
    "gaps in a lagged observation": build(
        "y[t] = m + a * y[t-1] + s * eps[t]",
        parameters={"m": 1.0, "a": stable(0.7), "s": positive(0.5)},
        initial={"y": "stationary"},
        times={"y": [1, 2, 5, 9, 10, *range(30, 70)]},
    ),
    "shared noise and gaps": build(
        "x[t] = a * x[t-1] + e1[t]; y[t] = x[t] + e2[t] + c * e1[t]; w[t] = x[t-1] + e2[t] - e3[t]",
        observed="y w",
        noise="e1 e2 e3",
        parameters={"a": stable(0.7), "c": 0.4},
        initial={"x": "2 * e1"},
        times={"y": {"every": 3}},
    ),
    "seasons": build(
        "level[t] = level[t-1] + q * eta[t]; y[t] = level[t] + s[t] + r * eps[t];"
        f"s[t] = -({' + '.join(f's[t-{k}]' for k in range(1, 12))}) + w * omega[t]",
        noise="eps eta omega",
        parameters={"q": positive(0.4), "r": positive(1.0), "w": positive(0.3)},
        initial={"level": "50 + 10 * eta", "s": ["2 * omega"] * 11},
    ),
    "inputs that differ between series": build(
        "x[t] = (a + 0.1 * u[t]) * x[t-1] + b * u[t-1] + eta[t]; y[t] = x[t] + c * t + s * eps[t]",
        noise="eps eta",
        parameters={"a": 0.5, "b": 2.0, "c": 0.1, "s": positive(0.5), "first": 1.0},
        initial={"x": "first", "u": 0},
        inputs={"u": U.tolist()},
        series=3,
    ),
    "series that share a covariance": build(
        "x[t] = a * x[t-1] + b * u[t] + eta[t]; y[t] = x[t] + s * eps[t]",
        noise="eps eta",
        parameters={"a": 0.5, "b": 2.0, "s": positive(0.5)},
        initial={"x": 0},
        inputs={"u": U.tolist()},
        series=3,
    ),
    "explosive": build(
        "x[t] = a * x[t-1] + eta[t]; y[t] = x[t] + s * eps[t]",
        noise="eps eta",
        parameters={"a": 1.08, "s": positive(0.5)},
        initial={"x": 1},
    ),
}


def lanes_of(data, theta):
    """Each row of `theta` on every series of every data set."""
    count = data.count * data.structure.series
    rows = np.repeat(np.arange(len(theta)), count)
    return Lanes(data, theta[rows], np.tile(np.arange(count), len(theta)), False, 1e-10)


def form_of(data):
    methods = Methods.of(data)
    return linear_form(methods.step, methods.density)


def information(model, steps):
    data = random_data(model, steps, count=2)
    roots = of_linear_gaussian(Methods.of(data), data)
    return (roots.mT @ roots).sum(axis=0)


@pytest.mark.parametrize("name", MODELS)
def test_the_dense_filter_gives_the_joint_normal_density(name):
    model = MODELS[name]
    data = random_data(model, STEPS)
    theta = true_values(model.structure) * np.array([[1.0], [0.97]])
    sums = Dense(form_of(data)).terms(lanes_of(data, theta)).sum(axis=0)
    for values, found in zip(theta, sums.reshape(2, data.count, -1).sum(axis=2), strict=True):
        other = model.with_values(dict(zip(model.structure.parameters, values, strict=True)))
        law = stats.multivariate_normal(*dense.moments(other, STEPS))
        np.testing.assert_allclose(found, law.logpdf(dense.observations(data)), rtol=1e-8)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "seasons"])
def test_both_filters_give_the_same_terms_scores_and_states(name):
    data = random_data(MODELS[name], STEPS, count=2)
    theta, form = true_values(data.structure) * np.array([[1.0], [0.97]]), form_of(data)
    filters = Dense(form), Scalar(form)
    one, other = (each.terms(lanes_of(data, Dual.seeded(theta))) for each in filters)
    np.testing.assert_allclose(one.value, other.value, rtol=1e-8, atol=1e-9)
    np.testing.assert_allclose(one.tangent, other.tangent, rtol=1e-7, atol=1e-8)
    one, other = (each.smooth(lanes_of(data, theta)) for each in filters)
    np.testing.assert_allclose(one, other, rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize(
    ("line", "keys"),
    [("n[t] ~ Poisson(m)", {}), ("n[t] ~ Normal(m, 1)", {"censoring": {"n": {"lower": 3}}})],
)
def test_an_unrelated_observation_only_adds_its_own_density(line, keys):
    moving = "y[t] = eps[t] + a * eps[t-1]"
    both = build(f"{moving}; {line}", observed="y n", parameters={"a": 2.5, "m": 3.0}, **keys)
    data = random_data(both, STEPS, count=1)
    y, n = data.table(["y", "n"])[0, 0].T
    own = np.where(n > 3, stats.norm.logpdf(n - 3), np.log(0.5))
    own = own if keys else stats.poisson(3).logpmf(n)
    exact = stats.multivariate_normal(*dense.moments(build(moving, parameters={"a": 2.5}), STEPS))
    for kind in (Dense, Scalar):
        terms = kind(form_of(data)).terms(lanes_of(data, true_values(both.structure)[None]))
        assert terms.sum() == pytest.approx(exact.logpdf(y) + own.sum())


def test_a_variable_that_is_curved_in_the_states_is_taken_along_its_tangent():
    model = build(
        "a[t] = a[t-1] + e1[t]; b[t] = b[t-1] + e2[t]; share[t] = c * a[t] / (a[t] + 2 * b[t]);"
        "y[t] = a[t] + b[t] + eps[t]",
        noise="e1 e2 eps",
        parameters={"c": 3.0},
        initial={"a": 100, "b": 50},
    )
    data = random_data(model, 20, count=1)
    methods = Methods.of(data)
    found = methods.main.smooth(lanes_of(data, np.array([[3.0]])))
    (mean, root), (centre, seen) = dense.loadings(model, 20, "ab"), dense.loadings(model, 20, "y")
    gain = root @ np.linalg.pinv(seen)
    a, b = (mean + gain @ (dense.observations(data)[0] - centre)).reshape(20, 2).T
    slopes = 6 * np.c_[b, -a] / ((a + 2 * b) ** 2)[:, None]
    left = (slopes[..., None] * (root - gain @ seen).reshape(20, 2, -1)).sum(axis=1)
    place = [state.name for state in methods.states].index("share")
    np.testing.assert_allclose(found[place][:, 0], 3 * a / (a + 2 * b))
    np.testing.assert_allclose(found[3 + place][:, 0], (left**2).sum(axis=1))


def test_a_lane_without_a_density_spoils_no_other():
    data = random_data(MODELS["stationary ARMA"], STEPS, count=1)
    theta = np.tile(true_values(data.structure), (4, 1))
    theta[1, 1], theta[2, -1] = 1.5, 0.0  # not stationary; no noise
    sums = Dense(form_of(data)).terms(lanes_of(data, theta)).sum(axis=0)
    assert np.isfinite(sums).tolist() == [True, False, False, True]


@pytest.mark.parametrize("name", [name for name in MODELS if name != "constant velocity"])
def test_the_information_is_that_of_the_joint_normal_law(name):
    model = MODELS[name]
    root = dense.information_root(model, STEPS)
    values, exact = true_values(model.structure), root.T @ root
    sizes = np.sqrt(np.outer(np.diag(exact), np.diag(exact)))
    found = information(model, STEPS) * np.outer(values, values)
    np.testing.assert_allclose(found / sizes, exact / sizes, atol=1e-5)


@pytest.mark.parametrize(
    "name", ["ar1_noise", "ar2", "arma11", "constant_velocity", "gompertz", "local_level"]
)
def test_bounds_match_the_known_answers(name):
    model, answer = known(name), ANSWERS[name]
    sds = np.sqrt(np.diag(np.linalg.inv(information(model, answer["T"]))))
    found = dict(zip(model.structure.parameters, sds, strict=True))
    assert found == pytest.approx({name: answer["crlb_sd"][name] for name in found}, rel=1e-4)


def test_a_settled_recursion_stops_early_and_stays_exact():
    a, s, steps = 0.8, 0.5, 999_999
    model = build(
        "y[t] = a * y[t-1] + s * eps[t]",
        parameters={"a": stable(a), "s": positive(s)},
        initial={"y": "stationary"},
    )
    data = random_data(model, 10, count=1)
    long = Data(data.structure, {symbol("y", 0): np.zeros((steps, 1))}, steps, 1)
    first = a / (1 - a * a)  # the slope in a of the first value's log sd
    exact = [
        [(steps - 1) / (1 - a * a) + 2 * first**2, 2 * first / s],
        [2 * first / s, 2 * steps / s**2],
    ]
    (root,) = of_linear_gaussian(Methods.of(data), long)
    np.testing.assert_allclose(root.T @ root, exact, rtol=1e-8, atol=1e-6)


def test_a_link_leaves_the_information_as_it_is():
    keys = {
        "parameters": {"q": positive(2.0), "a": stable(0.6), "s": positive(0.3)},
        "times": {"y": [1, 2, 4, 8, 9, 10, 15]},
    }
    plain = build("y[t] = log(q) + a * y[t-1] + s * eps[t]", initial={"y": 0}, **keys)
    logs = build("y[t] = q * y[t-1]^a * exp(s * eps[t])", initial={"y": 1}, **keys)
    np.testing.assert_allclose(information(logs, 15), information(plain, 15), atol=1e-9)


@pytest.mark.parametrize("name", ["garch11", "stoch_vol", "ricker_index"])
def test_the_recursion_declines_models_that_are_not_linear(name):
    data = random_data(known(name), 10)
    assert of_linear_gaussian(Methods.of(data), data) is None
