"""Independent draws from N(0, I)."""

import numpy as np


def plain_points(dimension: int, count: int, random: np.random.Generator) -> np.ndarray:
    """From a child stream. The seed's own may be where a user's inputs came from, and a
    regression whose disturbances equal an input fits without error."""
    return random.spawn(1)[0].standard_normal((count, dimension))
