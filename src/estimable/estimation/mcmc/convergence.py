"""Rank-normalised split R-hat and bulk ESS (Vehtari et al. 2021) for many variables at once.

These are BlackJAX's `rhat` and `ess_bulk`, which take over 15 times as long on a CPU, more than
the sampling. Tied draws get neighbouring ranks here, rather than their average.
"""

from functools import cache
from typing import Any

import numpy as np
import scipy.fft
from scipy.special import ndtri

from estimable.arrays import Floats


def rhat_and_ess(draws: Floats) -> tuple[Floats, Floats]:
    """Draws are (variables, chains, an even number of draws)."""
    count, chains, length = draws.shape
    flat, halves = draws.reshape(count, -1), (count, 2 * chains, length // 2)
    bulk, order = _normal_scores(flat - flat[:, :1])
    middle = order[:, flat.shape[1] // 2 - 1 : flat.shape[1] // 2 + 1]
    median = np.take_along_axis(flat, middle, axis=1).mean(axis=1, keepdims=True)
    folded, _ = _normal_scores(np.abs(flat - median))
    bulk, folded = bulk.reshape(halves), folded.reshape(halves)
    return np.maximum(_rhat(bulk), _rhat(folded)), _ess(bulk)


@cache
def _scores(count: int) -> Any:
    return ndtri((np.arange(1, count + 1) - 0.375) / (count + 0.25)).astype(np.float32)


def _normal_scores(values: Floats) -> tuple[Any, Any]:
    """Also gives the order. Sorting values whose last bits hold their index beats `argsort`."""
    count, length = values.shape
    mask = (1 << length.bit_length()) - 1
    tagged = values.view(np.int64)
    tagged &= ~mask
    tagged |= np.arange(length)
    values.sort(axis=1)
    tagged &= mask
    scores = np.empty(values.shape, dtype=np.float32)
    scores.ravel()[tagged + length * np.arange(count)[:, None]] = _scores(length)
    return scores, tagged


def _variances(scores: Any) -> tuple[Floats, Floats]:
    """The variance within chains, and the pooled one. All scores together have a known spread."""
    _, chains, length = scores.shape
    means = scores.mean(axis=2).astype(float)
    within = np.mean(_scores(chains * length) ** 2, dtype=float) - (means**2).mean(axis=1)
    return within * length / (length - 1), within + means.var(axis=1, ddof=1)


def _rhat(scores: Any) -> Floats:
    within, pooled = _variances(scores)
    return np.sqrt(pooled / within)


def _ess(scores: Any) -> Floats:
    """Geyer's initial monotone sequence."""
    count, chains, length = scores.shape
    size = scipy.fft.next_fast_len(2 * length, real=True)
    spectrum = scipy.fft.rfft(scores - scores.mean(axis=2, keepdims=True), size)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    covariances = scipy.fft.irfft(power, size)[:, : length - length % 2] / length
    within, pooled = _variances(scores)
    correlations = 1 - (within[:, None] - covariances) / pooled[:, None]
    correlations[:, 0] = 1
    pairs = np.minimum.accumulate(correlations[:, ::2] + correlations[:, 1::2], axis=1)
    kept = np.minimum((pairs > 0).sum(axis=1), pairs.shape[1] - 1)
    last = np.maximum(correlations[np.arange(count), 2 * kept], 0)
    time = 2 * np.maximum(pairs, 0).sum(axis=1) - 1 + last
    return chains * length / np.maximum(time, 1 / np.log10(chains * length))
