"""Discrete hidden states, against sums over every hidden path and against closed forms."""

import itertools
import math

import numpy as np
import pytest
from known import build, log_likelihoods, positive, random_data
from scipy import stats
from scipy.special import expit, logsumexp

from estimable import ModelError
from estimable.likelihood.data import ONLY, Data
from estimable.likelihood.information.routes import exact_information
from estimable.likelihood.method import Likelihood
from estimable.likelihood.methods import Methods
from estimable.likelihood.prediction.summed import Summed
from estimable.model.simulate import true_values

normal, poisson, binomial = stats.norm.pdf, stats.poisson.pmf, stats.binom.pmf
SWITCH = "s[t] ~ Bernoulli(where(s[t-1] == 1, a, 1 - b))"


def chance(value):
    return {"value": value, "lower": 0, "upper": 1}


def switch(before, after, a, b):
    up = a if before else 1 - b
    return up if after else 1 - up


def first(s, a, b):
    return (1 - b if s else 1 - a) / (2 - a - b)


def observed(model, values):
    """One series of one variable."""
    values = np.asarray(values, float)
    return Data.observed(random_data(model, len(values), 1), values[None, :, None])


def markov_paths(y, a, b, low, high):
    """The joint density of the data and of each path s[0], ..., s[T]."""
    paths = np.array(list(itertools.product([0, 1], repeat=len(y) + 1)))
    weights = [
        first(s[0], a, b) * math.prod(switch(*pair, a, b) for pair in itertools.pairwise(s))
        for s in paths
    ]
    seen = np.nan_to_num(normal(y, np.where(paths[:, 1:], high, low)), nan=1).prod(axis=1)
    return paths[:, 1:], weights * seen


def hamilton(y, a, b, low, high, phi):
    total = 0
    for s in itertools.product([0, 1], repeat=len(y) + 1):
        gaps = np.r_[0, y] - np.where(s, high, low)
        moves = math.prod(switch(*pair, a, b) for pair in itertools.pairwise(s))
        total += first(s[0], a, b) * moves * normal(gaps[1:], phi * gaps[:-1]).prod()
    return total


def second_order(y, a, b):
    total = 0
    for path in itertools.product([0, 1], repeat=len(y)):
        s = np.r_[0, 1, path]
        up = expit(a * s[1:-1] + b * s[:-2] - 0.5)
        total += (binomial(s[2:], 1, up) * poisson(y, 1 + 3 * s[2:])).prod()
    return total


def three_states(y, u, v):
    moves = np.array([[3, u, 0], [v, 2, 1], [1, 0, 1]], float)
    moves /= moves.sum(axis=1, keepdims=True)
    belief = np.linalg.matrix_power(moves, 500)[0]
    for value in y:
        belief = belief @ moves * normal(value, [0, 2, 5])
    return belief.sum()


def open_population(y, lam, gamma, omega, p):
    n = np.arange(120)
    moves = binomial(n, n[:, None], omega) @ poisson(n - n[:, None], gamma)
    belief = poisson(n, lam) * binomial(y[0], n, p)
    for value in y[1:]:
        belief = belief @ moves * binomial(value, n, p)
    return belief.sum()


def integer_autoregression(y, alpha, lam):
    n = np.arange(60)
    moves = binomial(n, n[:, None], alpha) @ poisson(n - n[:, None], lam)
    belief = 1.0 * (n == 2)
    for value in y:
        belief = belief @ moves * (np.isnan(value) | (n == value))
    return belief.sum()


def removal(y, lam, p):
    return poisson(y, lam * p * (1 - p) ** np.arange(len(y))).prod()


def harvested(y, births, p):
    n = np.arange(60)
    belief = 1.0 * (n == 9)
    for before, value in itertools.pairwise([0, *y]):
        belief = belief @ poisson(n - n[:, None] + before, births) * binomial(value, n, p)
    return belief.sum()


def two_decays(y, w, fast, slow):
    curves = 5 * np.exp(-np.outer([fast, slow], np.arange(1, len(y) + 1)))
    return normal(y, curves, 0.5).prod(axis=1) @ [w, 1 - w]


