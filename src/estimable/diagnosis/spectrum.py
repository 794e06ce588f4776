"""The directions in which the likelihood has slope, told from the error of measuring that slope.

No fixed threshold can do this: an estimable cubic in the calendar year has a weaker direction than
the rounding error of many a flat model. So each slope is measured twice, and the two compared.
"""

from dataclasses import dataclass

import numpy as np

from estimable.arrays import Floats
from estimable.diagnosis.divergence import Divergence, Unsure
from estimable.results.check import Direction

SOLID = 10.0  # a slope this many times its error needs no walk to confirm it


@dataclass(frozen=True)
class Spectrum:
    """Columns are directions in stretched coordinates, the clearest first."""

    directions: Floats  # (p, p)
    scores: Floats  # (rows, p): the slope of each row along each direction
    errors: Floats  # (p,): the size of the error in each column of `scores`
    steps: Floats  # (p, p): along which the slopes were measured

    @property
    def ratios(self) -> Floats:
        return np.linalg.norm(self.scores, axis=0) / self.errors

    @property
    def solid(self) -> int:
        return int(np.logical_and.accumulate(self.ratios > SOLID).sum())

    @property
    def whitened(self) -> Floats:
        """The solid directions, each long enough to change the rows by 1."""
        return self.directions[:, : self.solid] / np.linalg.norm(
            self.scores[:, : self.solid], axis=0
        )


def find_spectrum(divergence: Divergence) -> Spectrum:
    spectrum = measure(divergence, np.diag(divergence.reach))
    if spectrum.ratios.min() > 1e3 or len(spectrum.errors) == 1:
        return spectrum
    # Longer steps along the weak directions lift a slope that is there out of the rounding error.
    directions = spectrum.directions * spectrum.errors.min()
    factors = divergence.stretch(directions, 0.2 * divergence.scale)[0]
    return max(measure(divergence, directions * factors), spectrum, key=lambda s: s.solid)


def measure(divergence: Divergence, steps: Floats) -> Spectrum:
    scores = _slopes(divergence, steps, 1.0, finer=False)
    error = scores - _slopes(divergence, steps, 0.63, finer=True)
    usable = np.isfinite(error).all(axis=1)
    if usable.mean() < 0.75:
        raise Unsure("the likelihood could not be computed next to the true values")
    scores, error = scores[usable], error[usable]
    sizes = np.linalg.norm(error, axis=0) + divergence.noise
    # The SVD of the scores themselves: their cross product would square the condition number.
    turn = np.linalg.svd(np.linalg.qr(scores / sizes, mode="r"))[2].T / sizes[:, None]
    errors = np.maximum(np.linalg.norm(error @ turn, axis=0), 1.0)
    return Spectrum(steps @ turn, scores @ turn, errors, steps)


def _slopes(divergence: Divergence, steps: Floats, length: float, finer: bool) -> Floats:
    """Fourth-order central differences along each column."""
    offsets = length * np.array([1, -1, 0.5, -0.5])[:, None, None] * steps.T
    points = divergence.origin + offsets.reshape(-1, len(steps))
    far, back, near, behind = divergence.changes(points, finer).reshape(4, steps.shape[1], -1)
    with np.errstate(invalid="ignore"):
        return ((8 * (near - behind) - (far - back)) / (6 * length)).T


def describe(spectrum: Spectrum, names: list[str], rank: int) -> list[Direction]:
    """Singular values and vectors with each parameter scaled to unit information."""
    to_axes = np.linalg.inv(spectrum.directions)
    clean = np.linalg.qr(spectrum.scores, mode="r")[:rank] @ to_axes
    errors = spectrum.errors[:, None] * to_axes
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
