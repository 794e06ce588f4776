"""Designs: K points that stand for N(0, I) in d dimensions."""

from numbers import Integral

import numpy as np

from estimable.errors import SettingsError
from estimable.limits import require_size
from estimable.points.plain import plain_points
from estimable.points.store import remembered

KINDS = ("auto", "lcd", "sobol", "random")


def design(
    dimension: int, count: int, kind: str = "auto", *, paper: bool = False, seed: int = 0
) -> np.ndarray:
    """`count` rows of `dimension` disturbances, the same for the same arguments.

    `auto` is the most accurate kind, `lcd` the point-symmetric LCD design with corrected radii,
    and `sobol` and `random` are plain samples. `paper` gives the papers' whitened LCD points.
    """
    for label, value, least in [
        ("The dimension", dimension, 1),
        ("K", count, 1),
        ("seed", seed, 0),
    ]:
        if not isinstance(value, Integral) or value < least:
            raise SettingsError(f"{label} must be a whole number from {least}, but is {value!r}.")
    dimension, count, seed = int(dimension), int(count), int(seed)
    require_size(count=count, dimension=dimension)
    if kind not in KINDS:
        raise SettingsError(f"There is no design {kind!r}.", f"Choose from {', '.join(KINDS)}.")
    if paper:
        _require_paper_design(dimension, count, kind)
        kind = "paper"
    random = np.random.default_rng(seed)
    try:
        if kind == "random":
            return plain_points(dimension, count, random)
        shape = (count, dimension)
        return remembered(f"{kind}-{seed}", shape, lambda: _make(dimension, count, kind, random))
    except MemoryError:
        raise SettingsError(
            f"{count:,} points in {dimension:,} dimensions do not fit in memory.",
            "Use a smaller K or T.",
        ) from None


def _require_paper_design(dimension: int, count: int, kind: str) -> None:
    if kind not in ("auto", "lcd"):
        raise SettingsError(
            f"The papers use LCD points, not the {kind} design.", "Drop --paper or --design."
        )
    if count < 2 * dimension:
        raise SettingsError(
            f"The papers' design needs K >= 2d, but K is {count} and d is {dimension}.",
            f"Use K = {2 * dimension} or more, or drop --paper.",
        )


def _make(dimension: int, count: int, kind: str, random: np.random.Generator) -> np.ndarray:
    # Imported here, so that a design from the cache does not wait for scipy.special.
    from estimable.points import corrections, lcd, sobol, thinning

    if kind == "sobol":
        return sobol.sobol_points(dimension, count, random)
    if count == 1:
        return np.zeros((1, dimension))
    if kind == "auto":
        return thinning.thinned_points(dimension, count, random)
    points = lcd.optimal_points(dimension, count, random)
    return corrections.whiten(points) if kind == "paper" else corrections.correct_symmetric(points)
