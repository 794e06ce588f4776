"""The size at which the Cramér-Rao bound meets a target, or what stands in the way."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from estimable.report.reading import quantities
from estimable.report.words import listing, number
from estimable.results.plan import Target
from estimable.study.planning.search import USUAL_RATE, Excess, rate, smallest_meeting
from estimable.study.planning.sizes import Sizes

_LEVEL = 0.15  # a rate below this, over a long stretch, is an error that levels off
_BROKEN = Excess(0.0)  # sends the search back to sizes that can be computed


def with_bound(sizes: Sizes, name: str, target: Target) -> Target:
    """The target with its `crlb_size` or its obstacle; with neither if it has no bound."""
    seen: dict[int, Excess] = {}

    def measure(size: int) -> Excess:
        horizon = sizes.horizon(size)
        if horizon is None or horizon.verdict == "inconclusive":
            return _BROKEN._replace(noise=0.2) if size > sizes.first else Excess(math.inf)
        sd, error = (found := quantities(horizon)[name]).crlb_sd, found.crlb_sd_error
        if not found.observable or sd is None:
            seen[size] = Excess(math.inf)
        else:
            # The stated error is that of random data sets, which a design beats by far.
            seen[size] = Excess(sd / target.rmse, (error or 0) / sd / 4 if sd else 0)
        return seen[size]

    def hopeless(trials: Mapping[int, Excess]) -> bool:
        size = max(trials)
        return size >= sizes.settled and (
            math.isinf(trials[size].ratio)
            or (_floor(seen) or 0) > 1
            or _extrapolated(seen) > 3 * sizes.largest
        )

    size = smallest_meeting(measure, sizes.cure() or sizes.first, sizes.largest, hopeless)
    if size in seen:
        return target.model_copy(update={"crlb_size": size})
    if size is not None or not seen:
        return target.model_copy(update=_breakdown(sizes, size or sizes.first))
    return target.model_copy(update=_obstacle(sizes, name, target, seen))


def size_range(sizes: Sizes, name: str, size: int, ratio: float, margin: float) -> tuple[int, int]:
    """Where the target is met, if its error at `size` is `ratio` times it, within `margin`."""
    curve = {
        n: Excess(sd, 0.005)
        for n, found in sizes.diagnoses.items()
        if (sd := quantities(found.horizon)[name].crlb_sd)
    }
    speed = rate(curve, size) if size in curve else USUAL_RATE
    low, high = (size * max(ratio + side * margin, 0) ** (1 / speed) for side in (-1, 1))
    # The search has seen the size below fail, which no smooth curve knows of a sudden drop.
    low = max(low, (size - 1) * max(1 - 2 * margin, 0) ** (1 / speed))
    return min(max(math.ceil(low), 1), size), max(min(math.ceil(high), sizes.largest), size)


def out_of_data(sizes: Sizes, said: str) -> dict[str, Any]:
    if sizes.inputs_end:
        reason = f"The inputs end at {sizes.label(sizes.largest)}. {said} Extend the inputs."
        return {"obstacle": "inputs", "reason": reason}
    reason = f"The search stops at its maximum, {sizes.label(sizes.largest)}. {said}"
    return {"obstacle": "maximum", "reason": reason}


def _obstacle(
    sizes: Sizes, name: str, target: Target, seen: Mapping[int, Excess]
) -> dict[str, Any]:
    size = max(seen)
    horizon, label = sizes.diagnoses[size].horizon, sizes.label(size)
    quantity, ridge = quantities(horizon)[name], horizon.ridge
    if not quantity.observable:
        if ridge is None or (ridge.cured_at and sizes.over == "T"):
            return out_of_data(sizes, f"There {name} cannot be estimated yet.")
        moving = dict.fromkeys(each for direction in ridge.directions for each in direction)
        reason = (
            f"{name} moves along a ridge: other values of {listing(moving)} give exactly the same "
            f"data, even at {label}. More data of this kind will not help."
        )
        return {"obstacle": "ridge", "reason": reason}
    if quantity.crlb_sd is None:
        return {}
    said = f"At {label} the Cramér-Rao sd of {name} is {number(quantity.crlb_sd)}"
    if (floor := _floor(seen) or 0) > 1:
        floor *= target.rmse
        reason = (
            f"The error of {name} levels off near {number(floor, 2)}, above its target of "
            f"{number(target.rmse)}: later observations say almost nothing about it. "
            "More series would help, where a longer one does not."
        )
        return {"obstacle": "floor", "reason": reason, "floor": floor}
    said += f", above its target of {number(target.rmse)}."
    if 0 < (needed := _extrapolated(seen)) < 1e15:
        said += f" At this rate it takes about {sizes.label(math.ceil(float(f'{needed:.2g}')))}."
    return out_of_data(sizes, said)


def _breakdown(sizes: Sizes, size: int) -> dict[str, Any]:
    horizon = sizes.horizon(size)
    cause = horizon.reason if horizon else sizes.failures[size].cause
    reason = f"The search cannot go on at {sizes.label(size)}. {cause}"
    return {"obstacle": "numerical", "reason": reason}


def _extrapolated(seen: Mapping[int, Excess]) -> float:
    """The size that meets the target at the present rate; 0 while that rate is unknown or low."""
    size = max(seen)
    if len(seen) < 2 or (speed := rate(seen, size)) < _LEVEL:
        return 0
    speed = USUAL_RATE if abs(speed - USUAL_RATE) < 0.05 else speed
    return size * math.exp(min(math.log(seen[size].ratio) / speed, 200))


def _floor(seen: Mapping[int, Excess]) -> float | None:
    """The limit of an error that has levelled off, from variance = floor**2 + c / size."""
    size = max(seen)
    earlier = [n for n, each in seen.items() if 4 * n <= size and math.isfinite(each.ratio)]
    if not earlier or math.isinf(seen[size].ratio):
        return None
    start = max(earlier)
    if math.log(seen[start].ratio / seen[size].ratio) > _LEVEL * math.log(size / start):
        return None
    tail = [(n, *each) for n, each in seen.items() if n >= start and math.isfinite(each.ratio)]
    lengths, ratios, noises = np.array(tail).T
    weights = 1 / (noises + 1e-3)
    slope, level = np.polyfit(start / lengths, ratios**2, 1, w=weights)
    # An error cannot rise with more data, so a rise is noise.
    return math.sqrt(max(level, 0) if slope > 0 else np.average(ratios**2, weights=weights**2))
