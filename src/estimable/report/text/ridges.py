"""What a ridge leaves, whether more data can remove it, and what else can."""

from collections.abc import Iterator

from estimable.report.blocks import Paragraph
from estimable.report.text.plateaus import plateau_advice
from estimable.report.words import listing, number
from estimable.results.check import Horizon, Ridge

_MOST_CHOICES = 6  # of sets of parameters to fix, or of states to measure


def ridge_advice(horizon: Horizon, ridge: Ridge) -> Iterator[Paragraph]:
    lost = {name: each for name, each in horizon.parameters.items() if not each.observable}
    ranges = [each.range for each in lost.values()]
    is_plateau = all(ranges) and len(lost) <= len(ridge.directions)
    if not is_plateau:
        yield from _what_is_left(horizon, ridge)
    yield from plateau_advice(horizon)
    # Whether to collect other data comes before how to live with these.
    if said := [*_in_principle(ridge, list(lost)), *_reach(ridge, any(ranges))]:
        yield Paragraph(" ".join(said))
    yield from _other_data(ridge)
    if not is_plateau:
        yield from _repair(horizon, ridge)


def _combinations(horizon: Horizon) -> list[str]:
    """Those that say more than the table does."""
    return [formula for formula in horizon.combinations if formula not in horizon.parameters]


def _what_is_left(horizon: Horizon, ridge: Ridge) -> Iterator[Paragraph]:
    lost = [name for name, q in horizon.parameters.items() if q.observable is False]
    if formulas := _combinations(horizon):
        these = "this combination" if len(formulas) == 1 else "these combinations"
        yield Paragraph(
            f"The data cannot separate {listing(lost)}. They determine "
            f"{'only ' if ridge.complete else ''}{these}:",
            formulas,
        )
    elif ridge.complete or not ridge.directions:
        yield Paragraph(f"The data cannot determine {listing(lost, 'or')}.")
    if not ridge.complete and ridge.directions:
        yield Paragraph(
            f"No simple formula was found for {'the rest of ' if formulas else ''}what can be "
            "estimated. Small changes in these proportions leave the data as they are:",
            [_proportions(direction, lost) for direction in ridge.directions],
        )


def _proportions(direction: dict[str, float], moving: list[str]) -> str:
    # Sizes are in each parameter's own units, so they cannot tell a small step from rounding.
    steps = {name: step for name, step in direction.items() if step and name in moving}
    unit = max(steps.values(), key=abs, default=1.0)
    return ", ".join(
        f"{name} {'+' if step / unit > 0 else ''}{number(step / unit)}"
        for name, step in steps.items()
    )


def _repair(horizon: Horizon, ridge: Ridge) -> Iterator[Paragraph]:
    otherwise = "simplify the model"
    if _combinations(horizon) and ridge.complete:
        each = "each" if _combinations(horizon)[1:] else "the"
        otherwise = f"write the model with {each} combination as one parameter"
    choices = ridge.fix
    if not choices:
        yield Paragraph(f"Fix some of these parameters at known values, or {otherwise}.")
    elif all(len(choice) == 1 for choice in choices):
        names = listing((name for (name,) in choices), "or")
        rest = f", or {otherwise}" if len(choices) > 1 else ", or remove it from the model"
        yield Paragraph(f"Fix {names} at a known value (make it a constant){rest}.")
    else:
        which = "these parameters" if len(choices) == 1 else "one of these sets of parameters"
        yield Paragraph(f"Either {otherwise}, or fix {which} at known values:", _lines(choices))


def _is_for_good(ridge: Ridge) -> bool:
    """Whether all that is lost here is lost in any experiment of this kind."""
    better = ridge.cured_at or ridge.tried_up_to or ridge.vary or ridge.more_times
    return bool(ridge.never and ridge.holds_nearby and not better)


def _in_principle(ridge: Ridge, lost: list[str]) -> Iterator[str]:
    if ridge.never:
        which = (
            "change that"
            if ridge.never == lost and _is_for_good(ridge)
            else f"determine {listing(ridge.never, 'or')}"
        )
        yield (
            "Exact arithmetic proves that no amount of these measurements, at any times, can "
            f"{which}."
        )
    elif ridge.never is not None:
        yield "In principle, these measurements can determine every parameter."


def _reach(ridge: Ridge, has_ends: bool) -> Iterator[str]:
    problem = "the rest of the problem" if ridge.never else "the problem"
    if ridge.cured_at is not None:
        yield f"A longer series removes {problem}: it is gone at T = {ridge.cured_at}."
    elif ridge.tried_up_to is not None:
        yield f"A longer series does not help (tried up to T = {ridge.tried_up_to})."
    if ridge.more_times:
        yield f"Measuring {_either(ridge.more_times)} at further or closer times removes {problem}."
    if ridge.vary:
        inputs = "inputs" if ridge.vary[0][1:] else "input"
        yield (
            f"Giving the {inputs} {_either(ridge.vary)} more distinct values, independently of "
            f"any other input, removes {problem}."
        )
    if has_ends:
        return
    if ridge.holds_nearby is False:
        yield (
            f"{problem.capitalize()} is special to these values. Check again with other plausible "
            "ones, and expect poor estimates close to these."
        )
    elif ridge.never == [] and not (ridge.cured_at or ridge.more_times or ridge.vary):
        yield "That takes other times of measurement, or other values of the inputs."
    elif ridge.holds_nearby and ridge.never is None:
        yield "The problem is the same at nearby parameter values."


def _other_data(ridge: Ridge) -> Iterator[Paragraph]:
    if ridge.dose:
        into = listing(ridge.dose, "or")
        yield Paragraph(f"A further arm with a dose straight into {into} would remove the problem.")
    if ridge.measure[1:] and ridge.measure[0][1:]:
        said = "Measuring one of these sets of states as well would remove the problem:"
        yield Paragraph(said, _lines(ridge.measure))
    elif ridge.measure:
        yield Paragraph(f"Measuring {_either(ridge.measure)} as well would remove the problem.")


def _either(sets: list[list[str]]) -> str:
    return listing(map(listing, sets), "or")


def _lines(sets: list[list[str]]) -> list[str]:
    left_out = len(sets[_MOST_CHOICES:])
    return [
        *map(listing, sets[:_MOST_CHOICES]),
        *[f"({left_out} more in the JSON)"] * bool(left_out),
    ]
