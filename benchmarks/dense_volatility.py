"""The volatility model's marginal modes by brute force, as a referee between us and a sampler.

The marginal of phi is often a plateau that ends at 1. A kernel density mode of draws is biased
there, by more than its noise. The likelihood is our own; the integration shares nothing with ours.
"""

import numpy as np
from scipy.interpolate import CubicSpline

import estimable
from benchmarks.known import model_file
from estimable.diagnosis.scenario import Scenario
from estimable.likelihood.data import Data
from estimable.likelihood.method import Likelihood

EVEN = np.linspace(-6, 6, 49), np.linspace(-1.6, 4.4, 41), np.linspace(0.02, 1.3, 27)


def dense_modes(data: np.ndarray) -> np.ndarray:
    """Of mu, phi and sigma, for each series of returns."""
    scenario = Scenario(estimable.load(model_file("stoch_vol")).structure, data.shape[1])
    return np.array([_modes(scenario, returns) for returns in data])


def _modes(scenario: Scenario, returns: np.ndarray) -> list[float]:
    middle = np.log(returns.var())
    maps = lambda u: middle + 0.15 * np.sinh(u), np.tanh, lambda u: u
    axes = [written(even) for written, even in zip(maps, EVEN, strict=True)]
    theta = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    data = Data.observed(scenario.data(1), returns[None, :, None])
    logs = Likelihood(scenario.methods.main, data, tolerance=1e-4)(
        theta.reshape(-1, 3), np.zeros(theta.size // 3, dtype=int)
    )
    cells = [np.gradient(axis) for axis in axes]
    mass = np.nan_to_num(np.exp(logs - np.nanmax(logs))).reshape(theta.shape[:-1])
    mass *= np.einsum("i,j,k->ijk", *cells)
    modes = []
    for i, (written, even) in enumerate(zip(maps, EVEN, strict=True)):
        density = np.moveaxis(mass, i, 0).sum(axis=(1, 2)) / cells[i]
        fine = np.linspace(even[0], even[-1], 5000)
        modes.append(written(fine[CubicSpline(even, density)(fine).argmax()]))
    return modes
