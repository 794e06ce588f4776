"""An optimised experiment in words and tables."""

from collections.abc import Iterator, Sequence

from estimable.report.blocks import Answer, Block, Paragraph, Table
from estimable.report.reading import quantities
from estimable.report.text.advice import repairs
from estimable.report.text.answer import answer
from estimable.report.text.tables import CRAMER_RAO
from estimable.report.words import MISSING, listing, number, plain
from estimable.results.check import Quantity
from estimable.results.optimize import Arm, Optimum

_DIGITS = 9  # the search has already rounded as far as it may
_WIDTH = 76
_MOST_SHOWN = 60  # values of one list


def overview(result: Optimum) -> list[Block]:
    blocks: list[Block] = [_answer(result), *map(Paragraph, result.notes)]
    if result.improved:
        blocks += _changes(result)
    blocks.append(_errors(result))
    which = "with the new experiment" if result.improved else "as it stands"
    blocks += [answer(result.horizon, which), *repairs(result.horizon)]
    if result.improved and not result.settings.over:
        blocks.append(
            Paragraph(
                "This is best at the assumed values. If you are unsure of one, try --over; "
                "measurements that coincide also leave no check of the model's form."
                if _coincide(result)
                else "This is best at the assumed values. If you are unsure of one, try --over."
            )
        )
    return blocks


def method(result: Optimum) -> str:
    how = "exactly" if result.exact else "from the scores of design data sets, the same for all"
    return (
        f"The search compared {result.candidates:,} experiments by {_criterion(result)}. It "
        "exchanged one value at a time from many starts, as in Meyer and Nachtsheim (1995), and "
        f"polished the best (seed {result.settings.seed}). The Fisher information behind the "
        f"efficiency was computed {how}. The verdicts and the errors are those of a quick check."
    )


def arm_name(arms: Sequence[Arm], index: int) -> str:
    return plain(arms[index].name or "") or (f"experiment {index + 1}" if arms[1:] else "")


def _criterion(result: Optimum) -> str:
    settings, said = result.settings, "the determinant of the information"
    if settings.subjects:
        said = f"the squared relative error{'s' * bool(settings.subjects[1:])} of "
        said += listing(settings.subjects)
    ranges = [f"{name} from {low:g} to {high:g}" for name, (low, high) in settings.over.items()]
    return f"{said}, averaged over {listing(ranges)}" if ranges else said


def _answer(result: Optimum) -> Answer:
    before, after = quantities(result.horizon_before), quantities(result.horizon)
    asked = result.settings.subjects or list(result.horizon.parameters)
    lost = [name for name in asked if after[name].observable is False]
    gained = [name for name in asked if before[name].observable is False and name not in lost]
    if result.efficiency is None and gained:
        reason = f"No amount of data from the old experiment determines {listing(gained)}."
        return Answer(
            f"now {listing(gained)} can be estimated", reason, "caution" if lost else "good"
        )
    if result.efficiency is None:
        reason = f"No experiment that was tried determines {listing(lost or asked)}."
        return Answer("out of reach", f"{reason} Measure more, or let more vary.", "bad")
    if not result.improved:
        reason = f"By {_criterion(result)}, none that was tried does better than yours."
        return Answer("keep your experiment", reason, "good")
    times = number(result.efficiency, 3 if result.efficiency > 1.01 else 6)
    reason = (
        f"By {_criterion(result)}, the old experiment needs {times} times the data to do as well."
    )
    return Answer(f"{times} times as efficient", reason, "good")


def _changes(result: Optimum) -> Iterator[Paragraph]:
    varied = result.settings.vary
    for i, (old, new) in enumerate(zip(result.experiments_before, result.experiments, strict=True)):
        arm = arm_name(result.experiments, i)
        if not new.series:
            yield Paragraph(f"Leave out {arm}.")
            continue
        lines = _entry("series", old.series, new.series) if "series" in varied else []
        for name, value in new.constants.items():
            lines += _entry(name, old.constants[name], value)
        was, now = (a.at if isinstance(a.at, dict) else {"": a.at} for a in (old, new))
        for name in now if "at" in varied else ():
            lines += _entry(f"at.{name}" if name else "at", was[name], now[name])
        if lines:
            yield Paragraph(f"In {arm}:" if arm else "The new experiment:", lines)
    was, inputs = result.model_before.get("inputs", {}), result.inputs.items()
    if lines := [
        line for name, u in inputs if name in varied for line in _entry(name, was[name], u)
    ]:
        yield Paragraph("The new inputs:", lines)


def _entry(key: str, old: object, new: object) -> list[str]:
    """As a model file has it, with the old value in a comment."""
    line, comment = (
        f"{key} = {_value(new)}",
        "# as it was" if old == new else f"# was {_value(old)}",
    )
    return [f"{line} {comment}"] if len(line + comment) < _WIDTH else [line, comment]


def _value(value: object) -> str:
    if isinstance(value, list):
        more = f", … ({len(value)} values)" if value[_MOST_SHOWN:] else ""
        return f"[{', '.join(map(_value, value[:_MOST_SHOWN]))}{more}]"
    return number(value, _DIGITS) if isinstance(value, int | float) else "steady state"


def _errors(result: Optimum) -> Table:
    before, after = quantities(result.horizon_before), quantities(result.horizon)

    def cells(quantity: Quantity) -> list[str]:
        if quantity.observable is False:
            return ["lost", MISSING]
        sd, truth = quantity.crlb_sd, quantity.truth
        return [number(sd), f"{number(100 * sd / abs(truth))}%" if sd and truth else MISSING]

    sides = [before, after] if result.improved else [after]
    rows = [
        [
            name,
            number(after[name].truth, 6),
            *(cell for side in sides for cell in cells(side[name])),
        ]
        for name in after
    ]
    labels = (
        ["CR sd before", "relative", "CR sd after", "relative"]
        if result.improved
        else ["CR sd", "relative"]
    )
    lost = " Lost: it cannot be estimated." * any("lost" in row[2:] for row in rows)
    return Table("Errors", ["parameter", "truth", *labels], rows, note=f"{CRAMER_RAO}.{lost}")


def _coincide(result: Optimum) -> bool:
    lists = [
        own
        for a in result.experiments
        for own in (a.at.values() if isinstance(a.at, dict) else [a.at])
    ]
    return "at" in result.settings.vary and any(len(set(own)) < len(own) for own in lists)
