"""Nonlinear SDEs, against the few whose transition is known."""

import numpy as np
import pytest
from known import build, grids, log_likelihoods, positive, random_data
from scipy import stats

from estimable import ModelError
from estimable.likelihood.method import Likelihood
from estimable.likelihood.methods import Methods
from estimable.model.simulate import true_values

RATES = {"k": positive(0.8), "m": positive(4), "s": positive(0.8)}


def square_root(name="y", more="", **keys):
    line = f"d({name}) = k * (m - {name}) * dt + s * sqrt({name}) * d(W); {more}"
    keys = {"constants": {"dt": 0.5}, "initial": {name: 2}} | keys
    return build(line, noise="W", parameters=RATES, **keys)


def transition(before, elapsed, k, m, s):
    """Cox, Ingersoll and Ross (1985)."""
    c = 4 * k / (s * s * -np.expm1(-k * elapsed))
    return stats.ncx2(4 * k * m / s**2, c * np.exp(-k * elapsed) * before, scale=1 / c)


def exact(y, theta):
    (seen,) = np.nonzero(~np.isnan(y))
    elapsed = 0.5 * np.diff(seen, prepend=-1)
    return transition(np.r_[2, y[seen[:-1]]], elapsed, *theta).logpdf(y[seen]).sum()


def test_design_data_follow_the_law():
    y = random_data(square_root(constants={"dt": 1.5}), 10, 2000).table(["y"])[:, 0, :, 0]
    shares = transition(np.c_[np.full(2000, 2), y[:, :-1]], 1.5, 0.8, 4, 0.8).cdf(y)
    assert stats.kstest(shares.ravel(), "uniform").pvalue > 1e-4


@pytest.mark.parametrize("times", [{}, {"y": [2, 3, 6, 7, 8]}])
def test_the_likelihood_and_scores_of_a_state_seen_exactly(times):
    data, theta = random_data(square_root(times=times), 8, 1), np.array([0.6, 4.5, 0.9])
    y, ladder = data.table(["y"]).ravel(), Methods.of(data).ladder
    errors = [abs(log_likelihoods(data, each, theta)[0] - exact(y, theta)) for each in ladder[:5]]
    assert errors[0] > errors[2] > errors[4] and errors[4] < 1e-4
    scores = Likelihood(ladder[3], data, False).gradient(theta[None], np.zeros(1, int))[1][0]
    slopes = [(exact(y, theta + h) - exact(y, theta - h)) / 2e-6 for h in 1e-6 * np.eye(3)]
    assert scores == pytest.approx(slopes, abs=2e-3)


def test_each_data_set_spans_its_own_gaps():
    data = random_data(square_root(times={"y": [2, 3, 6]}), 6)
    wanted = [exact(y, [0.8, 4, 0.8]) for y in data.table(["y"])[:, 0, :, 0]]
    assert log_likelihoods(data, Methods.of(data).ladder[3]) == pytest.approx(wanted, abs=2e-3)


def test_no_rung_invents_a_high_likelihood_where_the_drift_is_stiff():
    data, theta = random_data(square_root(), 10, 1), np.array([1e4, 4, 70])
    for method in Methods.of(data).ladder[:4]:
        assert log_likelihoods(data, method, theta)[0] < exact(data.table(["y"]).ravel(), theta) + 3


def test_a_state_seen_through_noise_and_its_last_value():
    data = random_data(square_root("x", "y[t] ~ Normal(x[t], 0.5)"), 5, 1)
    nodes, total = np.linspace(0.01, 12, 600), 0.0
    moves = transition(nodes[:, None], 0.5, 0.8, 4, 0.8).pdf(nodes) * (nodes[1] - nodes[0])
    belief = transition(2, 0.5, 0.8, 4, 0.8).pdf(nodes) * (nodes[1] - nodes[0])
    for y in data.table(["y"]).ravel():
        last = belief * stats.norm.pdf(y, nodes, 0.5)
        total, belief = total + np.log(last.sum()), last / last.sum() @ moves
    method = grids(Methods.of(data))[3]
    assert log_likelihoods(data, method)[0] == pytest.approx(total, abs=2e-3)
    smoothed = Likelihood(method, data, False).smooth(
        true_values(data.structure)[None], np.zeros(1, int)
    )
    assert smoothed.mean[0, -1].item() == pytest.approx(last @ nodes / last.sum(), abs=1e-3)


def test_lags_and_held_noise_keep_their_meaning_between_substeps():
    """With a = 0 the equations are linear, but not in their form."""
    lines = (
        "push[t] = 0.7 * eta[t]; d(x) = (push[t] - x - a * x^3) * dt + 0.5 * d(W); d(z)/dt = x;"
        "y[t] ~ Normal(z[t] - z[t-1] + 0.3 * x[t-2], 0.2)"
    )
    keys = {"noise": "W eta", "initial": {"x": [1, 0.5], "z": 0}, "parameters": {"a": 0.0}}
    data = random_data(build(lines, **keys), 5, 1)
    linear = random_data(build(lines.replace("a * x^3", "a"), **keys), 5, 1)
    wanted = log_likelihoods(type(data).observed(linear, data.table(["y"])[0]))[0]
    errors = [
        abs(log_likelihoods(data, each)[0] - wanted) for each in Methods.of(data).ladder[:3:2]
    ]
    assert errors[1] < 0.02 and errors[1] < errors[0] / 2


def test_a_stationary_start_is_refused():
    with pytest.raises(ModelError, match='cannot start "stationary"'):
        square_root(initial={"y": "stationary"})
