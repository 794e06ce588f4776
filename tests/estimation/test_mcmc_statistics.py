"""R-hat, effective sample sizes and kernel density modes, on draws of known laws."""

import arviz
import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.special import expit, logit

from estimable.estimation.mcmc.convergence import rhat_and_ess
from estimable.estimation.mcmc.kernel_density import kernel_modes


@pytest.mark.parametrize("correlation", [-0.3, 0.0, 0.8])
def test_rhat_and_ess_agree_with_arviz(correlation):
    draws = lfilter([1], [1, -correlation], np.random.default_rng(0).normal(size=(4, 4, 500)))
    draws[1] = np.exp(draws[1])
    draws[2, 0] *= 3  # seen by the folded R-hat alone
    draws[3] = 7e6 + 1e-3 * draws[3]
    rhat, ess = rhat_and_ess(draws)
    # Folding ties the two middle draws, and ArviZ gives tied draws their average rank.
    np.testing.assert_allclose(rhat, [arviz.rhat(d) for d in draws], rtol=5e-4)
    np.testing.assert_allclose(ess, [arviz.ess(d, method="bulk") for d in draws], rtol=1e-2)
    assert rhat[2] > 1.05


def test_a_stuck_chain_fails_rhat():
    draws = np.random.default_rng(0).normal(size=(1, 4, 500))
    draws[0, 0] = 0.1
    assert rhat_and_ess(draws)[0] > 1.1


@pytest.mark.parametrize(
    ("sample", "inward", "outward", "mode"),
    [
        (lambda g, n: g.normal(7e6, 2, n), np.array, np.array, 7e6),
        (lambda g, n: g.gamma(8, size=n), np.array, np.array, 7),
        (lambda g, n: g.gamma(3, size=n), np.log, np.exp, 2),
        (lambda g, n: g.lognormal(0, 1, n), np.log, np.exp, np.exp(-1)),
        (lambda g, n: g.beta(12, 3, n), logit, expit, 11 / 13),
    ],
)
def test_modes_of_skewed_laws_have_little_bias_or_noise(sample, inward, outward, mode):
    draws = sample(np.random.default_rng(1), (200, 2000))
    modes, rising = kernel_modes(inward(draws), outward)
    errors = (modes - mode) / draws.std()
    assert abs(errors.mean()) < 0.03
    assert errors.std() < 0.08
    assert not rising.any()


def test_a_density_that_peaks_at_its_bound_is_flagged():
    draws = np.random.default_rng(2).gamma(0.7, size=(50, 2000))
    modes, rising = kernel_modes(np.log(draws), np.exp)
    assert rising.all()
    assert modes.max() < 0.01


def test_a_constant_is_its_own_mode():
    modes, rising = kernel_modes(np.full((1, 400), 2.0), np.exp)
    assert modes == np.exp(2.0)
    assert not rising.any()
