"""The mode of a density, from weighted values that stand for it.

Near the mode its score, the slope of its logarithm, is close to a parabola. By Stein's identity,
E[w(x) score(x)] = -E[w'(x)] for any w that vanishes at the bounds. So a few moments within a
window give that parabola, with no histogram or bandwidth in between.
"""

import numpy as np

from estimable.arrays import Flags, Floats

# In widths of the peak. A wider window has less noise, but is biased on a skewed density.
WINDOW = 1.0
FADE = 0.5  # over which the window falls to zero at a bound
SETTLED, TOO_SHARP = 0.15, 1.6  # a longer step, or a higher curvature, moves the window again
POWERS = np.arange(3)
VALUES_AT_ONCE = 2**16


def climb_scores(
    values: Floats, weights: Floats, start: Floats, spread: Floats, lower: Floats, upper: Floats
) -> tuple[Floats, Flags]:
    """Values are (n, p, 2, nodes), in two halves. Gives the modes by all of them and by each half,
    (3, n, p), and where the window was still moving at the end."""
    centre, width = start.copy(), spread.copy()
    modes, steps = np.empty((3, *start.shape)), np.zeros(start.shape)
    moving = np.ones(start.shape, dtype=bool)
    batch = max(1, VALUES_AT_ONCE // weights[0].size)
    for _ in range(5):
        rows, columns = np.nonzero(moving)
        for first in range(0, len(rows), batch):
            place = rows[first : first + batch], columns[first : first + batch]
            here, unit = centre[place], width[place]
            low, high = ((bound[place[1]] - here) / unit for bound in (lower, upper))
            positions = (values[place] - here[:, None, None]) / unit[:, None, None]
            level, slope, bend = _parabolas(positions, weights[place[0]], low, high)
            root = 2 * level / (np.sqrt(np.maximum(slope**2 - 4 * level * bend, 0)) - slope)
            root = np.where(root * level >= 0, root, np.sign(level))  # always uphill
            root = np.clip(root, np.maximum(low, -1), np.minimum(high, 1))
            sharpness = np.clip(-slope[0] - 2 * bend[0] * root[0], 1, 4)
            modes[:, *place], steps[place] = here + root * unit, np.abs(root[0])
            centre[place], width[place] = modes[0][place], unit / np.sqrt(sharpness)
            moving[place] = (steps[place] > SETTLED) | (sharpness > TOO_SHARP)
    return modes, (steps == 1) & (np.abs(centre - start) > 3 * spread)


def _parabolas(positions: Floats, weights: Floats, low: Floats, high: Floats) -> Floats:
    """The coefficients of 1, x and x² in each score: (3, whole and halves, densities)."""
    positions = np.nan_to_num(positions, copy=False).clip(-1e3, 1e3)
    window = weights * np.exp(positions**2 * (-0.5 / WINDOW**2))
    rise = window * positions * (-1 / WINDOW**2)
    for bound, inward in ((low, 1), (high, -1)):
        near = np.abs(bound) < 3 * WINDOW
        gap = inward * (positions[near] - bound[near, None, None]) + FADE
        share = 1 - FADE / gap
        rise[near] = share * (share * rise[near] + 2 * inward * FADE / gap**2 * window[near])
        window[near] *= share**2
    moments, pulls = _moments(window, positions, 5), _moments(rise, positions, 3)
    pulls += POWERS * moments[..., POWERS - 1]
    gram = moments[..., POWERS[:, None] + POWERS]
    return (np.linalg.pinv(np.nan_to_num(gram), hermitian=True) @ -pulls[..., None])[..., 0].T


def _moments(weights: Floats, positions: Floats, count: int) -> Floats:
    """(densities, whole and halves, count). The weights are used up."""
    sums = [weights.sum(axis=-1)]
    for _ in range(count - 1):
        weights *= positions
        sums.append(weights.sum(axis=-1))
    halves = np.stack(sums, axis=-1)
    return np.concatenate([halves.sum(axis=1, keepdims=True), halves], axis=1)
