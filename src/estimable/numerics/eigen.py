"""Eigenvalues and eigenvectors of many small symmetric matrices."""

import numpy as np

from estimable.arrays import Floats


def eigen(matrices: Floats) -> tuple[Floats, Floats]:
    """As `numpy.linalg.eigh`, whose call for each matrix costs ten times a 2 by 2 rotation."""
    if matrices.shape[-1] != 2:
        return np.linalg.eigh(matrices)
    first, cross, last = matrices[:, 0, 0], matrices[:, 1, 0], matrices[:, 1, 1]
    mean, half = (first + last) / 2, (first - last) / 2
    radius, angle = np.hypot(half, cross), np.arctan2(cross, half) / 2
    cos, sin = np.cos(angle), np.sin(angle)
    axes = np.array([[-sin, cos], [cos, sin]])
    return np.array([mean - radius, mean + radius]).T, axes.transpose(2, 0, 1)
