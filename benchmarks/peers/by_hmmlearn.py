"""Maximum likelihood with hmmlearn's Baum-Welch algorithm."""

import numpy as np
from hmmlearn.hmm import GaussianHMM

from benchmarks.peers import Timed, one_by_one

SETTLED = 1e-5  # a gain in log likelihood, at which the estimates are within about 0.01 sd


def markov_maxima(data: np.ndarray, truth: dict[str, float]) -> Timed:
    """From the true values, with the scaled recursion, which is its quicker one, and no prior."""
    low, high = truth["stay_low"], truth["stay_high"]

    def solve(series: np.ndarray) -> GaussianHMM:
        options = {"params": "tmc", "init_params": "", "implementation": "scaling"}
        model = GaussianHMM(2, covars_prior=0, n_iter=1000, tol=SETTLED, **options)
        model.startprob_ = np.array([0.5, 0.5])
        model.transmat_ = np.array([[low, 1 - low], [1 - high, high]])
        model.means_ = np.array([[truth["low"]], [truth["high"]]])
        model.covars_ = np.array([[truth["sd_low"]], [truth["sd_high"]]]) ** 2
        return model.fit(series[:, None])

    def read(model: GaussianHMM) -> list[float]:
        return [*np.diag(model.transmat_), *model.means_.ravel(), *np.sqrt(model.covars_.ravel())]

    return one_by_one(solve, data, read)
