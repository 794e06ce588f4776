"""How far the distribution of the data at other values lies from the true one, as one long vector.

Its rows are the independent parts of the log likelihood of a few design data sets, less those at
the truth. Two parameter vectors give the same distribution if, and only if, their rows agree.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from estimable.arrays import Flags, Floats
from estimable.estimation.space import Space, Stretched
from estimable.likelihood.method import Likelihood, Method
from estimable.symbolic.backend import Array
from estimable.symbolic.tangents import Dual, as_dual

CHANGE = 0.02  # in the most sensitive row: far above rounding, and still nearly linear
RESOLUTION = 1e-12  # a smaller change of a row counts as none, like that from sin(pi * t)
FINITE_SHARE = 0.25  # of a value, or of the log or logit of a bounded one: a move that matters
RESEED = 0.7  # directions of another length round differently, which shows the rounding error


class Unsure(Exception):
    """A solver failed, or an error could not be pushed below an effect. The text says which."""


class Divergence:
    """Points are in stretched coordinates. `finer` has less solver error than `likelihood`."""

    def __init__(
        self, likelihood: Likelihood, finer: Likelihood, edges: Sequence[Method] = ()
    ) -> None:
        self.likelihood, self.finer, self.data = likelihood, finer, likelihood.data
        self.chart = Stretched(Space(self.data.structure))
        self.origin = self.chart.origin
        self._edges = [Likelihood(edge, self.data, compiled=False) for edge in edges]
        base, slopes = self._with_slopes(self.origin[None], finer=False)
        self._usable = np.isfinite(base[0])
        if self._usable.mean() < 0.75:
            raise Unsure("the likelihood could not be computed at the true values")
        self.base = base[0, self._usable]
        self.slopes = slopes[0, self._usable]  # (rows, p), at the truth

    def changes(self, points: Floats, finer: bool = False) -> Floats:
        """The rows at each point."""
        if not len(points):
            return np.empty((0, len(self.base)))
        rows = self._all_rows(self.chart.outward(points), finer)[:, self._usable]
        with np.errstate(invalid="ignore"):
            return rows - (self._finer_base if finer else self.base)

    def jacobian(self, points: Floats, finer: bool = False) -> tuple[Floats, Floats]:
        """The rows at each point, and their exact slopes: (points, rows, p)."""
        rows, slopes = self._with_slopes(points, finer)
        with np.errstate(invalid="ignore"):
            return rows[:, self._usable] - self.base, slopes[:, self._usable]

    def gaps(self, points: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.nan_to_num(np.linalg.norm(self.changes(points), axis=1), nan=np.inf)

    def tolerances(self, points: Floats) -> Floats:
        """The largest gap that rounding and solver error can explain, at each point."""
        solver = np.linalg.norm(self.changes(points) - self.changes(points, finer=True), axis=1)
        return np.nan_to_num(30 * (self.noise + self._noise_at(points)) + 3 * solver)

    @cached_property
    def noise(self) -> float:
        """The size of the rounding error in all rows together."""
        return float(self._noise_at(self.origin[None])[0])

    @cached_property
    def solver_error(self) -> float:
        """At the truth, in all rows together."""
        return float(np.linalg.norm(np.nan_to_num(self.base - self._finer_base)))

    @cached_property
    def reach(self) -> Floats:
        """For each parameter, a step that changes the rows a little."""
        with np.errstate(divide="ignore"):
            return np.minimum(CHANGE / self._steepest, self.scale / 6)

    @cached_property
    def scale(self) -> Floats:
        """For each parameter, a distance that is finite both to the modeller and to the data."""
        bounded, size = self.chart.space.bounded, np.abs(self.chart.space.truth)
        scale = FINITE_SHARE * np.where(bounded | (size == 0), 1, size)
        # A value near zero says nothing of its unit. There, go as far as the slope carries.
        felt = self._steepest * np.maximum(size, 1) > 100 * RESOLUTION
        wanted = 10 * CHANGE / np.where(felt, self._steepest, np.inf)
        for j in np.flatnonzero(~bounded & felt & ((wanted > scale) | (size == 0))).tolist():
            scale[j] = max(self._linear_range(j, wanted[j]), FINITE_SHARE * size[j])
        return scale

    def allows(self, points: Floats) -> Flags:
        with np.errstate(invalid="ignore"):
            return self.chart.space.allows(self.chart.outward(points))

    @cached_property
    def _steepest(self) -> Floats:
        return np.nan_to_num(np.abs(self.slopes), posinf=0).max(axis=0, initial=0)

    def _linear_range(self, j: int, longest: float) -> float:
        """Up to `longest`, how far parameter j changes the rows about as its slope says."""
        for lengths in (np.array([longest]), longest * 0.25 ** np.arange(1, 20)):
            moves = np.outer([*lengths, *-lengths], np.arange(len(self.origin)) == j)
            found = np.abs(self.changes(self.origin + moves)).max(axis=1).reshape(2, -1)
            linear = (np.abs(np.log(found / (lengths * self._steepest[j]))) < 1).all(axis=0)
            if linear.any():
                return float(lengths[linear.argmax()])
        return longest

    @cached_property
    def _finer_base(self) -> Floats:
        return self._all_rows(self.chart.space.truth[None], True)[0, self._usable]

    def _noise_at(self, points: Floats) -> Floats:
        """Fourth differences along a very short line hold nothing but rounding error. The line
        keeps clear of a kink at the point, and of the jumps of a parameter without slope."""
        spacing = np.maximum(1e-4 * self.reach, 4 * np.spacing(np.abs(points)))
        spacing *= self._steepest > 0
        line = points[:, None] + np.arange(1, 8)[:, None] * spacing[:, None]
        rows = self.changes(line.reshape(-1, points.shape[1])).reshape(-1, 7, len(self.base))
        measured = np.sqrt(np.nansum(np.diff(rows, 4, axis=1) ** 2, axis=(1, 2)) / (3 * 70))
        return (
            measured + 4e-16 * np.linalg.norm(self.base) + RESOLUTION * len(self.base) ** 0.5 / 30
        )

    def _with_slopes(self, points: Floats, finer: bool) -> tuple[Floats, Floats]:
        size, length = points.shape[1], RESEED if finer else 1.0
        theta = Dual.seeded(self.chart.outward(points), length * np.eye(size))
        rows = as_dual(self._all_rows(theta, finer), size)
        with np.errstate(all="ignore"):
            slopes = np.moveaxis(rows.tangent, 0, -1) * self.chart.slopes(points)[:, None] / length
        return rows.value, slopes

    def _all_rows(self, theta: Array, finer: bool) -> Array:
        count, points = self.data.count, len(theta)
        theta = np.take(theta, np.repeat(np.arange(points), count), axis=0)
        which = np.tile(np.arange(count), points)
        parts = (self.finer if finer else self.likelihood, *self._edges)
        return np.concatenate([part.terms(theta, which).reshape(points, -1) for part in parts], 1)
