"""Importance sampling around the Laplace fit: its error goes to zero as the draws grow.

The same deterministic draws serve every parameter value, so the result is smooth in them.
"""

from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np

from estimable.arrays import Floats
from estimable.likelihood.kernel import Context, Kernel, Lanes, Recursion
from estimable.likelihood.laplace.mode import COST, Laplace, Mode
from estimable.likelihood.method import Method
from estimable.numerics.averages import log_sum_exp
from estimable.points.quadrature import gaussian_rule
from estimable.symbolic import matrix
from estimable.symbolic.backend import Array
from estimable.symbolic.expression import ZERO, substitute

BATCH = 16  # draws a call


class Sampled(Method):
    decisive = False
    width = Laplace.width

    def __init__(self, laplace: Laplace, draws: int) -> None:
        self.name = f"importance sampling, {draws} draws"
        self.laplace, self.draws = laplace, draws
        density = laplace.density
        # With no memory in the states, each step is a small integral of its own.
        self.stepwise = not density.latent and not density.start_controls

    @property
    def cost(self) -> int:
        return self.laplace.cost + self.draws * _weights(self.laplace, self.stepwise).size

    def terms(self, lanes: Lanes) -> Array:
        density, steps = self.laplace.density, lanes.data.steps
        starts, each = len(density.start_controls), len(density.controls)
        drawn_steps = 1 if self.stepwise else steps
        points, log_weights = _rule(starts + drawn_steps * each, self.draws)
        kernel, mode = _weights(self.laplace, self.stepwise), self.laplace.mode(lanes)
        total = np.array(-np.inf)
        for start in range(0, len(points), BATCH):
            batch = points[start : start + BATCH].T[..., None]
            later = np.zeros((each, lanes.capacity, BATCH, 1))
            later[:, :steps] = batch[starts:].reshape(drawn_steps, each, BATCH, 1).swapaxes(0, 1)
            costs = kernel(lanes, mode, [*batch[:starts]], [*later])[:steps]
            with np.errstate(invalid="ignore", divide="ignore"):
                # A draw that leaves the model's domain has no weight.
                logs = log_weights[start : start + BATCH, None] - costs
                total = np.logaddexp(total, log_sum_exp(logs, axis=1))
        return np.where(np.isnan(mode.value), np.nan, total)  # draws far from the mode mislead

    def smooth(self, lanes: Lanes) -> Sequence[Array]:
        return self.laplace.smooth(lanes)


@lru_cache(maxsize=16)
def _rule(dimension: int, count: int) -> tuple[Floats, Floats]:
    """Points for N(0, I) and their log weights, in whole batches."""
    points, log_weights = gaussian_rule(dimension, count)
    padding = -len(points) % BATCH
    points = np.pad(points, [(0, padding), (0, 0)])
    return points, np.pad(log_weights, (0, padding), constant_values=-np.inf)


@cache
def _weights(laplace: Laplace, stepwise: bool) -> Kernel:
    """Minus the log weights, shaped (steps or 1, draws, lanes)."""
    draws = matrix.vector_of("draw", len(laplace.density.controls))
    start_draws = matrix.vector_of("start draw", len(laplace.density.start_controls))
    recursion = laplace.rollout(ZERO, draws, start_draws)
    if stepwise:
        recursion = Recursion([], substitute([recursion.carries[-1].next], {COST: ZERO}))

    def body(context: Context, mode: Mode, first: list[Array], later: list[Array]) -> Array:
        context = laplace.around(context, mode).given(
            dict(zip(start_draws, first, strict=True)), dict(zip(draws, later, strict=True))
        )
        outputs, finals = context.run(recursion, lead=(BATCH,))
        return outputs[0] if stepwise else finals[0][None]

    return Kernel(body, recursion.roots)
