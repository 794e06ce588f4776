"""The summaries of a row of disturbances through which most estimators see it.

To first order, an estimator is a smooth function of a few weighted sums, lagged products and
order statistics. Its variance is right if the products of these summaries have the right means.
"""

from itertools import combinations_with_replacement

import numpy as np

QUANTILES = np.array([0, 1, 0.5, 0.25, 0.75, 0.1, 0.9, 0.38, 0.62, 0.04, 0.96, 0.17, 0.83])
MEMORY = 0.85  # how much of a disturbance is left one coordinate later
VALUES_AT_ONCE = 2**17

# For each family, how many of its leading summaries enter products of two, three and four.
LEADING = ((12, 4, 0), (14, 6, 3), (12, 4, 0), (12, 0, 0))


def moments(rows: np.ndarray) -> np.ndarray:
    """For each row, the summaries and their products, standardised over the rows."""
    weights = _weights(rows.shape[1])
    size = max(32, VALUES_AT_ONCE // rows.shape[1])
    chunks = [_families(rows[start : start + size], weights) for start in range(0, len(rows), size)]
    terms: list[np.ndarray] = []
    for parts, leading in zip(zip(*chunks, strict=True), LEADING, strict=True):
        family = _decorrelate(np.hstack(parts))
        products: dict[tuple[int, ...], np.ndarray] = {(i,): row for i, row in enumerate(family)}
        for degree, count in enumerate(leading, start=2):
            for factors in combinations_with_replacement(range(count), degree):
                products[factors] = products[factors[:-1]] * family[factors[-1]]
        terms += products.values()
    return _standardise(np.array(terms)).T


def _weights(dimension: int) -> np.ndarray:
    """How a model may weigh the coordinates: evenly, by channel, by trend, by a fading start."""
    t = np.arange(dimension)
    alternating, third = (-1.0) ** t, 2 * np.pi * t / 3
    fading = np.exp(-np.minimum(t / 20, 20))
    trend = np.cos(np.pi * (t + 0.5) / dimension)
    weights = [t**0, alternating, trend, np.cos(third), np.sin(third), fading, fading * alternating]
    return np.array(weights, np.float32)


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
    ordered = np.sort(rows, axis=1)[:, np.rint(QUANTILES * (dimension - 1)).astype(int)]
    unordered = [mean, spread, shape, (ordered.T - mean) / spread]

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

    transient = [linear[[5, 6, 0]], spread, one[:2], linear[1], power[1], even[:2], odd[0]]
    transient += [power[5], one[5], even[5], odd[5]]

    nonlinear = [linear[:3], spread, power[1:3]]
    nonlinear += [weights[:3] @ values for values in (np.sign(x), np.abs(x), squares * x)]
    nonlinear += [weights[:2, 1:] @ (squares[1:] * values[:-1]) for values in (squares, past)]
    return [np.vstack(family) for family in (unordered, serial, transient, nonlinear)]


def _standardise(terms: np.ndarray) -> np.ndarray:
    terms -= terms.mean(axis=1, keepdims=True)
    terms /= np.sqrt(np.einsum("ij,ij->i", terms, terms) / terms.shape[1] + 1e-20)[:, None]
    return terms


def _decorrelate(family: np.ndarray) -> np.ndarray:
    """Keep of each summary what the ones before it do not say. Near repeats fade out."""
    family = _standardise(family)
    covariance = family @ family.T / family.shape[1] + 0.01 * np.eye(len(family))
    return np.linalg.inv(np.linalg.cholesky(covariance)).astype(np.float32) @ family
