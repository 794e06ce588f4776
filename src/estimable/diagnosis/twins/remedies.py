"""Inequalities that keep the truth and shut out its twins."""

from collections.abc import Iterator, Sequence
from itertools import permutations

import numpy as np

from estimable.arrays import Flags, Floats


def remedies(names: Sequence[str], truth: Floats, twins: Floats) -> list[str]:
    """For each twin that is left, the most natural inequality that excludes it."""
    chosen = []
    while len(twins):
        text, excluded = next(c for c in _candidates(names, truth, twins) if c[1][0])
        chosen.append(text)
        twins = twins[~excluded]
    return chosen


def _candidates(names: Sequence[str], truth: Floats, twins: Floats) -> Iterator[tuple[str, Flags]]:
    twin = twins[0]

    def close(a: Floats, b: Floats) -> Flags:
        return np.isclose(a, b, rtol=1e-5, atol=0)

    def bound(i: int, at: float) -> tuple[str, Flags]:
        side = np.sign(truth[i] - at)
        return f"{names[i]} {'>' if side > 0 else '<'} {at:.12g}", side * (twins[:, i] - at) < 0

    moved = ~close(twin, truth)
    for i in np.flatnonzero(moved & close(twin, -truth)).tolist():
        yield bound(i, 0)
    for i, j in permutations(np.flatnonzero(moved).tolist(), 2):
        if truth[i] > truth[j] and close(twin[[i, j]], truth[[j, i]]).all():
            yield f"{names[i]} > {names[j]}", twins[:, i] < twins[:, j]
    for i in np.flatnonzero(moved & close(twin * truth, np.ones(1))).tolist():
        yield bound(i, np.sign(truth[i]))
    # Else a round number near the middle, for the parameter that differs most.
    i = int(np.argmax(np.abs(twin - truth) / (np.abs(twin) + np.abs(truth) + 1e-300)))
    digits = 1 - int(np.floor(np.log10(abs(twin[i] - truth[i]))))
    yield bound(i, round((twin[i] + truth[i]) / 2, digits))
