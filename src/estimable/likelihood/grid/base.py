"""What the grid filters share. They are global, so they see every mode of a hidden variable."""

from collections.abc import Sequence
from types import ModuleType

import numpy as np

from estimable.likelihood.kernel import Kernel, Lanes
from estimable.likelihood.method import Method
from estimable.symbolic.backend import Array


class Grid(Method):
    has_states: bool  # whether `smooth` covers every hidden variable
    _terms: Kernel

    def __init__(self, size: int, width: int) -> None:
        self.name, self.size, self.width = f"grid filter, {size} nodes", size, width

    def terms(self, lanes: Lanes) -> Array:
        return self._terms(lanes)

    def smooth(self, lanes: Lanes) -> Sequence[Array]:
        return self._smoother(lanes)

    @property
    def _smoother(self) -> Kernel:
        raise NotImplementedError


def summary(xp: ModuleType, nodes: Array, weights: Array) -> list[Array]:
    """The mean, variance and mode of a density on even nodes."""
    return [*moments(xp, nodes, weights), peak(xp, nodes, weights)]


def moments(xp: ModuleType, values: Array, weights: Array) -> tuple[Array, Array]:
    values = xp.where(weights > 0, values, 0)
    mean = (weights * values).sum(axis=0)
    return mean, (weights * (values - mean) ** 2).sum(axis=0)


def peak(xp: ModuleType, nodes: Array, weights: Array) -> Array:
    """The top of the cubic through the log weights around the highest node."""
    top = xp.clip(weights.argmax(axis=0), 2, len(nodes) - 3)
    around = xp.take_along_axis(weights, top + np.arange(-2, 3)[:, None], axis=0)
    a, b, c, d, e = xp.log(around + 1e-300)
    third = (e - a) / 2 - (d - b)
    slope, bend = (d - b) / 2 - third / 6, d - 2 * c + b
    shift = -slope / bend
    shift = xp.clip(xp.nan_to_num(shift - third * shift**2 / (2 * bend)), -1, 1)
    return nodes[0] + (top + shift) * (nodes[1] - nodes[0])
