"""Find the smallest size that is good enough, in few trials."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

USUAL_RATE = 0.5  # errors fall like size ** -rate
_LONGEST_STRIDE = 8


class Excess(NamedTuple):
    """An error as a multiple of its target: infinite where there is none."""

    ratio: float
    noise: float = 0.0  # a relative difference too small to pursue


def first_true(holds: Callable[[int], bool], low: int, high: int) -> int:
    """The smallest size above `low` at which it holds, as it does at `high`. Small ones first."""
    while high - low > 1:
        size = min(max(2 * low, 1), (low + high) // 2)
        low, high = (low, size) if holds(size) else (size, high)
    return high


def smallest_meeting(
    measure: Callable[[int], Excess],
    start: int,
    largest: int,
    hopeless: Callable[[Mapping[int, Excess]], bool],
) -> int | None:
    """Follows the power law through the trials so far, and bisects where that is slow."""
    seen: dict[int, Excess] = {}
    low, high, size = 0, None, start
    while True:
        last = seen[size] = measure(size)
        low, high = (low, size) if last.ratio <= 1 else (size, high)
        if high is None:
            if size == largest or hopeless(seen):
                return None
        elif high - low == 1 or (low and high - low <= seen[high].noise * high):
            return high
        elif seen[high].ratio >= 1 - seen[high].noise and rate(seen, high) > USUAL_RATE / 2:
            return high  # on a flatter curve, the same error is also reached much earlier
        guess = size * _stride(last, rate(seen, size))
        if low and high and (math.isinf(seen[low].ratio) or (len(seen) > 3 and len(seen) % 2)):
            guess = math.sqrt(low * high)
        size = max(low + 1, min(math.ceil(guess), high - 1 if high else largest))


def rate(seen: Mapping[int, Excess], size: int) -> float:
    """How fast the error falls here, from the nearest trial that differs by more than noise."""
    here = seen[size]
    if not 0 < here.ratio < math.inf:
        return USUAL_RATE
    spans = {
        math.log(other / size): math.log(here.ratio / there.ratio)
        for other, there in seen.items()
        if 0 < there.ratio < math.inf and abs(math.log(other / size)) > 0.05 + 20 * here.noise
    }
    if not spans:
        return USUAL_RATE
    nearest = min(spans, key=abs)
    return max(spans[nearest] / nearest, 0.02)


def _stride(excess: Excess, speed: float) -> float:
    if math.isinf(excess.ratio):
        return _LONGEST_STRIDE / 2
    wanted = math.log(max(excess.ratio * (1 + excess.noise / 2), 1e-300)) / speed
    longest = math.log(_LONGEST_STRIDE)
    return math.exp(min(max(wanted, -longest), longest))
