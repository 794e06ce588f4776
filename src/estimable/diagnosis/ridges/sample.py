"""What a walk along the ridge shows, and the test that every printed formula passes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from estimable.model.structure import Structure
from estimable.symbolic.derivative import jacobian
from estimable.symbolic.evaluate import evaluate
from estimable.symbolic.expression import ZERO, Expr, symbol

Array = NDArray[np.float64]

# An effect counts as seen when it is this many times the slack.
CLEAR = 10


class RidgeSample:
    """Each moving parameter is measured by how far the walk took it, so units drop out."""

    def __init__(
        self,
        structure: Structure,
        points: Array,
        tangents: Array,
        moving: NDArray[np.bool_],
        tolerance: float,
    ) -> None:
        parameters = [symbol(name) for name in structure.parameters]
        reach = np.abs(points - points[0]).max(axis=0)
        walked = np.flatnonzero(moving & (reach > 0))
        self.moving = [parameters[j] for j in walked]
        self.fixed = {symbol(name): value for name, value in structure.constants.items()}
        self.fixed |= {parameters[j]: points[0, j] for j in np.flatnonzero(~moving)}
        self.points, self.reach = points[:, walked], reach[walked]
        # The error let pass. Tangents bear the error of the slopes too, so they are rougher.
        self.slack, self.tangent_slack = 2 * tolerance + 1e-7, 2 * tolerance + 1e-4
        directions = tangents[:, walked] / self.reach
        sizes = np.abs(directions).max(axis=1, keepdims=True, initial=0)
        self.tangents = directions / np.where(sizes > 0, sizes, 1)

    def measure(self, formulas: Sequence[Expr]) -> tuple[Array, Array]:
        """Values (formula, point), and slopes for a full reach (formula, point, parameter)."""
        inputs = {**self.fixed, **dict(zip(self.moving, self.points.T, strict=True))}
        partials = {
            (row, column): partial
            for row, slopes in enumerate(jacobian(formulas, self.moving))
            for column, partial in enumerate(slopes)
            if partial is not ZERO
        }
        results = evaluate([*formulas, *partials.values()], inputs)
        values = np.empty((len(formulas), len(self.points)))
        slopes = np.zeros((*values.shape, len(self.moving)))
        for row, value in enumerate(results[: len(formulas)]):
            values[row] = value
        for (row, column), value in zip(partials, results[len(formulas) :], strict=True):
            slopes[row, :, column] = value * self.reach[column]
        return values, slopes

    def drift(self, values: Array, gradient: Array) -> Array:
        """How functions change to each point and along each tangent, in equally accurate rows."""
        along = gradient @ self.tangents.T * (self.slack / self.tangent_slack)
        return np.concatenate([values[..., 1:] - values[..., :1], along], axis=-1)

    def verify(self, formula: Expr) -> Array | None:
        """The formula's gradient at the truth if it stays constant on the ridge, else None."""
        (values,), (slopes,) = self.measure([formula])
        used = np.array([parameter in formula.symbols for parameter in self.moving])
        parts = np.abs(slopes[:, used])
        if not (np.isfinite(values).all() and np.isfinite(parts).all() and parts[0].any()):
            return None
        scale = parts.sum(axis=1)
        scales = np.append(np.minimum(scale[1:], scale[0]), [scale[0]] * len(self.tangents))
        constant = np.all(np.abs(self.drift(values, slopes[0])) <= self.slack * scales)
        # A part that is lost in the slack could be anything.
        resolved = parts.max(axis=0).min() > max(CLEAR * self.slack, 1e-4) * parts[0].max()
        # On a walk too short to show a bend, a sum passes for a product.
        far = np.any(self.reach[used] > CLEAR * self.slack * np.abs(self.points[0, used]))
        return slopes[0] if constant and resolved and far else None
