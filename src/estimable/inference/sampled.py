"""Importance sampling around the Laplace fit: its error goes to zero as the draws grow.

The same deterministic draws serve every parameter value, so the result is smooth in them.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from scipy.special import logsumexp

from estimable.algebra import matrix
from estimable.algebra.expression import ZERO
from estimable.inference.data import Floats
from estimable.inference.kernel import Context, Kernel, Lanes
from estimable.inference.laplace import Laplace, Mode
from estimable.points.design import design

BATCH = 16  # draws a call


class Sampled:
    stepwise = False
    width = Laplace.width

    def __init__(self, laplace: Laplace, draws: int) -> None:
        self.name = f"importance sampling, {draws} draws"
        self.laplace, self.draws = laplace, draws

    @property
    def cost(self) -> int:
        return self.laplace.cost + self.draws * _weights(self.laplace).size

    def terms(self, lanes: Lanes) -> Any:
        density, steps = self.laplace.density, lanes.data.steps
        starts, each = len(density.start_controls), len(density.controls)
        points = _points(starts + steps * each, self.draws)
        mode = self.laplace.mode(lanes)
        log_weights = []
        for batch in np.split(points.T[..., None], self.draws // BATCH, axis=1):
            later = np.zeros((each, lanes.capacity, BATCH, 1))
            later[:, :steps] = batch[starts:].reshape(steps, each, BATCH, 1).swapaxes(0, 1)
            log_weights.append(_weights(self.laplace)(lanes, mode, [*batch[:starts]], [*later]))
        # A draw that leaves the model's domain has no weight.
        stacked = np.nan_to_num(np.concatenate(log_weights), nan=-np.inf)
        return logsumexp(stacked, axis=0, keepdims=True) - np.log(self.draws)

    def smooth(self, lanes: Lanes) -> Sequence[Any]:
        return self.laplace.smooth(lanes)


@lru_cache(maxsize=8)
def _points(dimension: int, count: int) -> Floats:
    half = design(dimension, count // 2, "sobol", seed=count)
    return np.concatenate([half, -half])


@cache
def _weights(laplace: Laplace) -> Kernel:
    draws = matrix.vector_of("draw", len(laplace.density.controls))
    start_draws = matrix.vector_of("start draw", len(laplace.density.start_controls))
    sweep = laplace.rollout(ZERO, draws, start_draws)

    def body(context: Context, mode: Mode, first: list[Any], later: list[Any]) -> Any:
        context = laplace.around(context, mode).given(
            dict(zip(start_draws, first, strict=True)), dict(zip(draws, later, strict=True))
        )
        return -context.sweep(sweep, lead=(BATCH,))[1][0]

    return Kernel(body, sweep.roots)