CHAIN = {"a": chance(0.8), "b": chance(0.6)}
HMM = build(
    f"{SWITCH}; y[t] ~ Normal(where(s[t] == 1, high, low), 1)",
    parameters=CHAIN | {"low": 0.0, "high": 1.5},
    initial={"s": "stationary"},
    times={"y": [1, 2, 4, 5, 6]},
)
OPEN = build(
    "kept[t] ~ Binomial(N[t-1], omega); new[t] ~ Poisson(where(t == 1, lam, gamma));"
    "N[t] = kept[t] + new[t]; y[t] ~ Binomial(N[t], p)",
    parameters={"lam": positive(4), "gamma": positive(0.8), "omega": chance(0.6), "p": chance(0.6)},
    initial={"N": 0},
)
ABUNDANCE = build(
    "N ~ Poisson(lam); y[t] ~ Binomial(N, p)", parameters={"lam": positive(5), "p": chance(0.4)}
)
ORACLES = {
    "gaps": (HMM, lambda *given: markov_paths(*given)[1].sum()),
    "a regime's mean, lagged": (
        build(
            f"{SWITCH}; m[t] = where(s[t] == 1, high, low);"
            "y[t] = m[t] + phi * (y[t-1] - m[t-1]) + eps[t]",
            parameters=CHAIN | {"low": -0.5, "high": 1.5, "phi": 0.4},
            initial={"s": "stationary", "m": "stationary", "y": 0},
        ),
        hamilton,
    ),
    "two lags": (
        build(
            "s[t] ~ Bernoulli(logistic(a * s[t-1] + b * s[t-2] - 0.5));"
            "y[t] ~ Poisson(1 + 3 * s[t])",
            parameters={"a": 1.0, "b": -0.7},
            initial={"s": [1, 0]},
        ),
        second_order,
    ),
    "three states": (
        build(
            "s[t] ~ Categorical(pick(s[t-1], 3, v, 1), pick(s[t-1], u, 2, 0),"
            "pick(s[t-1], 0, 1, 1));"
            "y[t] ~ Normal(pick(s[t], 0, 2, 5), 1)",
            parameters={"u": positive(2), "v": positive(0.5)},
            initial={"s": "stationary"},
        ),
        three_states,
    ),
    "a sum of counts": (OPEN, open_population),
    "a sum that is seen exactly, with gaps": (
        build(
            "kept[t] ~ Binomial(y[t-1], alpha); new[t] ~ Poisson(lam); y[t] = kept[t] + new[t]",
            parameters={"alpha": chance(0.5), "lam": positive(2)},
            initial={"y": 2},
            times={"y": [1, 2, 5, 6]},
        ),
        integer_autoregression,
    ),
    "removal": (
        build(
            "N ~ Poisson(lam); left[t] = left[t-1] - y[t-1]; y[t] ~ Binomial(left[t], p)",
            parameters={"lam": positive(20), "p": chance(0.3)},
            initial={"left": "N", "y": 0},
        ),
        removal,
    ),
    "births and a catch": (
        build(
            "new[t] ~ Poisson(births); N[t] = N[t-1] + new[t] - y[t-1]; y[t] ~ Binomial(N[t], p)",
            parameters={"births": positive(3), "p": chance(0.3)},
            initial={"N": 9, "y": 0},
        ),
        harvested,
    ),
    "an ODE for each class": (
        build(
            "z ~ Bernoulli(w); d(x)/dt = -where(z == 1, fast, slow) * x; y[t] ~ Normal(x[t], 0.5)",
            parameters={"w": chance(0.3), "fast": positive(0.5), "slow": positive(0.3)},
            initial={"x": 5},
        ),
        two_decays,
    ),
    "no memory": (
        build(
            "on[t] ~ Bernoulli(w); y[t] ~ Poisson(on[t] * lam)",
            parameters={"w": chance(0.6), "lam": positive(2)},
        ),
        lambda y, w, lam: (w * poisson(y, lam) + (1 - w) * (y == 0)).prod(),
    ),
}


def slopes(function, theta, step=1e-6):
    return [
        (function(theta + h) - function(theta - h)) / (2 * step) for h in step * np.eye(len(theta))
    ]


@pytest.mark.parametrize("name", ORACLES)
def test_likelihood_and_scores_are_those_of_the_sum_over_paths(name):
    model, oracle = ORACLES[name]
    data = random_data(model, 6, count=9)
    theta = 0.9 * true_values(model.structure)
    likelihood = Likelihood(Methods.of(data).main, data, compiled=False)
    values, scores = likelihood.gradient(np.tile(theta, (9, 1)), np.arange(9))
    series = data.table(["y"])[:, 0, :, 0]
    assert values == pytest.approx([np.log(oracle(y, *theta)) for y in series], abs=1e-9)
    wanted = slopes(lambda moved: np.log(oracle(series[0], *moved)), theta)
    assert scores[0] == pytest.approx(wanted, abs=1e-6)


def test_compiled_code_agrees_with_numpy():
    data = random_data(ORACLES["a regime's mean, lagged"][0], 20)
    theta, method = np.tile(true_values(data.structure), (3, 1)), Methods.of(data).main
    plain, compiled = (
        Likelihood(method, data, c).scores(theta, np.arange(3)) for c in (False, True)
    )
    for ours, theirs in zip(plain, compiled, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-11)


