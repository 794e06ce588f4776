"""Draw the states of an SDE at the end of a step.

A design gives one normal score for each Wiener process: its whole change over the step. What the
process does in between is filled in by halving, with scores that are a hash of the given one.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from scipy.special import ndtri

from estimable.arrays import Floats
from estimable.numerics.refine import refine
from estimable.numerics.sde.scheme import CLOCK, LENGTH, Sde
from estimable.symbolic.backend import Array, Backend
from estimable.symbolic.evaluate import Program

HALVINGS = range(1, 10)
# Paths count as settled when they agree to this share of a step's noise. Their distributions then
# agree far better, since that error falls with the square of a substep.
SETTLED = 0.03


@dataclass(frozen=True)
class Paths:
    """A block of the states before, the time then, the duration, the scores and the held values."""

    sde: Sde

    def parts[T](self, args: Sequence[T]) -> tuple[list[T], T, T, list[T], list[T]]:
        size, rest = len(self.sde.states), len(args) - len(self.sde.held)
        return [*args[:size]], args[size], args[size + 1], [*args[size + 2 : rest]], [*args[rest:]]

    def evaluate(self, backend: Backend, args: Sequence[Array], keys: Sequence[int]) -> list[Array]:
        sde, (step, spreads) = self.sde, _programs(self.sde)
        before, start, duration, scores, held = self.parts(np.broadcast_arrays(*args))
        known = dict(zip(sde.held, held, strict=True))
        sizes = spreads(known | {CLOCK: start} | dict(zip(sde.states, before, strict=True)))
        noise = np.array(np.broadcast_arrays(start, *sizes)[1:]) * np.sqrt(duration)

        @cache
        def ends(halvings: int) -> Floats:
            states, length = before, duration / 2**halvings
            for k, own in enumerate(_halved(np.array(scores, float), halvings)):
                values = zip([*sde.states, *sde.scores], [*states, *own], strict=True)
                states = step(known | dict(values) | {CLOCK: start + k * length, LENGTH: length})
            return np.array(states)

        def size(gaps: Floats) -> float:
            # A state with no noise of its own gets some from the others, and so has its own test.
            unit = np.where(noise > 0, noise, SETTLED * np.abs(ends(HALVINGS[0]) - before))
            shares = np.where(gaps == 0, 0, np.fmin(np.abs(gaps) / unit, 1))
            return float(shares.mean()) if np.isfinite(gaps).all() else np.inf

        found = ends(refine(HALVINGS, ends, SETTLED, size).finer)
        return [found[key] for key in keys]

    def partial(self, key: int, position: int) -> Hashable:
        raise NotImplementedError("a drawn path has no derivative")


@lru_cache(maxsize=16)
def _programs(sde: Sde) -> tuple[Program, Program]:
    return Program(sde.ends), Program(sum(own * own for own in row) ** 0.5 for row in sde.spreads)


def _halved(scores: Floats, halvings: int) -> Floats:
    """The scores of 2^halvings equal substeps, on a new first axis: Lévy's construction."""
    parts = scores[None]
    for _ in range(halvings):
        counters = np.arange(len(parts), 2 * len(parts), dtype=np.uint64)
        between = _hashed(scores, counters.reshape(-1, *[1] * scores.ndim))
        pairs = np.stack([parts + between, parts - between], axis=1) / np.sqrt(2)
        parts = pairs.reshape(-1, *scores.shape)
    return parts


def _hashed(scores: Floats, counters: Array) -> Floats:
    """Standard normal values that are as good as independent of the scores, by SplitMix64."""
    bits = scores.view(np.uint64) + counters * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(ndtri(((bits >> np.uint64(12)) + 0.5) / 2**52))
