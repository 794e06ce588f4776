"""The directions in which the likelihood has slope, told from the error of computing that slope.

No fixed threshold can do this: an estimable cubic in the calendar year has a weaker direction than
the solver error of many a flat model. So the slopes are computed twice, and the two compared.
"""

from dataclasses import dataclass

import numpy as np

from estimable.arrays import Floats
from estimable.diagnosis.divergence import RESOLUTION, Divergence, Unsure
from estimable.numerics.square_roots import triangular
from estimable.results.check import Direction

SOLID = 10.0  # a slope this many times its error needs no walk to confirm it
ROUNDING = 1e-15  # relative, of a slope whose two computations happen to agree
LEAST_USABLE = 0.75  # the share of the rows that must have a slope


@dataclass(frozen=True)
class Spectrum:
    """Columns are directions in stretched coordinates, the clearest first. Each is so long that
    the error of its slopes has size 1."""

    directions: Floats  # (p, p)
    scores: Floats  # (rows, p): the slope of each row along each direction
    discrepancy: Floats  # (p,): the share of each one's error that is not mere rounding

    @property
    def ratios(self) -> Floats:
        """Each direction's slope over its error."""
        return np.linalg.norm(self.scores, axis=0)

    @property
    def solid(self) -> int:
        return int((self.ratios > SOLID).sum())

    @property
    def is_settled(self) -> bool:
        """Whether a finer likelihood could show no more: both are flat where either is."""
        return bool((self.discrepancy[self.solid :] < 1 / SOLID).all())

    @property
    def whitened(self) -> Floats:
        """The solid directions, each long enough to change the rows by 1."""
        return (self.directions / np.maximum(self.ratios, 1))[:, : self.solid]


def find_spectrum(divergence: Divergence) -> Spectrum:
    scores = divergence.slopes
    error = scores - divergence.jacobian(divergence.origin[None], finer=True)[1][0]
    usable = np.isfinite(error).all(axis=1)
    if usable.mean() < LEAST_USABLE:
        raise Unsure("the likelihood has no slope that can be computed at the true values")
    scores, error = scores[usable], error[usable]
    floor = ROUNDING * np.linalg.norm(scores, axis=0)
    floor += RESOLUTION * np.sqrt(len(scores)) / divergence.scale
    # The generalised SVD of the slopes and their errors.
    unit = np.linalg.inv(triangular(error / floor, np.eye(len(floor)))) / floor[:, None]
    directions = unit @ np.linalg.svd(triangular(scores @ unit))[2].T
    return Spectrum(directions, scores @ directions, np.linalg.norm(error @ directions, axis=0))


def describe(spectrum: Spectrum, names: list[str], rank: int) -> list[Direction]:
    """Singular values and vectors with each parameter scaled to unit information."""
    errors = np.linalg.inv(spectrum.directions)
    clean = triangular(spectrum.scores)[:rank] @ errors
    sizes = np.linalg.norm(clean, axis=0)
    felt = sizes > 3 * np.linalg.norm(errors, axis=0)
    sizes = np.where(felt, sizes, np.inf)
    _, values, vectors = np.linalg.svd(np.vstack([clean / sizes, np.zeros((1, len(names)))]))
    directions = []
    for i, vector in enumerate(vectors):
        noise = np.linalg.norm(errors @ (vector / sizes))
        loadings = vector * np.sign(vector[np.abs(vector).argmax()])
        directions.append(
            Direction(
                singular_value=values[i] if i < rank else 0.0,
                noise=float(noise),
                flat=i >= rank,
                loadings=dict(zip(names, loadings.tolist(), strict=True)),
            )
        )
    return directions
