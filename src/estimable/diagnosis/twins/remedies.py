"""Inequalities that keep the truth and shut out its twins."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations

import numpy as np

from estimable.arrays import Flags, Floats
from estimable.results.check import Quantity

OUTSHONE = 0.1  # of the clearest move, in standard deviations
CLOSE = 1e-4  # of the move to a twin: values this close are equal


def remedies(parameters: Mapping[str, Quantity], twins: Floats) -> list[str]:
    """For each twin that is left, the most natural inequality that excludes it."""
    # What moves along a ridge cannot tell its branches apart.
    names = [name for name, each in parameters.items() if each.observable]
    twins = twins[:, [name in names for name in parameters]]
    truth = np.array([parameters[name].truth for name in names], float)
    sd = np.array([parameters[name].crlb_sd or np.inf for name in names], float)
    twins = twins[(np.abs(twins - truth) > CLOSE * np.minimum(sd, np.abs(truth))).any(axis=1)]
    chosen = []
    while len(twins):
        text, excluded = next(c for c in _candidates(names, truth, sd, twins) if c[1][0])
        chosen.append(text)
        twins = twins[~excluded]
    return chosen


def _candidates(
    names: Sequence[str], truth: Floats, sd: Floats, twins: Floats
) -> Iterator[tuple[str, Flags]]:
    """Of each kind, those come first that the data separate best."""
    twin = twins[0]
    moves = np.abs(twin - truth)

    def close(a: Floats, b: Floats, moved: Floats) -> Flags:
        return np.abs(a - b) < CLOSE * moved

    def bound(i: int, at: float) -> tuple[str, Flags]:
        side = np.sign(truth[i] - at)
        return f"{names[i]} {'>' if side > 0 else '<'} {at:.15g}", side * (twins[:, i] - at) < 0

    clearest = np.lexsort((-moves / (np.abs(twin) + np.abs(truth)), -moves / sd)).tolist()
    moved = [i for i in clearest if moves[i] > min(CLOSE * sd[i], CLOSE * abs(truth[i]))]
    for i in moved:
        # The sign of an alias's amplitude is no help, where its frequency is far clearer.
        is_clear = not moves[i] / sd[i] < OUTSHONE * moves[clearest[0]] / sd[clearest[0]]
        if is_clear and close(twin[i], -truth[i], moves[i]):
            yield bound(i, 0)
    for i, j in permutations(moved, 2):
        if close(twin[[i, j]], truth[[j, i]], moves[i]).all():
            i, j = (i, j) if truth[i] > truth[j] else (j, i)
            yield f"{names[i]} > {names[j]}", twins[:, i] < twins[:, j]
    for i in moved:
        if close(twin[i] * truth[i], np.ones(1), moves[i] * abs(truth[i])):
            yield bound(i, np.sign(truth[i]))
    # Else a round number near the middle.
    i = clearest[0]
    yield bound(i, round((twin[i] + truth[i]) / 2, 1 - int(np.floor(np.log10(moves[i])))))
