"""Directions without slope that exact arithmetic has settled, so that no walk need confirm them."""

import numpy as np

from estimable.diagnosis.divergence import Divergence
from estimable.diagnosis.ridges.walk import Walks, flat_tangents
from estimable.diagnosis.spectrum import SOLID, Spectrum

# Of a parameter's scale. So short a step along a tangent stays on the ridge to eight digits.
STEP = 1e-4


class Faint(Walks):
    """Some of these directions only seem flat, because their slopes are lost in rounding."""


def unwalked(divergence: Divergence, spectrum: Spectrum, kind: type[Walks] = Walks) -> Walks:
    scale = divergence.scale
    pivots, tangents = flat_tangents(spectrum, scale)
    # The slopes' error leaks into a tangent from each solid direction, the more the weaker it is.
    lengths = np.linalg.norm(np.linalg.solve(spectrum.directions, tangents.T), axis=0)
    blur = SOLID * np.outer(lengths, np.linalg.norm(spectrum.whitened, axis=1))
    moving = (np.abs(tangents) > np.clip(blur, STEP**2 * scale, STEP * scale)).any(axis=0)
    steps = STEP * np.stack([tangents, -tangents], axis=1).reshape(-1, len(scale)) * moving
    none = np.zeros(len(scale), bool)
    return kind(tangents, pivots, divergence.origin + steps, moving, STEP, tangents[:0], none)
