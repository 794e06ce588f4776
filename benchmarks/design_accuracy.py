"""How well each design gives the variance of an estimator, against scrambled Sobol points.

Each estimator maps rows of disturbances to one estimate a row. Its exact variance is taken from a
large random sample, whose own error is counted against every design alike.
"""

import numpy as np
from scipy.signal import lfilter

from estimable.points.design import design

COUNT = 2000
DIMENSIONS = (4, 9, 17, 30, 64, 200, 1000)
KINDS = ("random", "lcd", "sobol", "auto")
SEEDS = range(3)


def autoregression(noise, coefficient):
    return lfilter([1], [1, -coefficient], noise, axis=1)


def dot(left, right):
    return np.einsum("kt,kt->k", left, right)


def pairs(noise):
    """Two disturbances a step."""
    return noise[:, 0:-1:2], noise[:, 1::2]


def steps(noise):
    return np.linspace(0, 1, noise.shape[1])


def autoregressive_coefficient(noise):
    z = autoregression(noise, 0.7)
    return dot(z[:, 1:], z[:, :-1]) / dot(z, z)


def noisy_state_autocorrelation(noise):
    process, measurement = pairs(noise)
    z = autoregression(process, 0.8) + measurement
    return dot(z[:, 1:], z[:, :-1]) / dot(z, z)


def correlation(noise):
    first, second = pairs(noise)
    second = 0.6 * first + 0.8 * second
    return dot(first, second) / np.sqrt(dot(first, first) * dot(second, second))


def decay_rate(noise):
    z = autoregression(0.4 * noise, 0.9) + 6 * 0.9 ** np.arange(noise.shape[1])
    return dot(z[:, 1:], z[:, :-1]) / dot(z, z)


def volatility(noise):
    process, measurement = pairs(noise)
    return np.log(np.mean(np.exp(autoregression(0.4 * process, 0.8)) * measurement**2, axis=1))


def kurtosis(noise):
    squares = (noise - noise.mean(axis=1, keepdims=True)) ** 2
    return dot(squares, squares) / squares.sum(axis=1) ** 2


def median_deviation(noise):
    return np.median(np.abs(noise - np.median(noise, axis=1, keepdims=True)), axis=1)


ESTIMATORS = {
    "variance": lambda noise: noise.var(axis=1),
    "reciprocal mean": lambda noise: 1 / (4 + noise.mean(axis=1)),
    "median": lambda noise: np.median(noise, axis=1),
    "median deviation": median_deviation,
    "maximum": lambda noise: noise.max(axis=1),
    "kurtosis": kurtosis,
    "lognormal mean": lambda noise: np.exp(0.7 * noise).mean(axis=1),
    "growth curve": lambda noise: np.exp(0.5 * noise + steps(noise)) @ (steps(noise) - 0.3),
    "binary trend": lambda noise: (noise < 2 * steps(noise) - 1) @ (1 + steps(noise)),
    "AR(1) coefficient": autoregressive_coefficient,
    "noisy state": noisy_state_autocorrelation,
    "correlation": correlation,
    "decay rate": decay_rate,
    "random walk spread": lambda noise: noise.cumsum(axis=1).std(axis=1),
    "volatility": volatility,
    "last state": lambda noise: np.tanh(0.5 + autoregression(0.5 * noise, 0.8)[:, -1]),
}


def estimates(noise):
    return np.array([estimator(noise) for estimator in ESTIMATORS.values()])


def exact_variances(dimension):
    rows = min(400_000, 100_000_000 // dimension)
    random = np.random.default_rng([dimension, 1])
    chunk = 100_000 // dimension
    sample = [estimates(random.standard_normal((chunk, dimension))) for _ in range(rows // chunk)]
    return np.hstack(sample).var(axis=1)


def root_mean_square(errors, axis=None):
    return np.sqrt(np.mean(np.square(errors), axis=axis))


def print_row(label, errors):
    """`errors` has one leading entry for each kind."""
    pooled = dict(zip(KINDS, map(root_mean_square, errors), strict=True))
    cells = "".join(f"{error:8.2%}" for error in pooled.values())
    print(f"{label:20}{cells}{pooled['auto'] / pooled['sobol']:14.2f}")


def main():
    errors = np.empty((len(KINDS), len(DIMENSIONS), len(SEEDS), len(ESTIMATORS)))
    for column, dimension in enumerate(DIMENSIONS):
        exact = exact_variances(dimension)
        for row, kind in enumerate(KINDS):
            for seed in SEEDS:
                points = design(dimension, COUNT, kind, seed=seed)
                errors[row, column, seed] = estimates(points).var(axis=1) / exact - 1
    print(f"RMS relative error of an estimator's variance, K = {COUNT}")
    print(" " * 20 + "".join(f"{kind:>8}" for kind in KINDS) + "  auto / sobol")
    for column, dimension in enumerate(DIMENSIONS):
        print_row(f"d = {dimension}", errors[:, column])
    for column, name in enumerate(ESTIMATORS):
        print_row(name, errors[..., column])
    print_row("pooled", errors)


if __name__ == "__main__":
    main()
