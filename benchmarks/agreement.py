"""Whether two answers are the same. Without that, a ratio of their times means nothing."""

from typing import Any, NamedTuple

import numpy as np

from benchmarks.known import SLIDES_EXACT
from estimable.points.corrections import whiten
from estimable.points.lcd import distance

LCD_REFERENCE = 9.71e-6  # libGLCD's whitened points for d = 4 and K = 2000


class Agreement(NamedTuple):
    holds: bool
    evidence: str

    def __str__(self) -> str:
        return f"{'' if self.holds else 'DISAGREE: '}{self.evidence}"

    def __and__(self, other: Agreement) -> Agreement:
        return Agreement(self.holds and other.holds, f"{self.evidence}; {other.evidence}")


def with_exact(report: dict[str, Any]) -> Agreement:
    """The slides' study: every fit found, means within 0.03 sd and variances within 5%."""
    means, variances = [], []
    for horizon in report["horizons"]:
        for name, parameters in SLIDES_EXACT[str(horizon["T"])].items():
            estimator = horizon["estimators"][name]
            if estimator["found"] < horizon["K"]:
                return Agreement(False, f"{estimator['found']} {name} fits at T = {horizon['T']}")
            for parameter, exact in parameters.items():
                found = estimator["parameters"][parameter]
                means.append(abs(found["mean"] - exact["mean"]) / exact["variance"] ** 0.5)
                variances.append(abs(found["variance"] / exact["variance"] - 1))
    return Agreement(
        max(means) <= 0.03 and max(variances) <= 0.05,
        f"exact means within {max(means):.3f} sd, variances within {max(variances):.1%}",
    )


def with_maxima(ours: np.ndarray, theirs: np.ndarray, spread: np.ndarray) -> Agreement:
    """A few may differ, since two local searches can end on different peaks."""
    same = (np.abs(ours - theirs) <= 0.02 * spread).all(axis=1)
    return Agreement(same.mean() >= 0.95, f"{same.sum()} of {len(same)} within 0.02 sd")


def with_draws(
    ours: np.ndarray, draws: np.ndarray, parameters: int, dense: np.ndarray | None = None
) -> Agreement:
    """Our modes against the draws' own, as root mean squares in posterior standard deviations.

    The peer's noise is how far its modes move with the chains and with the bandwidth. From a few
    data sets that is itself uncertain, so the gap may be up to twice as large. Given the modes of
    the parameters on a `dense` grid, ours must instead be as close to those as the peer's are.
    """
    draws = draws.transpose(0, 3, 1, 2)
    pooled = draws.reshape(*ours.shape, -1)
    low, high = np.quantile(pooled, [0.25, 0.75], axis=-1)
    spread = (high - low) / 1.349  # from the quartiles, since tails may be heavy
    bandwidth = spread * pooled.shape[-1] ** (-1 / 11)  # the best rate for this kernel's peak
    first, second = (_modes(half, bandwidth) for half in np.split(pooled, 2, axis=-1))
    modes, sharper = _modes(pooled, bandwidth), _modes(pooled, 0.7 * bandwidth)
    gaps, noises = (ours - modes) / spread, np.hypot((first - second) / 2, modes - sharper) / spread

    def judge(label: str, part: slice) -> Agreement:
        gap, noise = (np.sqrt(np.mean(each[:, part] ** 2)) for each in (gaps, noises))
        return Agreement(gap <= 2 * noise, f"{label} {gap:.2f} sd apart (noise {noise:.2f})")

    states = judge("states", slice(parameters, None))
    if dense is None:
        return judge("parameters", slice(parameters)) & states
    our, its = (
        np.sqrt(np.mean(((each[:, :parameters] - dense) / spread[:, :parameters]) ** 2))
        for each in (ours, modes)
    )
    text = f"parameters {our:.2f} sd from a dense grid's (the peer's {its:.2f})"
    return Agreement(our <= its, text) & states


def _modes(draws: np.ndarray, bandwidth: np.ndarray) -> np.ndarray:
    """The peak of a density estimate along the last axis.

    A fourth-order kernel can be wide without bias. A narrow one leaves several peaks, and then
    halves of the draws understate the noise.
    """
    squares = (np.arange(-160, 161) / 40) ** 2
    kernel = (3 - squares) * np.exp(-squares / 2)
    modes = np.empty(bandwidth.shape)
    for index in np.ndindex(modes.shape):
        edges = np.median(draws[index]) + bandwidth[index] * np.arange(-500, 501) / 40
        peak = np.convolve(np.histogram(draws[index], edges)[0], kernel, "same").argmax()
        modes[index] = edges[peak : peak + 2].mean()
    return modes


def with_reference_distance(whose: str, points: np.ndarray) -> Agreement:
    excess = distance(whiten(points)) / LCD_REFERENCE - 1
    return Agreement(excess <= 0.05, f"{whose} distance is {excess:+.1%} from the reference")
