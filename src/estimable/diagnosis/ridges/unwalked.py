"""Directions without slope that exact arithmetic has settled, so that no walk need confirm them."""

import numpy as np
from scipy.linalg import qr

from estimable.diagnosis.divergence import Divergence
from estimable.diagnosis.ridges.walk import Walks
from estimable.diagnosis.spectrum import SOLID, Spectrum

# Of a parameter's scale. So short a step along a tangent stays on the ridge to eight digits.
STEP = 1e-4


class Faint(Walks):
    """Some of these directions only seem flat, because their slopes are lost in rounding."""


def unwalked(divergence: Divergence, spectrum: Spectrum, kind: type[Walks] = Walks) -> Walks:
    scale, solid = divergence.scale, spectrum.solid
    flat = np.linalg.qr(spectrum.directions[:, solid:] / scale[:, None])[0]
    pivots = qr(flat.T, pivoting=True, mode="r")[1][: flat.shape[1]].tolist()
    tangents = np.linalg.solve(flat[pivots].T, flat.T)
    tangents /= np.abs(tangents).max(axis=1, keepdims=True)
    # The slopes' error leaks into a tangent from each solid direction, the more the weaker it is.
    lengths = np.linalg.norm(np.linalg.solve(spectrum.directions, (tangents * scale).T), axis=0)
    blur = SOLID * np.outer(lengths, np.linalg.norm(spectrum.whitened, axis=1) / scale)
    moving = (np.abs(tangents) > np.clip(blur, STEP**2, STEP)).any(axis=0)
    tangents *= scale * moving
    points = divergence.origin + STEP * np.repeat(tangents, 2, axis=0) * np.tile(
        [[1], [-1]], (len(pivots), 1)
    )
    return kind(tangents, pivots, points, moving, STEP, tangents[:0])
