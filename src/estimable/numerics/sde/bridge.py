"""The transition density of one state, by summing over where it passes at each substep.

The nodes follow the bridge from the state before to the state after. The scheme's error falls with
the square of a substep, and Richardson's extrapolation removes that term too.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

import numpy as np

from estimable.arrays import Floats
from estimable.numerics.sde.scheme import CLOCK, LENGTH, TINY, Sde, nonzero
from estimable.symbolic.backend import Array, Backend
from estimable.symbolic.derivative import derivative
from estimable.symbolic.evaluate import Program
from estimable.symbolic.expression import ZERO, Expr, absolute, log, sqrt, symbol
from estimable.symbolic.special import LOG_ROOT_TWO_PI, log1p
from estimable.symbolic.tangents import value_of

AFTER = symbol("after", "sde")
PAIRS_IN_CACHE = 2**14
LEADING = 0.3  # up to this gap between two log densities, one term of the error makes it
TOO_MUCH = 1.01  # a larger sum of a density over the nodes is no error of resolved quadrature


@dataclass(frozen=True)
class Bridge:
    """A block, for NumPy, of the number of substeps, the state after and before, the time before,
    the duration and the held values. Its one output is the log density."""

    sde: Sde

    def evaluate(self, backend: Backend, args: Sequence[Array], keys: Sequence[int]) -> list[Array]:
        substeps, whole = int(np.max(args[0])), np.broadcast_arrays(*args[1:])
        flat, batch = [x.ravel() for x in whole], max(16, PAIRS_IN_CACHE // nodes(substeps) ** 2)
        parts = [
            self._extrapolated(substeps, [x[first : first + batch] for x in flat])
            for first in range(0, len(flat[0]), batch)
        ]
        return [np.concatenate(parts).reshape(whole[0].shape)]

    def partial(self, key: int, position: int) -> Hashable:
        raise NotImplementedError("its derivatives come from dual numbers")

    def _extrapolated(self, substeps: int, args: Sequence[Array]) -> Array:
        fine = self._log_density(substeps, *args)
        if substeps == 1:
            return fine
        gap = fine - self._log_density(substeps // 2, *args)
        # Far in a tail the two differ by more than their leading term, and the finer is better.
        return np.where(np.isfinite(gap), fine + gap / 3 / (1 + (gap / LEADING) ** 2), fine)

    def _log_density(
        self, substeps: int, after: Array, before: Array, start: Array, span: Array, *held: Array
    ) -> Array:
        density, (state,) = _programs(self.sde)[0], self.sde.states
        known = dict(zip(self.sde.held, held, strict=True)) | {LENGTH: span / substeps}
        clocks = [start + k * known[LENGTH] for k in range(substeps)]
        places = [*self._places(value_of(before), value_of(after), clocks, known), (after[None], 1)]
        sources, mass, level = before[None], np.ones((1, 1)), 0.0
        for clock, (targets, widths) in zip(clocks, places, strict=True):
            (logs,) = density(known | {CLOCK: clock, state: sources[:, None], AFTER: targets})
            if substeps == 1:
                return np.where(logs > -np.inf, logs, -np.inf)[0, 0]
            top = np.fmax.reduce(value_of(logs), axis=(0, 1))
            flows = np.exp(np.where(logs > -np.inf, logs - top, -np.inf))
            if len(targets) > 1:  # a move too sharp for the nodes must not create mass
                mass = mass / np.maximum((flows * widths).sum(axis=1) * np.exp(top) / TOO_MUCH, 1)
            sources, mass = targets, (mass[:, None] * flows).sum(axis=0) * widths
            largest = value_of(mass).max(axis=0)
            mass, level = mass / np.where(largest > 0, largest, 1), level + top + np.log(largest)
        return np.log(mass[0]) + level

    def _places(
        self, before: Floats, after: Floats, clocks: Sequence[Array], known: dict[Expr, Array]
    ) -> Iterator[tuple[Floats, Floats]]:
        """For each substep but the last: the nodes at its end, and the width that each stands for.

        They centre on the bridge of the equation made linear along its mean path, and reach as far
        as a Brownian bridge, which no linear drift makes wider; less far only where the drift
        narrows even a single substep.
        """
        if (count := len(clocks)) == 1:
            return
        _, moments, spread = _programs(self.sde)
        plain, (state,) = {key: value_of(x) for key, x in known.items()}, self.sde.states
        path, variances, growths = [before], [0 * before], []
        for clock in clocks:
            mean, scale, growth = moments(plain | {CLOCK: value_of(clock), state: path[-1]})
            path.append(mean)
            variances.append(np.exp(2 * growth) * variances[-1] + scale**2)
            growths.append(growth)
        later = [np.exp(each) for each in accumulate(reversed(growths))][::-1]
        scores = _reach(count) * np.linspace(-1, 1, nodes(count))[:, None]
        spacing = scores[1] - scores[0]
        for k in range(1, count):
            centre = path[k] + variances[k] * later[k] / variances[-1] * (after - path[-1])
            waited = plain[LENGTH] * k * (count - k) / count
            given = {CLOCK: value_of(clocks[k]), state: centre, LENGTH: waited}
            sd, skew = spread(plain | given)
            pull = np.maximum(-2 * growths[k - 1], TINY)
            sd = sd * np.sqrt(-np.expm1(-pull) / pull)
            if not np.any(skew):
                yield centre + sd * scores, np.abs(sd) * spacing
            else:
                stretch = np.expm1(skew * scores)
                yield centre + sd * stretch / skew, np.abs(sd) * (1 + stretch) * spacing


def nodes(substeps: int) -> int:
    """So many that they lie less than a substep's noise apart, and closer as the substeps grow."""
    if substeps == 1:
        return 1
    return math.ceil(_reach(substeps) * math.sqrt(substeps) * (1 + math.log2(substeps) / 10)) + 1


def _reach(substeps: int) -> float:
    """In standard deviations. It grows, so that refinement tests the range too."""
    return 4.5 + math.log2(substeps) / 2


@lru_cache(maxsize=16)
def _programs(sde: Sde) -> tuple[Program, Program, Program]:
    """A substep's log density; its mean, sd and growth; and a Brownian bridge's sd and skew."""
    mean, (scale, skew), (spread,) = sde.mean(0), sde.kick(0, 0), sde.spreads[0]
    if skew is ZERO:
        score, stretch = (AFTER - mean) * (1 / scale), ZERO
    else:
        stretch = log1p((AFTER - mean) * (skew / scale))
        score = stretch * (1 / skew) + skew / 2
    density = -0.5 * (score * score) - stretch - (log(absolute(scale)) + LOG_ROOT_TWO_PI)
    slope = sqrt(LENGTH) * derivative(spread, sde.states[0])
    return (
        Program([density]),
        Program([mean, scale, sde.growth(0)]),
        Program([spread * sqrt(LENGTH), nonzero(slope / sqrt(1 + slope * slope))]),
    )
