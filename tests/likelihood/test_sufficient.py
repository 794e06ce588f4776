"""Sums through sufficient statistics, against the sum of each step's term."""

import numpy as np
import pytest
from known import build, known, positive, random_data

import estimable
from estimable.likelihood.density import derive
from estimable.likelihood.method import Likelihood
from estimable.likelihood.methods import Methods
from estimable.likelihood.step import inline
from estimable.likelihood.sufficient import Sufficient
from estimable.model.simulate import true_values
from estimable.numerics.eigen import eigen

BOTH = {"a": positive(2), "b": positive(0.5)}
INPUTS = {"u": [1.0, 0.5, 2, 3, 1, 0.2] * 5}


def pair(equations, **keys):
    return build(equations, parameters=BOTH, **keys)


MODELS = {
    "regression": (pair("y[t] = a * u[t] - t / a + b * eps[t]", inputs=INPUTS), True),
    "weighted": (pair("y[t] = a * b + u[t] * eps[t]", inputs=INPUTS), True),
    "break": (pair("y[t] = where(t < 9, a, b * t) + eps[t]"), True),
    "in logs": (pair("y[t] = exp(a + b * eps[t])"), True),
    "panel": (pair("y[t] = a * t + b * eps[t]", series=3), True),
    "two": (pair("y[t] = a + eps[t]; z[t] = b * y[t] + e[t]", observed="y z", noise="eps e"), True),
    "collinear": (known("dummy_trap"), True),
    "offset": (known("cubic_calendar_year"), True),
    "untaken": (pair("y[t] = b + where(t > 99, log(-a), 0) + eps[t]"), True),
    "centred": (pair("y[t] = a + b * (t - k) + eps[t]", constants={"k": 3}), False),
    "curve": (pair("y[t] = exp(-t / a) + b * eps[t]"), False),
    "memory": (pair("y[t] = b * y[t-1] + a * eps[t]", initial={"y": 0}), False),
    "heavy tails": (pair("y[t] ~ StudentT(4, a, b)", noise=""), False),
}


@pytest.mark.parametrize("steps", [1, 24])
@pytest.mark.parametrize("name", MODELS)
def test_the_sum_is_that_of_the_terms(name, steps):
    model, has_statistics = MODELS[name]
    data = random_data(model, steps, count=5)
    density = derive(inline(random_data(model, 24)))
    assert bool(Sufficient.of(sum(density.terms))) == has_statistics
    likelihood = Likelihood(Methods.of(random_data(model, 24)).main, data, compiled=False)
    truth, random = true_values(model.structure), np.random.default_rng(1)
    theta = truth * random.uniform(0.8, 1.2, (12, len(truth)))
    theta[0], which = truth, random.integers(5, size=12)
    each = likelihood.terms(theta, which).sum(axis=(1, 2))
    np.testing.assert_allclose(likelihood(theta, which), each, rtol=1e-8, equal_nan=False)


@pytest.mark.parametrize(
    ("line", "level"), [("a + b * (u[t] - k)", 1), ("a + b * t", 1e7), ("a + (u[t] - k) / b", 1)]
)
def test_a_huge_offset_costs_no_fit(line, level):
    model = build(
        f"y[t] = {line} + s * eps[t]",
        parameters={"a": level, "b": 2, "s": positive(0.1)},
        **(
            {"constants": {"k": 1e11}, "inputs": {"u": 1e11 + np.arange(20)}} if "k" in line else {}
        ),
    )
    report = estimable.check(model, T=20, K=30)
    assert report.verdict == "observable"
    assert report[20].estimators["likelihood"].found == 30


@pytest.mark.parametrize("size", [1, 2, 3])
def test_eigen_agrees_with_numpy(size):
    matrices = np.random.default_rng(0).normal(size=(200, size, size))
    matrices = np.vstack([matrices + matrices.swapaxes(1, 2), [np.eye(size), 0 * np.eye(size)]])
    values, axes = eigen(matrices)
    np.testing.assert_allclose(values, np.linalg.eigvalsh(matrices), atol=1e-14)
    np.testing.assert_allclose((axes * values[:, None]) @ axes.swapaxes(1, 2), matrices, atol=1e-13)
