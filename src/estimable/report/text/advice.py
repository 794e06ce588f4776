"""What to do about a verdict, in the same words for the terminal and the page."""

from collections.abc import Iterator

from estimable.report.blocks import Paragraph
from estimable.report.reading import longest
from estimable.report.text.plateaus import plateau_advice
from estimable.report.text.precision import precision_advice
from estimable.report.text.tables import twin_value
from estimable.report.words import listing, number, sentence
from estimable.results.check import Check, Horizon, Ridge

CAVEAT = "All this assumes these true values and an exact model: real data can do worse."
_MOST_POINTS = 3  # on precision, in the terminal
_MOST_TWINS = 3
_MOST_CHOICES = 6  # of sets of parameters to fix


def advice(result: Check, brief: bool = False) -> list[Paragraph]:
    """The next steps at the largest T, the most pressing first.

    If `brief`, precision waits until the model is repaired, and only its main points appear.
    """
    horizon = longest(result)
    precision = list(precision_advice(result))
    most = None if not brief else 0 if horizon.verdict == "not observable" else _MOST_POINTS
    findings = [*repairs(horizon), *precision[:most]]
    if most and precision[most:]:
        findings.append(Paragraph("The page that --out writes has more on precision."))
    if horizon.verdict == "observable" and not findings:
        findings.append(Paragraph("Nothing needs repair. Check that the errors are small enough."))
    closing = [CAVEAT]
    if horizon.verdict == "observable" and horizon.twin_starts:
        tries = horizon.twin_starts
        closing.append(f"In {tries} tries no other values gave the same data: evidence, not proof.")
    if result.settings.quick and horizon.verdict in ("observable", "locally observable"):
        findings.append(Paragraph("Run without --quick to see the bias and RMSE of actual fits."))
    return [*findings, Paragraph(" ".join(closing))]


def repairs(horizon: Horizon) -> list[Paragraph]:
    """What follows from the verdict alone, at assumed values or at fitted ones."""
    notes = (Paragraph(sentence(note)) for note in horizon.notes)
    return [*_structure(horizon), *_twins(horizon), *_states(horizon), *notes]


def _structure(horizon: Horizon) -> Iterator[Paragraph]:
    if horizon.verdict == "inconclusive":
        yield Paragraph(
            "The calculation could not settle the question, so count this as neither a yes nor "
            "a no. Try another T, values further from their bounds, or a simpler version "
            "of the model."
        )
    elif horizon.ridge:
        lost = [each for each in horizon.parameters.values() if not each.observable]
        if not all(each.range for each in lost) or len(lost) > len(horizon.ridge.directions):
            yield from _what_is_left(horizon, horizon.ridge)
            yield from _repair(horizon, horizon.ridge)
        yield from plateau_advice(horizon)
        yield from _reach(horizon.ridge, any(each.range for each in lost))
    elif horizon.verdict == "not observable":
        yield Paragraph(
            "Data like these single out no best estimate. Try a longer series, measure another "
            "variable, or fix a parameter at a known value."
        )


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
    elif ridge.complete:
        yield Paragraph(f"The data cannot determine {listing(lost, 'or')}.")
    if not ridge.complete:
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
    otherwise = "measure something that depends on them in another way"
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
        lines = [listing(choice) for choice in choices[:_MOST_CHOICES]]
        if left_out := len(choices[_MOST_CHOICES:]):
            lines.append(f"({left_out} more in the JSON)")
        yield Paragraph(f"Either {otherwise}, or fix {which} at known values:", lines)


def _reach(ridge: Ridge, has_ends: bool) -> Iterator[Paragraph]:
    said = []
    if ridge.cured_at is not None:
        said.append(f"A longer series removes the problem: it is gone at T = {ridge.cured_at}.")
    elif ridge.tried_up_to is not None:
        said.append(f"A longer series does not help (tried up to T = {ridge.tried_up_to}).")
    if ridge.holds_nearby and not has_ends:
        said.append("The problem is the same at nearby parameter values.")
    elif ridge.holds_nearby is False and not has_ends:
        said.append(
            "The problem is special to these values. Check again with other plausible "
            "ones, and expect poor estimates close to these."
        )
    if said:
        yield Paragraph(" ".join(said))


def _twins(horizon: Horizon) -> Iterator[Paragraph]:
    if not horizon.equivalent:
        return
    count = len(horizon.equivalent)
    differing = [name for name, parameter in horizon.parameters.items() if not parameter.unique]
    lines = [
        ", ".join(f"{name} = {twin_value(horizon, name, twin[name])}" for name in differing or twin)
        for twin in horizon.equivalent[:_MOST_TWINS]
    ]
    if left_out := count - len(lines):
        lines.append(f"({left_out} more in the JSON)")
    sets = "These values give" if count == 1 else f"These {count} sets of values give"
    yield Paragraph(f"{sets} exactly the same data, so a fit may end there instead:", lines)
    if horizon.twin_remedies:
        rule = "If you know it to be true, add this as a bound or a constraint:"
        yield Paragraph(rule, horizon.twin_remedies)
    else:
        yield Paragraph("Use what you know to set bounds that leave only one.")


def _states(horizon: Horizon) -> Iterator[Paragraph]:
    if lost := [name for name, state in horizon.states.items() if state.observable is False]:
        states = "state" if len(lost) == 1 else "states"
        yield Paragraph(
            f"The hidden {states} {listing(lost)} cannot be recovered from these data, "
            "so do not interpret a fitted path."
        )
