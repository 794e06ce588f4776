"""Modes of kernel density estimates, free of the usual shift towards the long tail.

Around each point of a grid, a cubic is fitted to the log density under a Gaussian kernel, by score
matching, which is a linear solve. The bias is of fourth order in the bandwidth and is nil for a
Gaussian, so the kernel can be wide and the noise small. The fit is made in unbounded coordinates,
where no kernel spills over a bound, with their skew taken out by a shifted logarithm. It is then
converted to the density as written.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from estimable.arrays import Flags, Floats

# In coordinates where the draws are roughly N(0, 1).
SPACING = 0.2
GRID: Floats = SPACING * np.arange(-15, 16, dtype=np.float64)
BINS: Floats = 0.1 * np.arange(-70, 71, dtype=np.float64)
DECILE = 1.2816  # the last of N(0, 1)
TAIL = 0.02  # beyond this share of the draws, too few are left to place a mode


def kernel_modes(draws: Floats, written: Callable[[Floats], Floats]) -> tuple[Floats, Flags]:
    """The mode of `written(draw)` for each row of draws, and whether the density still rises
    where the draws run out. `written` is monotone, and maps (points, rows) to the same shape."""
    count, length = draws.shape
    shares = np.array([TAIL, 0.1, 0.5, 0.9, 1 - TAIL])
    least, low, median, high, most = np.sort(draws, axis=1)[:, (shares * length).astype(int)].T
    with np.errstate(all="ignore"):
        skew = np.clip(np.nan_to_num(np.log((high - median) / (median - low)) / DECILE), -1, 1)
        skew = np.copysign(np.abs(skew) + 1e-6, skew)
        scale = (high - low) / (2 * np.sinh(skew * DECILE))

        def outward(normal: Floats) -> Floats:
            return median + scale * np.expm1(skew * normal)

        normal = np.log(np.maximum(1 + (draws - median[:, None]) / scale[:, None], 0))
        slopes = _log_slopes(normal / skew[:, None]).T
        edges = np.append(GRID - SPACING / 2, GRID[-1] + SPACING / 2)[:, None]
        stretch = np.log(np.abs(np.diff(written(outward(edges)), axis=0)))
        slopes -= np.gradient(stretch, SPACING, axis=0)
        points = outward(GRID[:, None])
        usable = (points >= least) & (points <= most) & np.isfinite(slopes)
        slopes = np.where(usable, slopes, 0)
        top = np.where(usable, np.cumsum(slopes, axis=0) - slopes / 2, -np.inf).argmax(axis=0)
        rows = np.arange(count)
        beside = np.clip(top + np.where(slopes[top, rows] > 0, 1, -1), 0, len(GRID) - 1)
        rising = ~usable[beside, rows] | (beside == top)
        share = slopes[top, rows] / (slopes[top, rows] - slopes[beside, rows])
        position = GRID[top] + np.where(rising, 0, np.clip(share, 0, 1)) * SPACING * (beside - top)
        position = np.where(usable.any(axis=0), position, 0)
        return written(outward(position[None]))[0], rising & usable.any(axis=0)


def _log_slopes(draws: Floats) -> Floats:
    """d log density / dx on the grid, for each row of standardised draws."""
    count, length = draws.shape
    places = np.fmin(np.fmax((draws - BINS[0]) / (BINS[1] - BINS[0]) + 0.5, 0), len(BINS) - 1)
    places = places.astype(np.intp) + len(BINS) * np.arange(count)[:, None]
    counts = np.bincount(places.ravel(), minlength=count * len(BINS)).reshape(count, -1)
    bandwidth = (2000 / length) ** (1 / 11)  # the rate that balances this bias against the noise
    m0, m1, m2, m3, m4 = counts.astype(float) @ _moment_kernels(bandwidth)
    # By parts, E[w x^j slope] = -E[(w x^j)']. Cramer's rule gives the slope's constant term.
    r0, r1, r2 = m1 / bandwidth**2, m2 / bandwidth**2 - m0, m3 / bandwidth**2 - 2 * m1
    c0, c1, c2 = m2 * m4 - m3 * m3, m2 * m3 - m1 * m4, m1 * m3 - m2 * m2
    return (r0 * c0 + r1 * c1 + r2 * c2) / (m0 * c0 + m1 * c1 + m2 * c2)


@cache
def _moment_kernels(bandwidth: float) -> Floats:
    offsets = BINS[:, None] - GRID
    kernels: Floats = (
        np.exp(-0.5 * (offsets / bandwidth) ** 2) * offsets ** np.arange(5.0)[:, None, None]
    )
    kernels[:, [0, -1]] = 0  # the end bins hold all that lies beyond them
    return kernels