@pytest.mark.parametrize(
    ("counts", "lam", "p"),
    [
        ([2, 1, 3], 900, 0.002),
        ([2, 1, 3], 900, 0.5),
        ([400, 380, 410], 5, 0.4),
        ([0, 0, 70], 5, 0.1),
    ],
)
def test_counts_are_cut_off_below_rounding_error_far_from_the_truth(counts, lam, p):
    n = np.arange(5000)[:, None]
    logs = stats.poisson.logpmf(n[:, 0], lam) + stats.binom.logpmf(counts, n, p).sum(axis=1)
    method = Methods.of(random_data(ABUNDANCE, 3)).main
    found = log_likelihoods(observed(ABUNDANCE, counts), method, np.array([lam, p]))
    assert found[0] == pytest.approx(logsumexp(logs), rel=1e-11)


def test_later_data_may_ask_for_a_larger_count_at_an_earlier_step():
    theta, y = np.array([4, 1e-9, 0.2, 0.1]), [3, 30]
    found = log_likelihoods(observed(OPEN, y), Methods.of(random_data(OPEN, 2)).main, theta)
    assert found[0] == pytest.approx(np.log(open_population(y, *theta)), rel=1e-11)


def test_a_class_recovers_from_evidence_beyond_the_range_of_floats():
    model = build("z ~ Bernoulli(w); y[t] ~ Normal(100 * z, 1)", parameters={"w": chance(0.5)})
    wanted = np.log(0.5) + stats.norm.logpdf([0, 100, 100], 100).sum()
    assert log_likelihoods(observed(model, [0, 100, 100]))[0] == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("draw", "slope"),
    [("Bernoulli(q)", 1), ("Binomial(3, q)", 3), ("Poisson(q)", 1), ("NegativeBinomial(q, 2)", 1)],
)
def test_a_point_mass_has_the_slope_of_its_neighbours(draw, slope):
    model = build(
        f"n[t] ~ {draw}; y[t] ~ Normal(n[t], 1)", parameters={"q": {"value": 0.1, "lower": 0}}
    )
    data = observed(model, [0.8])
    score = Likelihood(Methods.of(data).main, data, False).gradient(np.zeros((1, 1)), ONLY)[1]
    assert score[0, 0] == pytest.approx(slope * (normal(0.8, 1) / normal(0.8) - 1))


def test_smoothing_and_the_most_probable_path():
    data, theta = random_data(HMM, 6, count=12), true_values(HMM.structure)
    likelihood = Likelihood(Methods.of(data).main, data, compiled=False)
    smoothed = likelihood.smooth(np.tile(theta, (12, 1)), np.arange(12))
    for k, y in enumerate(data.table(["y"])[:, 0, :, 0]):
        paths, weights = markov_paths(y, *theta)
        mean = weights @ paths / weights.sum()
        assert smoothed.mean[0, :, k, 0] == pytest.approx(mean)
        assert smoothed.variance[0, :, k, 0] == pytest.approx(mean * (1 - mean))
        halves = weights.reshape(2, -1).sum(axis=0)  # s[0] is no part of the path
        assert smoothed.mode[0, :, k, 0].tolist() == paths[halves.argmax()].tolist()


def test_information_of_occupancy_is_the_closed_form():
    psi, p, visits = 0.55, 0.3, 4
    model = build(
        "z ~ Bernoulli(psi); y[t] ~ Bernoulli(z * p)",
        parameters={"psi": chance(psi), "p": chance(p)},
    )
    data = random_data(model, visits, 2)
    (root,) = exact_information(Methods.of(data), data)
    seen = 1 - (1 - p) ** visits
    wanted = psi * (1 - psi + (1 - seen) / (seen - visits * p * (1 - p) ** (visits - 1)))
    assert np.linalg.inv(root.T @ root)[0, 0] == pytest.approx(wanted, rel=1e-10)


def test_information_of_removal_counts_is_that_of_independent_poissons():
    model = ORACLES["removal"][0]
    data = random_data(model, 2, 2)
    (root,) = exact_information(Methods.of(data), data)
    means = np.array([6, 4.2])
    rows = np.array([[0.3, 20], [0.21, 8]]) / np.sqrt(means)[:, None]
    np.testing.assert_allclose(root.T @ root, rows.T @ rows, rtol=2e-4)


