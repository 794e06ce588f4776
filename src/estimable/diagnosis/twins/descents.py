"""Descents on the divergence from the truth, with as many lanes and steps as can be afforded."""

from dataclasses import dataclass

import numpy as np

from estimable.arrays import Flags, Floats, Indices
from estimable.diagnosis.dependence import in_calm_path, related
from estimable.diagnosis.divergence import Divergence
from estimable.diagnosis.least_squares import match
from estimable.diagnosis.twins.orbit import RETURNED, SAME, Orbit
from estimable.diagnosis.twins.starts import FARTHEST

BUDGET = 2e7  # operations for one iteration of all lanes
MOST_LANES, SOLVER_LANES = 48, 10  # those of an ODE solver all wait for the slowest
COSTLY = 10_000  # operations in one pass over time, from which a call takes about 0.05 s
ITERATIONS, COSTLY_ITERATIONS = 20, 8
STIFF = 3.0  # in a log: an ODE with a rate further from the truth is slow to solve
MOST_RIVALS = 16


@dataclass(frozen=True)
class Descents:
    rough: Divergence
    orbit: Orbit

    @property
    def lanes(self) -> int:
        data, size = self.rough.data, len(self.rough.origin)
        each = data.steps * data.count * data.structure.series * (size + 1)
        affordable = BUDGET / (each * self.rough.likelihood.method.cost)
        return int(min(affordable, 8 + 6 * size, SOLVER_LANES if self._is_solved else MOST_LANES))

    @property
    def farthest(self) -> float:
        return STIFF if self._is_solved else FARTHEST

    def run(self, proposed: Floats, others: Floats, known: Floats) -> tuple[Floats, Floats]:
        """New twins, and other minima. The most promising of the `proposed` points are followed to
        the end. Other starts fill the lanes that are left, in their order."""
        rough, orbit, lanes = self.rough, self.orbit, max(self.lanes, 2)
        # A point whose gap is below this may be a twin.
        resolution = 1e-5 + 100 * rough.noise + 30 * rough.solver_error
        gaps = rough.gaps(proposed)
        exact = proposed[gaps < resolution]
        exact = exact[orbit.distinct(exact, known)]
        known, order = np.vstack([known, exact]), np.argsort(gaps, kind="stable")
        promising = proposed[order[(gaps[order] >= resolution) & np.isfinite(gaps[order])]][:lanes]
        starts = np.vstack([promising, others[: max(lanes - len(promising), lanes // 2)]])
        is_brief = self._is_costly & (np.arange(len(starts)) >= len(promising))
        has_returned = orbit.returning(starts, known)
        limits = np.maximum(np.abs(starts - orbit.origin) + self.farthest / 2, self.farthest)

        def is_over(points: Floats, which: Indices) -> Flags:
            gone = rough.chart.space.bounded & (np.abs(points - orbit.origin) > limits[which])
            return has_returned(points, which) | gone.any(axis=1)

        iterations = np.where(is_brief, COSTLY_ITERATIONS, ITERATIONS)
        found = match(rough, starts, self._stages(starts), iterations, orbit.lengths, is_over)
        order = np.argsort(found.gaps)
        order = order[rough.allows(found.points[order]) & np.isfinite(found.gaps[order])]
        ends, gaps, settled = found.points[order], found.gaps[order], found.converged[order]
        apart = orbit.distinct(ends, known, RETURNED)
        matched = (gaps < resolution) & (apart | settled & orbit.distinct(ends, known, 10 * SAME))
        return np.vstack([exact, ends[matched]]), ends[apart & ~matched][:MOST_RIVALS]

    def _stages(self, starts: Floats) -> Flags:
        """What a start has moved is held while the others follow; left free, it tends to undo
        itself. Any misfit is most quickly explained by more noise, so noise is freed last."""
        structure = self.rough.data.structure
        moved = np.abs(starts - self.orbit.origin) > 1e-6 * self.orbit.lengths
        calm = in_calm_path(structure)
        return np.array([~moved & calm, moved | calm, moved | True]) & (moved @ related(structure))

    @property
    def _is_costly(self) -> bool:
        return self.rough.likelihood.method.cost * self.rough.data.steps > COSTLY

    @property
    def _is_solved(self) -> bool:
        return self.rough.data.structure.continuous and self._is_costly
