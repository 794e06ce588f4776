"""What to do about a verdict, in the same words for the terminal and the page."""

from collections.abc import Iterator

from estimable.report.blocks import Paragraph
from estimable.report.reading import longest
from estimable.report.text.precision import precision_advice
from estimable.report.text.ridges import ridge_advice
from estimable.report.text.tables import twin_value
from estimable.report.words import listing, sentence
from estimable.results.check import Check, Horizon

CAVEAT = "All this assumes these true values and an exact model: real data can do worse."
_MOST_POINTS = 3  # on precision, in the terminal
_MOST_TWINS = 3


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
    can_fit = any(each.crlb_sd or not each.weak for each in horizon.parameters.values())
    if (
        result.settings.quick
        and can_fit
        and horizon.verdict in ("observable", "locally observable")
    ):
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
        yield from ridge_advice(horizon, horizon.ridge)
    elif horizon.verdict == "not observable":
        yield Paragraph(
            "Data like these single out no best estimate. Try a longer series, measure another "
            "variable, or fix a parameter at a known value."
        )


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
