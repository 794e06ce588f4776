"""Estimates of the hidden variables, in the units as written."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.likelihood.method import Likelihood, Smoothed
from estimable.likelihood.step import Hidden
from estimable.symbolic.backend import NUMPY
from estimable.symbolic.operations import OPERATIONS

VOTERS = 8  # evenly resampled nodes, which suffice to tell a discrete state's likeliest value


def as_written(states: Sequence[Hidden], working: Floats) -> Floats:
    """The first axis runs over the states."""
    written = np.array(working)
    for values, state in zip(written, states, strict=True):
        if state.link:
            with np.errstate(over="ignore"):
                values[...] = OPERATIONS[state.link].evaluate(NUMPY, values)
    return written


def state_modes(
    states: Sequence[Hidden], smoother: Likelihood, theta: Floats, which: Indices
) -> Floats:
    """The states' mode given one parameter vector for each data set: (n, series, steps, states)."""
    return as_written(states, smoother.smooth(theta, which).mode).transpose(2, 3, 1, 0)


def marginal_state_modes(
    states: Sequence[Hidden],
    smoother: Likelihood,
    exact: Likelihood | None,
    nodes: Floats,
    weights: Floats,
    which: Indices,
) -> Floats:
    """The mode of each state's mixture over weighted parameter nodes: (n, series, steps, states).

    An `exact` smoother, run once at each posterior's centre, adds the skew that Laplace lacks.
    """
    if smoother.method.discrete:
        nodes, weights = _thinned(nodes, weights)
    data, count = smoother.data, nodes.shape[1]
    series = data.structure.series
    modes = np.empty((len(states), data.steps, len(which), series))
    batch = max(1, 2**18 // (count * data.steps * series * len(states)), 2048 // (count * series))
    for start in range(0, len(which), batch):
        part = slice(start, start + batch)
        theta = nodes[part].swapaxes(0, 1).reshape(-1, nodes.shape[2])
        found = _most_probable(smoother, theta, which[part])
        for i, state in enumerate(states):
            modes[i, :, part] = found.get(state.name, np.nan)
        if len(found) == len(states):
            continue
        moments = smoother.smooth(theta, np.tile(which[part], count))
        shape = (len(states), data.steps, count, -1, series)
        smoothed = Smoothed(*(moment.reshape(shape) for moment in moments))
        if exact:
            centre = nodes[part][
                np.arange(len(nodes[part])), _most_central(nodes[part], weights[part])
            ]
            smoothed = _corrected(smoothed, smoother, exact, centre, which[part])
        for i, state in enumerate(states):
            if state.name not in found:
                own = Smoothed(*(moment[i] for moment in smoothed))
                modes[i, :, part] = _mixture_mode(own, weights[part].T[..., None], state.link)
    return as_written(states, modes).transpose(2, 3, 1, 0)


def _thinned(nodes: Floats, weights: Floats) -> tuple[Floats, Floats]:
    shares = np.cumsum(weights, axis=1) / weights.sum(axis=1, keepdims=True)
    taken = (shares[:, None] >= ((np.arange(VOTERS) + 0.5) / VOTERS)[:, None]).argmax(axis=2)
    return np.take_along_axis(nodes, taken[..., None], axis=1), np.full(taken.shape, 1 / VOTERS)


def _most_probable(smoother: Likelihood, theta: Floats, which: Indices) -> dict[str, Floats]:
    """Each discrete state's likeliest value over the thinned nodes: (steps, n, series)."""
    if not smoother.method.discrete:
        return {}
    found = smoother.probabilities(theta, smoother.data.lanes(np.tile(which, VOTERS)))
    return {
        name: values[np.nansum(x.reshape(*x.shape[:2], VOTERS, len(which), -1), 2).argmax(axis=1)]
        for name, (values, x) in found.items()
    }


def _most_central(nodes: Floats, weights: Floats) -> Indices:
    ranks = nodes.argsort(axis=1).argsort(axis=1)
    middle = (weights[..., None] * ranks).sum(axis=1, keepdims=True)
    return ((ranks - middle) ** 2).sum(axis=2).argmin(axis=1)


def _corrected(
    smoothed: Smoothed, rough: Likelihood, exact: Likelihood, centre: Floats, which: Indices
) -> Smoothed:
    old, new = rough.smooth(centre, which), exact.smooth(centre, which)
    with np.errstate(all="ignore"):
        # Skew shifts a posterior in proportion to its variance.
        share = np.minimum(smoothed.variance / old.variance[:, :, None], 3)
        shifts = [np.nan_to_num((b - old.mean)[:, :, None] * share) for b in (new.mean, new.mode)]
    return Smoothed(smoothed.mean + shifts[0], smoothed.variance, smoothed.mean + shifts[1])


def _mixture_mode(parts: Smoothed, weights: Floats, link: str | None) -> Floats:
    """Parts are (steps, nodes, n, series). Gives the working value at the mode as written."""
    with np.errstate(all="ignore"):
        usable = np.isfinite(parts.mean + parts.variance)
        if not usable.all():
            parts = Smoothed(*(np.where(usable, part, 0) for part in parts))
            weights = weights * usable
        weights = weights / weights.sum(axis=-3, keepdims=True)

        def average(values: Floats) -> Floats:
            return (weights * values).sum(axis=1, keepdims=True)

        mean, within = average(parts.mean), average(parts.variance)
        offsets = parts.mean - mean
        between = average(offsets**2)
        unit = np.sqrt(within + between)
        # Where the parameters cause most of the spread, the parts are too narrow to overlap. Widen
        # them and draw them in, which keeps the mixture's mean and variance.
        share = between / unit**2
        blur = share * np.minimum(0.6 * np.sqrt(average(weights)), 0.5)
        centres = (offsets * np.sqrt(1 - blur) + (parts.mode - parts.mean) * (1 - share)) / unit
        precisions = unit**2 / (np.maximum(parts.variance, 0.02 * within) + blur * between)
        heights = weights * np.sqrt(precisions)
        position = average(centres)
        # In these units single precision is plenty, and the loop below is twice as quick.
        centres, precisions, heights = map(_single, (centres, precisions, heights))
        for _ in range(4):
            gaps = centres - _single(position)
            pulls = gaps * precisions
            masses = heights * np.exp(-0.5 * pulls * gaps)
            total = masses.sum(axis=1, keepdims=True)
            slope = (masses * pulls).sum(axis=1, keepdims=True) / total
            bend = (masses * (precisions - pulls**2)).sum(axis=1, keepdims=True) / total + slope**2
            if link:
                tilt, curl = _LINK_SLOPES[link](mean + unit * position)
                slope, bend = slope - unit * tilt, bend + unit**2 * curl
            position = position + np.clip(slope / np.maximum(bend, 0.7), -0.6, 0.6)
        return (mean + np.nan_to_num(unit * position))[:, 0]


def _single(values: Floats) -> Any:
    return values.astype(np.float32)


# The first two derivatives of log (d written / d working).
_LINK_SLOPES = {
    "exp": lambda w: (1.0, 0.0),
    "Phi": lambda w: (-w, -1.0),
    "logistic": lambda w: (-np.tanh(w / 2), -1 / (1 + np.cosh(w))),
}
