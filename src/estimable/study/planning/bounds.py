"""The size at which the Cramér-Rao bound meets a target, or what stands in the way."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from estimable.report.words import listing, number
from estimable.results.plan import Target
from estimable.study.planning.search import USUAL_RATE, Excess, rate, smallest_meeting
from estimable.study.planning.sizes import Sizes

_LEVEL = 0.15  # a rate below this, over a long stretch, is an error that levels off
_APART = 2  # the least ratio of the sizes from which a floor is judged
_NO_GAIN, _NOISES = 1e-6, 16  # of the information: rounding, and some times the search's noise
_FADING = 0.5  # of the earlier gain in information: a later one below it is dying out
_BROKEN = Excess(0.0)  # sends the search back to sizes that can be computed


def with_bound(sizes: Sizes, name: str, target: Target) -> Target:
    """The target with its `crlb_size` or its obstacle; with neither if it has no bound."""
    seen: dict[int, Excess] = {}

    def measure(size: int) -> Excess:
        if (bounds := sizes.bounds(size)).doubt:
            return _BROKEN._replace(noise=0.2) if size > sizes.first else Excess(math.inf)
        sd, error = (found := bounds.quantities[name]).crlb_sd, found.crlb_sd_error
        if not found.observable or sd is None:
            seen[size] = Excess(math.inf)
        else:
            # The stated error is that of random data sets, which a design beats by far.
            seen[size] = Excess(sd / target.rmse, (error or 0) / sd / 4 if sd else 0)
        return seen[size]

    def hopeless(trials: Mapping[int, Excess]) -> bool:
        size = max(trials)
        if math.isinf(trials[size].ratio):
            has_ridge = name in (found := sizes.bounds(size)).quantities and found.has_ridge
            return size >= (sizes.last_hope if has_ridge else sizes.settled)
        return size >= (sizes.settled if sizes.bounds(size).has_ridge else sizes.far) and (
            (_floor(seen) or 0) > 1 or _extrapolated(seen) > 3 * sizes.largest
        )

    size = smallest_meeting(measure, sizes.cure() or sizes.first, sizes.largest, hopeless)
    if size in seen:
        return target.model_copy(update={"crlb_size": size})
    if size is not None and seen and size > sizes.settled and (_floor(seen) or 0) > 1:
        size = None  # a floor stands, though the model breaks down far beyond it
    if size is not None or not seen:
        return target.model_copy(update=_breakdown(sizes, size or sizes.first))
    return target.model_copy(update=_obstacle(sizes, name, target, seen))


def size_range(sizes: Sizes, name: str, size: int, ratio: float, margin: float) -> tuple[int, int]:
    """Where the target is met, if its error at `size` is `ratio` times it, within `margin`."""
    curve = {
        n: Excess(sd, 0.005)
        for n, found in sizes.found.items()
        if not found.doubt and (sd := found.quantities[name].crlb_sd)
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
    found, label = sizes.found[size], sizes.label(size)
    quantity, ridge = found.quantities[name], sizes.diagnoses[sizes.first].horizon.ridge
    if not quantity.observable:
        if not found.has_ridge or sizes.ends_early(size):
            return out_of_data(sizes, f"There {name} cannot be estimated yet.")
        parameters = sizes.model.structure.parameters
        moving = [each for each in parameters if not found.quantities[each].observable]
        reach = "however many there are" if ridge and ridge.never == moving else f"even at {label}"
        reason = (
            f"{name} moves along a ridge: other values of {listing(moving)} give exactly the same "
            f"data, {reach}. More data of this kind will not help: estimable check says what would."
        )
        return {"obstacle": "ridge", "reason": reason}
    if quantity.crlb_sd is None:
        return {}
    said = f"At {label} the Cramér-Rao sd of {name} is {number(quantity.crlb_sd)}"
    if (floor := _floor(seen) or 0) > 1 and not sizes.ends_early(size):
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
    reason = f"The search cannot go on at {sizes.label(size)}. {sizes.bounds(size).doubt}"
    return {"obstacle": "numerical", "reason": reason}


def _extrapolated(seen: Mapping[int, Excess]) -> float:
    """The size that meets the target at the present rate; 0 while that rate is unknown or low."""
    size = max(seen)
    if len(seen) < 2 or (speed := rate(seen, size)) < _LEVEL:
        return 0
    speed = USUAL_RATE if abs(speed - USUAL_RATE) < 0.05 else speed
    return size * math.exp(min(math.log(seen[size].ratio) / speed, 200))


def _floor(seen: Mapping[int, Excess]) -> float | None:
    """The limit of an error that has levelled off, from what is left of the information's growth.

    Information that grows like log(size) gains as much in each doubling, and has no limit.
    """
    sizes: list[int] = []
    for size in sorted(seen, reverse=True):
        if math.isfinite(seen[size].ratio) and (not sizes or _APART * size <= sizes[-1]):
            sizes.append(size)
    if len(sizes) < 2 or sizes[0] < max(seen):
        return None
    last, spans = seen[sizes[0]], -np.diff(np.log(sizes[:3]))
    information = np.array([seen[size].ratio ** -2 for size in sizes[:3]])
    late, *early = -np.diff(information) / spans  # the gain for each factor of e
    if late * spans[0] <= (_NO_GAIN + _NOISES * last.noise) * information[0]:
        return last.ratio
    if not early or late > _FADING * early[0]:
        return None
    fading = math.log(early[0] / late) / spans.mean()
    limit = information[0] + late * spans[0] / math.expm1(fading * spans[0])
    return limit**-0.5
