"""Square roots of sums of squares. Forming the sums would halve the digits of a collinear model."""

import numpy as np

from estimable.arrays import Floats


def triangular(*parts: Floats) -> Floats:
    """R with R'R equal to the sum of each part's P'P, on the last two axes."""
    return np.asarray(np.linalg.qr(np.concatenate(parts, axis=-2), mode="r"))
