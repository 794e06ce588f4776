"""The summaries of a row of disturbances through which most estimators see it.

To first order, an estimator is a smooth function of a few weighted sums, lagged products and
order statistics. Its variance is right if the products of these summaries have the right means.
"""

from itertools import combinations_with_replacement

import numpy as np

TAILS = np.array([0.5, 0, 0.25, 0.1, 0.38, 0.04, 0.17])  # quantiles, each with its opposite
MEMORY = 0.85  # how much of a disturbance is left one coordinate later
VALUES_AT_ONCE = 2**16

# For each family, how many of its leading summaries enter products of two, three and four.
LEADING = ((15, 4, 0), (14, 6, 3), (17, 5, 0), (15, 0, 0))


def moments(rows: np.ndarray, *, odd: bool) -> np.ndarray:
    """For each row, the summaries and their products, in units of their spread.

    With `odd`, those that change sign with the row, whose exact mean is 0. Otherwise those that
    do not, less their mean over the rows.
    """
    weights = _weights(rows.shape[1])
    size = max(32, VALUES_AT_ONCE // rows.shape[1])
    chunks = [_families(rows[start : start + size], weights) for start in range(0, len(rows), size)]
    negated = _families(-rows[:8], weights)
    summaries, terms = [np.ones(len(rows))], []
    for parts, opposite, leading in zip(zip(*chunks, strict=True), negated, LEADING, strict=True):
        flips = np.vecdot(parts[0][:, :8], opposite) < 0
        family = np.hstack(parts)
        family[flips] = _decorrelate(family[flips])
        family[~flips] = _decorrelate(_centre(family[~flips]))
        for degree, count in enumerate((len(family), *leading), start=1):
            for factors in combinations_with_replacement(range(count), degree):
                if sum(flips[i] for i in factors) % 2 == odd:
                    terms.append([len(summaries) + i for i in factors] + [0] * (4 - degree))
        summaries += list(family)
    table = _products(np.array(summaries), np.array(terms))
    return _scale(table.T if odd else _centre(table.T)).T


def _products(summaries: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """(rows, terms), made in strips that stay in the processor's cache."""
    table = np.empty((summaries.shape[1], len(terms)))
    for start in range(0, len(table), 64):
        strip = summaries[:, start : start + 64].copy()
        table[start : start + 64] = strip[terms.T].prod(axis=0).T
    return table


def _weights(dimension: int) -> np.ndarray:
    """How a model may weigh the coordinates: evenly, by channel, by trend, by a fading start."""
    t = np.arange(dimension)
    alternating, third = (-1.0) ** t, 2 * np.pi * t / 3
    slow, fast, faster = (np.exp(-np.minimum(t / span, 20)) for span in (25, 9, 2.5))
    trend = np.cos(np.pi * (t + 0.5) / dimension)
    weights = [t**0, alternating, trend, np.cos(third), np.sin(third)]
    weights += [slow, slow * alternating, fast, fast * alternating, faster, faster * alternating]
    return np.array(weights)


def _families(rows: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """Summaries that tend to act together, the most common first. Each is (summaries, rows)."""
    dimension = rows.shape[1]
    x = np.ascontiguousarray(rows.T)
    squares = x * x
    linear, power = weights @ x, weights @ squares
    energy, mean = power[0], linear[0] / dimension
    spread = np.sqrt(energy / dimension - mean**2)
    power = power / energy

    scores = (x - mean) / spread
    squared_scores = scores * scores
    shape = weights[0] @ np.array([squared_scores**2, squared_scores * scores, np.abs(scores)])
    ordered, ranks = np.sort(rows, axis=1), (TAILS * (dimension - 1)).astype(int)
    low, high = ((ordered[:, places].T - mean) / spread for places in (ranks, -1 - ranks))
    unordered = [mean, spread, shape, (high + low)[:4], (high - low)[1:], (high + low)[4:]]

    # Every second coordinate of the past, fading: two channels that alternate stay apart.
    past = x.copy()
    for lag in (2, 4, 8, 16):
        past[lag:] += MEMORY**lag * past[:-lag]
    one, two, odd, even = (
        weights[:, lag:] @ (x[lag:] * earlier[:-lag]) / energy
        for earlier, lag in [(x, 1), (x, 2), (past, 1), (past, 2)]
    )
    smooth = np.log(weights[0, 1:] @ (past[1:] + MEMORY * past[:-1]) ** 2 / energy)
    serial = [smooth, one[:2], power[1], spread, mean, even[:2], odd[:2], two[:2], power[3:5]]
    serial += [one[2:5], power[2]]

    transient = [linear[[5, 7]], spread, one[0], power[1], linear[[6, 8, 9, 10, 0]], one[1]]
    transient += [two[:2], even[0], odd[0], even[1], odd[1], power[[5, 7]], one[[5, 7]]]

    nonlinear = [linear[:3], spread, power[1:3]]
    nonlinear += [weights[:3] @ values for values in (np.sign(x), np.abs(x), squares * x)]
    nonlinear += [weights[:2, 1:] @ (squares[1:] * values[:-1]) for values in (squares, past)]
    return [np.vstack(family) for family in (unordered, serial, transient, nonlinear)]


def _centre(terms: np.ndarray) -> np.ndarray:
    terms -= terms.mean(axis=1, keepdims=True)
    return terms


def _scale(terms: np.ndarray) -> np.ndarray:
    terms /= np.sqrt(np.einsum("ij,ij->i", terms, terms) / terms.shape[1] + 1e-20)[:, None]
    return terms


def _decorrelate(family: np.ndarray) -> np.ndarray:
    """Keep of each summary what the ones before it do not say. Near repeats fade out."""
    family = _scale(family)
    covariance = family @ family.T / family.shape[1] + 0.01 * np.eye(len(family))
    return np.linalg.inv(np.linalg.cholesky(covariance)) @ family
