"""Several latent copula variables, against sums over one dense joint grid."""

import numpy as np
import pytest
import pyvinecopulib as pv
from known import build, grids, log_likelihoods, quick, random_data
from scipy.special import ndtr

from estimable.likelihood.method import Likelihood
from estimable.likelihood.methods import Methods
from estimable.model.simulate import true_values

SCORES = np.linspace(-5, 5, 61)
NODES, WEIGHTS = ndtr(SCORES), np.exp(-(SCORES**2) / 2) / np.exp(-(SCORES**2) / 2).sum()
TAUS = {name: {"value": tau, "lower": 0, "upper": 1} for name, tau in [("p", 0.3), ("q", 0.45)]}


def pdf(family, tau, given, value):
    copula = pv.Bicop(getattr(pv.BicopFamily, family))
    copula.parameters = copula.tau_to_parameters(tau)
    given, value = np.broadcast_arrays(given, value)
    return copula.pdf(np.column_stack([given.ravel(), value.ravel()])).reshape(given.shape)


def crossed():
    """Each latent variable follows the other's last value. One start is known, one series gappy."""
    return build(
        "a[t] ~ ClaytonCopula(b[t-1], p); b[t] ~ GaussianCopula(a[t-1], q);"
        "u[t] ~ GumbelCopula(a[t], 0.5); w[t] ~ FrankCopula(b[t], 0.4)",
        observed="u w",
        noise="eta",
        parameters=TAUS,
        initial={"a": "Phi(eta)", "b": 0.3},
        times={"u": {"every": 2}},
    )


def crossed_filter(series):
    """The log likelihood, and the last step's joint weights of (a, b)."""
    to_a = pdf("clayton", 0.3, NODES[:, None], NODES) * WEIGHTS
    to_b = pdf("gaussian", 0.45, NODES[:, None], NODES) * WEIGHTS
    predicted, total = np.outer(pdf("clayton", 0.3, 0.3, NODES) * WEIGHTS, WEIGHTS), 0.0
    for u, w in series:
        seen = np.ones(len(NODES)) if np.isnan(u) else pdf("gumbel", 0.5, NODES, u)
        joint = predicted * np.outer(seen, pdf("frank", 0.4, NODES, w))
        total += np.log(joint.sum())
        joint /= joint.sum()
        predicted = to_a.T @ joint.T @ to_b
    return total, joint


@pytest.mark.parametrize("compiled", [False, True])
def test_crossed_chains(compiled):
    data = random_data(crossed(), 6, count=2)
    grid = grids(Methods.of(data))[2]
    totals, joints = zip(*map(crossed_filter, data.table("uw")[:, 0]), strict=True)
    np.testing.assert_allclose(log_likelihoods(data, grid, compiled=compiled), totals, atol=2e-3)
    theta = true_values(data.structure)[None]
    means = Likelihood(grid, data, compiled).smooth(theta, np.zeros(1, int)).mean[:, -1, 0, 0]
    exact = [joints[0].sum(axis=1) @ SCORES, joints[0].sum(axis=0) @ SCORES]
    np.testing.assert_allclose(means, exact, atol=2e-3)


def test_a_latent_variable_with_one_gaussian_indicator_merges_with_it():
    model = build(
        "a[t] ~ ClaytonCopula(a[t-1], 0.4); b[t] ~ GaussianCopula(a[t], p);"
        "u[t] ~ GaussianCopula(b[t], q)",
        observed="u",
        noise="eta",
        parameters=TAUS,
        initial={"a": "Phi(eta)"},
    )
    horizon = quick(model, 12)
    assert (horizon.verdict, horizon.rank) == ("not observable", 1)