@pytest.mark.parametrize(
    ("equations", "initial", "words"),
    [
        ("s[t] ~ Bernoulli(p); x[t] = p * x[t-1] + s[t]", {"x": 0}, "x builds on its own past"),
        ("s[t] ~ Bernoulli(p); x[t] = x[t-1] / 2 + s[t] + eta[t]", {"x": 0}, "x builds on its own"),
        (
            "n[t] ~ Binomial(x[t-1], p); m[t] ~ Poisson(5000); x[t] = n[t] + m[t]",
            {"x": 0},
            "Normal",
        ),
    ],
)
def test_too_many_hidden_values_are_refused(equations, initial, words):
    model = build(
        f"{equations}; y[t] ~ Normal(x[t], 1)",
        noise="eta",
        parameters={"p": chance(0.5)},
        initial=initial,
    )
    with pytest.raises(ModelError, match=f"(?s)too many to sum.*{words}"):
        Methods.of(random_data(model, 10))


def test_a_random_effect_is_integrated_around_the_sum():
    model = build(
        "b ~ Normal(0, w); z ~ Bernoulli(psi); y[t] ~ Bernoulli(z * logistic(a + b))",
        parameters={"w": positive(0.8), "psi": chance(0.6), "a": -0.3},
    )
    b = np.linspace(-6, 6, 401)
    missed = normal(b, 0, 0.8) @ expit(0.3 - b) ** 4 * (b[1] - b[0])
    data = observed(model, [0, 0, 0, 0])
    likelihood = Likelihood(Methods.of(data).ladder[1], data, compiled=False)
    theta = true_values(model.structure)[None]
    assert likelihood(theta, ONLY)[0] == pytest.approx(np.log(0.4 + 0.6 * missed), abs=1e-7)
    values, chances = likelihood.probabilities(theta, ONLY)["z"]
    assert values.tolist() == [0, 1]
    assert chances[0, 0, 0] == pytest.approx(0.4 / (0.4 + 0.6 * missed), abs=1e-6)


def test_hidden_noise_of_each_step_is_summed_beside_the_draws():
    model = build(
        "on[t] ~ Bernoulli(w); y[t] ~ Poisson(on[t] * exp(m + s * eps[t]))",
        parameters={"w": chance(0.6), "m": 1.0, "s": positive(0.5)},
    )
    y, noise = np.array([0, 2, 9]), np.linspace(-8, 8, 801)
    counted = poisson(y[:, None], np.exp(1 + 0.5 * noise)) @ normal(noise) * 0.02
    data = observed(model, y)
    found = log_likelihoods(data, Methods.of(data).ladder[3])[0]
    assert found == pytest.approx(np.log(0.6 * counted + 0.4 * (y == 0)).sum(), abs=1e-8)


def test_series_with_one_history_share_their_work(monkeypatch):
    model = build(
        "z ~ Bernoulli(psi); y[t] ~ Bernoulli(z * p)",
        parameters={"psi": chance(0.6), "p": chance(0.4)},
        series=50,
    )
    data, widths = random_data(model, 2), []
    method = Methods.of(data).main
    terms = method.terms
    monkeypatch.setattr(method, "terms", lambda lanes: widths.append(lanes.index) or terms(lanes))
    seen = data.table(["y"]).sum(axis=(2, 3))
    wanted = np.log(0.6 * 0.4**seen * 0.6 ** (2 - seen) + 0.4 * (seen == 0)).sum(axis=1)
    assert log_likelihoods(data, method) == pytest.approx(wanted)
    assert [len(index) for index in widths] == [4]


def test_predictions_are_those_of_the_sum_over_paths():
    y, theta = np.array([0.3, 2.1, np.nan, 1.7, -0.4]), true_values(HMM.structure)
    found = Summed.of(observed(HMM, y), theta, seed=0).predictions()
    for step in (0, 1, 3, 4):
        paths, weights = markov_paths(np.r_[y[:step], np.nan], *theta)
        means, weights = 1.5 * paths[:, -1], weights / weights.sum()
        assert found.mean[0, 0, step] == pytest.approx(weights @ means)
        below = weights @ stats.norm.cdf(y[step], means)
        assert found.residual[0, 0, step] == pytest.approx(stats.norm.ppf(below))


def test_predictions_of_counts_follow_the_hidden_abundance():
    found = Summed.of(observed(ABUNDANCE, [4, 1]), np.array([5, 0.4]), seed=0).predictions()
    assert found.mean[0, 0] == pytest.approx([5 * 0.4, (4 + 5 * 0.6) * 0.4])


def test_a_chain_that_stops_mixing_keeps_its_smallest_weights():
    model = build(f"{SWITCH}; y[t] ~ Normal(100 * s[t], 1)", parameters=CHAIN, initial={"s": 0})
    method = Methods.of(random_data(model, 3)).main
    found = log_likelihoods(observed(model, [100, 0, 0]), method, np.array([1, 0.5]))
    assert found[0] == pytest.approx(3 * np.log(0.5) + stats.norm.logpdf([100, 0, 0]).sum())
