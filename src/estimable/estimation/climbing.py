"""The one mode finder. Estimates, profiles and the centres of quadratures all climb with it."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from estimable.arrays import Floats, Indices
from estimable.estimation.posterior import Posterior
from estimable.estimation.space import Chart, Stretched
from estimable.numerics.evolution import evolve
from estimable.numerics.newton import Climb, Objective, differences, falls_around, maximise
from estimable.numerics.scoring import ascend

MANY = 10  # parameters, from which scores reach a maximum sooner than Hessians from values do
BARRIERS = (0.3, 1e-2, 5e-4, 3e-5)  # each leaves a maximum about so far below the constrained one
PROBE = 0.1  # standard deviations; a smooth peak falls by PROBE**2 / 2 there


@dataclass(frozen=True)
class Hill:
    """Log posteriors in the coordinates of a chart. Row i is that of data set `which[i]`."""

    posterior: Posterior
    chart: Chart
    which: Indices
    extras: tuple[Objective, ...] = ()  # added; functions of the coordinates and the row

    def __call__(self, u: Floats, rows: Indices) -> Floats:
        with np.errstate(all="ignore"):
            heights = self.posterior(self.chart.outward(u), self.which[rows])
            return sum((extra(u, rows) for extra in self.extras), heights)

    def parts(self, u: Floats, rows: Indices) -> Floats:
        parts = self.posterior.parts(self.chart.outward(u), self.which[rows])
        return np.concatenate([parts, *(extra(u, rows)[:, None] for extra in self.extras)], axis=1)

    def plus(self, extra: Objective) -> Hill:
        return replace(self, extras=(*self.extras, extra))

    def fenced(self, weight: float) -> Hill:
        """With a logarithmic barrier at each constraint, which fades out far inside."""
        space = self.chart.space
        if not space.structure.constraints:
            return self
        usual = space.slack(space.truth)

        def barrier(u: Floats, _: Indices) -> Floats:
            slack = space.slack(self.chart.outward(u))
            return weight * (np.log(slack) - np.log(slack + usual)).sum(axis=1)

        return self.plus(barrier)

    def tethered(self, anchor: Floats, strength: float) -> Hill:
        """Drawn weakly towards `anchor`, by a pull that fades with the distance. The data easily
        outweigh it, but a maximum on a bound, on a ridge or at infinity becomes a regular one."""
        stretched = Stretched(self.chart.space)
        middle, units = stretched.inward(anchor), stretched.units(anchor)

        def tether(u: Floats, _: Indices) -> Floats:
            own = (
                u if isinstance(self.chart, Stretched) else stretched.inward(self.chart.outward(u))
            )
            return -strength / 2 * np.log1p(((own - middle) / units) ** 2).sum(axis=1)

        return self.plus(tether)


def climb(
    hill: Hill,
    start: Floats,
    basis: Floats,
    tolerance: float,
    iterations: int = 60,
    step: float | None = None,
    curvature: bool = False,
) -> Climb:
    """The maximum above each start, within the constraints and the span of the basis.

    Args:
        tolerance: In the log density.
        step: For differences, in standard deviations. A wide one sees through kinks and noise.
        curvature: Whether the basis that comes back must be that of the observed curvature.
    """
    # The differences must stay inside the constraints, as the weakest barrier's maximum does.
    least = max(tolerance, (2.5 * (step or hill.posterior.step)) ** 2)
    weights = [BARRIERS[0], *(weight for weight in BARRIERS[1:] if weight >= least)]
    stage = partial(_climb, tolerance=tolerance, iterations=iterations, step=step)
    if not hill.chart.space.structure.constraints:
        return stage(hill, start, basis, curvature=curvature)
    growth = np.zeros(len(start))
    for weight in weights:
        last = weight == weights[-1]
        rough = tolerance if last else max(tolerance, weight / 30)
        fenced = hill.fenced(weight)
        found = stage(fenced, start, basis, tolerance=rough, curvature=curvature and last)
        start, basis, growth = found.point, found.basis, growth + found.growth
    value = np.where(np.isfinite(found.value), hill(start, np.arange(len(start))), -np.inf)
    return replace(found, value=value, growth=growth)


def _climb(
    hill: Hill,
    start: Floats,
    basis: Floats,
    tolerance: float,
    iterations: int,
    step: float | None,
    curvature: bool,
) -> Climb:
    posterior = hill.posterior
    # Poles are the rule for a joint density, and following each of them far is slow.
    newton = partial(maximise, collapse=3e4 if posterior.likelihood.joint else 1e9)
    if basis.shape[-1] >= MANY and not step:
        found = ascend(hill, start, basis, tolerance / 2, iterations)
        start = found.point
    if basis.shape[-1] < MANY or step or curvature:
        found = newton(hill, start, basis, step or posterior.step, tolerance, iterations)
    if not (posterior.is_smooth or step or posterior.likelihood.joint):
        _past_kinks(hill, found, np.broadcast_to(basis, found.basis.shape), tolerance, curvature)
    return found


def _past_kinks(hill: Hill, found: Climb, basis: Floats, tolerance: float, curvature: bool) -> None:
    """Carry on by ranking where a climb did not end on a smooth peak. The curvature at a kink is
    that over a standard deviation; at a cliff there is none, and `basis` stands in."""
    rows = np.flatnonzero(found.converged)
    smooth = np.zeros(len(basis), dtype=bool)
    falls = falls_around(hill, found, rows, PROBE)
    smooth[rows] = (np.abs(falls / (PROBE**2 / 2) - 1) < 0.5).all(axis=1)
    if not len(rows := np.flatnonzero(~smooth & np.isfinite(found.value))):
        return

    def own(u: Floats, positions: Indices) -> Floats:
        return hill(u, rows[positions])

    ranked = evolve(own, found.point[rows], 0.3 * basis[rows], max(10 * tolerance, 1e-6))
    ranked.basis, everyone = basis[rows].copy(), np.arange(len(rows))
    with np.errstate(all="ignore"):
        for _ in range(2 * curvature):
            here = ranked.point, everyone, ranked.value, ranked.basis
            # The mean of both diagonals of each pair of axes, since a kink favours one.
            bend = (differences(own, *here, 1)[1] + differences(own, *here, -1)[1]) / 2
            bends, axes = np.linalg.eigh(np.nan_to_num(bend, posinf=0, neginf=0))
            peaked = np.isfinite(bend).all(axis=(1, 2)) & (bends[:, 0] > 0)
            ranked.basis[peaked] = (ranked.basis @ (axes / np.sqrt(bends)[:, None]))[peaked]
    ranked.stalled = ranked.converged.copy()  # which Newton's test cannot confirm
    found.update(rows, ranked)
