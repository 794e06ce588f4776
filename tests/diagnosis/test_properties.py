"""Seeded random linear-Gaussian models against their exact information, and invariances."""

import re

import dense
import numpy as np
import pytest
from known import build, lost, positive, quick, stable

import estimable


def random_model(seed):
    """One to three states. Odd seeds plant a redundancy; others may have one by chance."""
    random = np.random.default_rng(seed)
    states, sensors = random.integers(1, 4), random.integers(1, 3)
    parameters, lines = {}, []

    def coefficient(low, high, kind=float, free=0.6):
        value = round(random.uniform(low, high), 3)
        if random.random() > free:
            return str(value)
        parameters[name := f"p{len(parameters)}"] = kind(value)
        return name

    for i in range(states):
        feed = f" + {coefficient(0.3, 0.8, free=0.3)} * x{i - 1}[t-1]" if i else ""
        noise = (
            f" + {coefficient(0.5, 1.5, positive)} * u{i}[t]"
            if i == 0 or random.random() < 0.6
            else ""
        )
        decay = coefficient(-0.8 + 0.55 * i, -0.4 + 0.55 * i, stable)
        lines.append(f"x{i}[t] = {decay} * x{i}[t-1]{feed}{noise}")
    for j in range(sensors):
        mean = coefficient(1, 2, free=1)
        if seed % 2 and j == 0:
            mean += random.choice([" + ", " * ", " / "]) + coefficient(1, 2, free=1)
        loading = coefficient(0.5, 1.5, positive, free=0.3)
        state = (states - 1 - j) % states
        scale = coefficient(0.3, 0.8, positive)
        lines.append(f"y{j}[t] = {mean} + {loading} * x{state}[t] + {scale} * e{j}[t]")
    return build(
        ";".join(lines),
        observed=" ".join(f"y{j}" for j in range(sensors)),
        noise=" ".join([*(f"u{i}" for i in range(states)), *(f"e{j}" for j in range(sensors))]),
        parameters=parameters,
        initial={f"x{i}": 0 for i in range(states)},
    )


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[pytest.mark.slow] * (seed >= 14)) for seed in range(80)]
)
def test_rank_and_bounds_of_a_random_linear_model(seed):
    model, steps = random_model(seed), 14
    root = dense.information_root(model, steps)
    _, values, directions = np.linalg.svd(root, full_matrices=False)
    rank = int((values > 1e-8 * values[0]).sum())
    horizon = quick(model, steps)
    assert horizon.rank == rank
    assert (horizon.verdict == "not observable") == (rank < len(values))
    moving = np.abs(directions[rank:]).max(axis=0, initial=0) > 1e-5
    assert lost(horizon) == set(np.array(list(horizon.parameters))[moving])
    exact = np.linalg.norm(directions[:rank].T / values[:rank], axis=1)
    for each, relative_sd in zip(horizon.parameters.values(), exact, strict=True):
        if each.observable:
            assert each.crlb_sd == pytest.approx(relative_sd * abs(each.truth), rel=0.1)


STATE = "x[t] = phi * x[t-1] + q * eta[t]"
BASES = {
    "observable": (f"{STATE}; y[t] = m + x[t] + r * eps[t]", {"m": 2.0}),
    "not observable": (f"{STATE}; y[t] = m * x[t] + r * eps[t]", {"m": 2.0}),
    "locally observable": (f"{STATE}; y[t] = m^2 + x[t] + r * eps[t]", {"m": 2.0}),
}


def base_keys(verdict):
    equations, extra = BASES[verdict]
    parameters = {"phi": stable(0.7), "q": positive(0.8), "r": positive(0.5), **extra}
    return build(equations, noise="eta eps", parameters=parameters, initial={"x": 0}).to_dict()


def rescaled(name, factor):
    def change(keys):
        keys["equations"] = re.sub(rf"\b{name}\b", f"({name} / {factor})", keys["equations"])
        keys["parameters"][name] = {
            key: value * factor for key, value in keys["parameters"][name].items()
        }

    return change


def data_rescaled(factor):
    def change(keys):
        keys["equations"] = re.sub(r"y\[t\] = (.*)", rf"y[t] = {factor} * (\1)", keys["equations"])

    return change


def reordered(keys):
    keys["parameters"] = dict(reversed(keys["parameters"].items()))
    keys["equations"] = "\n".join(reversed(keys["equations"].split("\n")))
    keys["noise"].reverse()


def renamed(keys):
    keys["equations"] = re.sub(r"\bq\b", "λ", keys["equations"])
    keys["parameters"]["λ"] = keys["parameters"].pop("q")


def with_prior(keys):
    keys["parameters"]["m"]["prior"] = "Normal(2, 0.1)"


CHANGES = [
    *(rescaled(name, factor) for name in ("m", "q", "phi") for factor in (1e9, 1e-9)),
    *(data_rescaled(factor) for factor in (1e9, 1e-9)),
    reordered,
    renamed,
    with_prior,
]


@pytest.mark.parametrize("verdict", BASES)
@pytest.mark.parametrize("change", CHANGES)
def test_the_verdict_does_not_depend_on_how_a_model_is_written(verdict, change):
    keys = base_keys(verdict)
    change(keys)
    horizon = quick(estimable.Model(**keys), 12)
    assert (horizon.verdict, horizon.rank) == (verdict, 3 if verdict == "not observable" else 4)


def test_the_verdict_does_not_depend_on_the_options():
    model = estimable.Model(**base_keys("locally observable"))
    first = estimable.check(model, T=12, quick=True)[12]
    other = estimable.check(model, T=12, K=8, seed=5, design="random", estimators="likelihood")[12]
    for field in ("verdict", "rank", "equivalent", "parameters"):
        assert getattr(first, field) == getattr(other, field)
