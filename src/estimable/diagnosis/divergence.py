"""What the data can tell about parameter values, as one long vector.

Its rows are the independent parts of the log likelihood of a few design data sets. Two parameter
vectors give the same distribution of the data if, and only if, their rows agree.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from estimable.arrays import Flags, Floats
from estimable.estimation.space import Space, Stretched
from estimable.likelihood.method import Likelihood, Method

CHANGE = 0.02  # in the most sensitive row: far above rounding, and still nearly linear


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
        base = self._all_rows(likelihood, self.origin[None])[0]
        self._usable = np.isfinite(base)
        if self._usable.mean() < 0.75:
            raise Unsure("the likelihood could not be computed at the true values")
        self.base = base[self._usable]

    def changes(self, points: Floats, finer: bool = False) -> Floats:
        """The rows at each point, less those at the truth."""
        if not len(points):
            return np.empty((0, len(self.base)))
        rows = self._all_rows(self.finer if finer else self.likelihood, points)[:, self._usable]
        with np.errstate(invalid="ignore"):
            return rows - (self._finer_base if finer else self.base)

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
    def _axes(self) -> tuple[Floats, Floats]:
        bounded, size = self.chart.space.bounded, np.abs(self.chart.space.truth)
        start = np.where(bounded | (size == 0), 1e-3, 1e-3 * size)
        limit = np.where(bounded, 0.05, 1e9 * np.maximum(size, 1))
        factors, change = self.stretch(np.diag(start), limit)
        return start * factors, change

    @property
    def reach(self) -> Floats:
        """For each parameter, a step that changes the rows a little."""
        return self._axes[0]

    @cached_property
    def scale(self) -> Floats:
        """For each parameter, a distance that is finite both to the modeller and to the data."""
        size = np.abs(self.chart.space.truth)
        felt = np.where(self._axes[1] > 1e-5, 10 * self.reach, np.where(size == 0, 0.25, 0))
        return np.where(self.chart.space.bounded, 0.3, np.maximum(0.25 * size, felt))

    def stretch(self, directions: Floats, limit: Floats) -> tuple[Floats, Floats]:
        """For each column, the factor at which the rows change by CHANGE, and the change there.

        No coordinate moves beyond `limit`.
        """
        most = 1 / np.abs(directions / limit[:, None]).max(axis=0)
        factors, change = np.minimum(1.0, most), np.zeros(len(most))
        active, grown = np.arange(len(most)), np.zeros(len(most), dtype=bool)
        for _ in range(24):
            steps = (directions[:, active] * factors[active]).T
            rows = np.abs(self.changes(self.origin + np.vstack([steps, -steps])))
            new = np.nan_to_num(rows.max(axis=1), nan=1e9).reshape(2, -1).max(axis=0)
            # An effect that has stopped growing is weak and curved: go back to where it was linear.
            saturated = grown[active] & (new < 2 * change[active]) & (change[active] > 1e-6)
            most[active[saturated]] = factors[active[saturated]] / 300
            most[active] = np.where(new > 3 * CHANGE, factors[active] / 1.5, most[active])
            change[active] = new
            wanted = factors[active] * np.clip(CHANGE / (new + 1e-300), 1 / 30, 30)
            wanted = np.minimum(wanted, most[active])
            moving = (np.abs(np.log(wanted / factors[active])) > 1) | (new > 3 * CHANGE)
            grown[active] = wanted > 5 * factors[active]
            factors[active[moving]] = wanted[moving]
            if not len(active := active[moving]):
                break
        return factors, change

    def allows(self, points: Floats) -> Flags:
        with np.errstate(invalid="ignore"):
            return self.chart.space.allows(self.chart.outward(points))

    @cached_property
    def _finer_base(self) -> Floats:
        return self._all_rows(self.finer, self.origin[None])[0, self._usable]

    def _noise_at(self, points: Floats) -> Floats:
        """Fourth differences along a very short line hold nothing but rounding error."""
        spacing = np.maximum(
            1e-4 * np.minimum(self.reach, self.scale), 4 * np.spacing(np.abs(points))
        )
        line = points[:, None] + np.arange(7)[:, None] * spacing[:, None]
        rows = self.changes(line.reshape(-1, points.shape[1])).reshape(-1, 7, len(self.base))
        measured = np.sqrt(np.nansum(np.diff(rows, 4, axis=1) ** 2, axis=(1, 2)) / (3 * 70))
        return measured + 4e-16 * max(float(np.linalg.norm(self.base)), 1)

    def _all_rows(self, likelihood: Likelihood, points: Floats) -> Floats:
        count = self.data.count
        theta = np.repeat(self.chart.outward(points), count, axis=0)
        which = np.tile(np.arange(count), len(points))
        parts = [part.terms(theta, which) for part in (likelihood, *self._edges)]
        return np.hstack(
            [part.reshape(len(points), count * np.prod(part.shape[1:])) for part in parts]
        )
