"""What to do about a parameter that the data determine only to a range."""

from collections.abc import Iterator

from estimable.report.blocks import Paragraph
from estimable.report.words import listing, number, to_precision
from estimable.results.check import Horizon


def plateau_advice(horizon: Horizon) -> Iterator[Paragraph]:
    for name, each in horizon.parameters.items():
        if each.range:
            extent = _extent(name, *each.range, "t" in each.compared_with)
            remedy = _remedy(name, each.compared_with, None not in each.range)
            yield Paragraph(f"{extent} {remedy}")


def _extent(name: str, lower: float | None, upper: float | None, in_steps: bool) -> str:
    if lower is None or upper is None:
        reach = f"{number(upper, 6)} down" if lower is None else f"{number(lower, 6)} up"
        return f"Every value of {name} from {reach} fits equally well, so the data only bound it."
    ends = " to ".join(to_precision(end, upper - lower) for end in (lower, upper))
    within = "to within one step" if in_steps and upper - lower <= 1 else "only to a range"
    return f"{name} is determined {within}: every value from {ends} fits equally well."


def _remedy(name: str, compared_with: list[str], is_closed: bool) -> str:
    others = listing((each for each in compared_with if each not in ("t", "time")), "or")
    if is_closed:
        where = f"at more values of {others}" if others else "more often"
        return f"To narrow that, measure {where}, on both sides of the switch that {name} sets."
    if others:
        step = f"take {others} well past the point where {name} takes effect"
    elif compared_with:
        step = f"take measurements on both sides of the time when {name} takes effect"
    else:
        step = f"add conditions under which {name} takes effect"
    return f"To estimate it, {step}. Otherwise make it a constant."
