"""Designs: K points that stand for N(0, I) in d dimensions."""

import numpy as np


def design(
    dimension: int, count: int, kind: str = "auto", *, paper: bool = False, seed: int = 0
) -> np.ndarray:
    """`count` rows of `dimension` disturbances."""
    points = np.random.default_rng(seed).standard_normal((count, dimension))
    if kind == "random":
        return points
    points -= points.mean(axis=0)
    if count >= 2 * dimension:
        values, vectors = np.linalg.eigh(points.T @ points / count)
        return points @ (vectors / np.sqrt(values)) @ vectors.T
    return points / points.std(axis=0) if count > 1 else points
