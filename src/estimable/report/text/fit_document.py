"""What the terminal and the page say of a fit."""

from collections.abc import Callable, Iterable, Iterator
from itertools import repeat

from estimable.report.blocks import Answer, Block, Heading, Paragraph, Table
from estimable.report.reading import quantities
from estimable.report.text import tables
from estimable.report.text.advice import repairs
from estimable.report.text.answer import answer
from estimable.report.text.methods import decision
from estimable.report.text.precision import weak_advice
from estimable.report.words import MISSING, listing, number, to_precision
from estimable.results.fit import Estimate, Fit, Panel, TimeColumn

_MOST_AHEAD = 12  # steps of a forecast that are listed


def overview(result: Fit) -> list[Block]:
    if result.evaluated:
        unfitted = Paragraph("These are the model's own values: nothing was estimated or judged.")
        return [
            _estimates(result),
            *_time(result),
            *_forecast(result),
            unfitted,
            *map(Paragraph, result.notes),
        ]
    failed = Answer("no maximum found", "The values below are where the search ended.", "bad")
    return [
        *([] if result.converged else [failed]),
        *([answer(result.diagnosis, "at the fitted values")] if _is_judged(result) else []),
        _estimates(result),
        *_time(result),
        *_forecast(result),
        Heading("What to do"),
        *_advice(result),
    ]


def _is_judged(result: Fit) -> bool:
    return result.converged or result.verdict != "inconclusive"


def _sample(result: Fit) -> str:
    def total(panels: Iterable[Panel], test: Callable[[float | None], object]) -> int:
        rows = (
            pair
            for panel in panels
            for pair in zip(panel, result.counts or repeat(1), strict=False)
        )
        return sum(count * sum(bool(test(cell)) for cell in row) for row, count in rows)

    size = total(result.data.values(), lambda cell: cell is not None)
    series = sum(result.counts) or len(result.series)
    remarks = {"censored": total(result.censored.values(), bool)}
    if not (result.time and result.time.counted):  # at free times, nothing can be missing
        remarks["missing"] = total(result.data.values(), lambda cell: cell is None)
    said = ", ".join(f"{count} {kind}" for kind, count in remarks.items() if count)
    caption = f"{size} observation{'s' * (size != 1)}" + f" in {series} series" * (series > 1)
    return caption + f" ({said})" * bool(said)


def _time(result: Fit) -> Iterator[Paragraph]:
    match result.time:
        case TimeColumn(column=column, step=str(step), absent=absent):
            gaps = f"{absent or 'no'} step{'s are' if absent > 1 else ' is'} absent"
            yield Paragraph(f"Time is read from '{column}': a step is {step}, and {gaps}.")
        case TimeColumn(column=column, counted=str(counted)):
            yield Paragraph(f"Time is read from '{column}', and counts {counted}.")
        case TimeColumn(column=column):
            yield Paragraph(f"The rows are in the order of '{column}', and dt gives each step.")


def _estimates(result: Fit) -> Table:
    verdicts, rows = quantities(result.diagnosis), []
    for name, each in result.estimates.items():
        estimate = to_precision(each.estimate, each.sd)
        rows.append(
            [
                tables.label(result.diagnosis, name) if name in verdicts else name,
                f"({estimate})" if each.observable is False else estimate,
                "on bound" if each.on_bound else number(each.sd),
                _interval(each) + " *" * (each.interval == "curvature"),
                tables.status(verdicts[name]) if name in verdicts else "yes",
            ]
        )
    caption = _sample(result)
    if result.log_likelihood is not None:
        caption += f", log likelihood {result.log_likelihood:.2f}"
    if result.aic is not None and result.bic is not None:
        caption += f", AIC {result.aic:.1f}, BIC {result.bic:.1f}"
    if result.evaluated:
        return Table(caption, ["parameter", "value"], [row[:2] for row in rows])
    lost = any(each.observable is False for each in verdicts.values())
    note = "An estimate in brackets is one of many that fit equally well." * lost
    if any(each.interval == "curvature" for each in result.estimates.values()):
        note = f"{note} * From the curvature, since a profile would be slow.".strip()
    header = ["parameter", "estimate", "sd", "95% interval", "observable"]
    return Table(caption, header, rows, note=note).without_empty_columns()


def _forecast(result: Fit) -> Iterator[Table]:
    rows, is_whole = [], len(result.series) < 2
    for name, each in result.forecast.items():
        steps = list(enumerate(zip(each.mean[0], each.lower[0], each.upper[0], strict=True), 1))
        is_whole &= len(steps) <= _MOST_AHEAD
        for ahead, (mean, lower, upper) in [*steps[:-1][: _MOST_AHEAD - 1], steps[-1]]:
            width = None if lower is None or upper is None else upper - lower
            figures = [to_precision(figure, width) for figure in (mean, lower, upper)]
            rows.append([name, str(ahead), figures[0], " to ".join(figures[1:])])
    if rows:
        caption = f"Forecast of series {result.series[0]}" if result.series[1:] else "Forecast"
        note = "The limits take the parameters as known."
        note += " The JSON has every step of every series." * (not is_whole)
        yield Table(caption, ["variable", "steps ahead", "mean", "95% limits"], rows, note=note)


def _interval(each: Estimate) -> str:
    lower, upper = (to_precision(end, each.sd, 2) for end in (each.lower, each.upper))
    if each.lower is None and each.upper is None:
        return "any value" if each.interval == "profile" else MISSING
    if each.lower is None or each.upper is None:
        return f"below {upper}" if each.lower is None else f"above {lower}"
    return f"{lower} to {upper}"


def _advice(result: Fit) -> Iterator[Paragraph]:
    findings = repairs(result.diagnosis) if _is_judged(result) else []
    findings += [*map(Paragraph, result.notes), *weak_advice(result.diagnosis)]
    yield from findings or [Paragraph("Nothing needs repair.")]
    yield Paragraph("All this assumes that the model is right: compare its fit with the data.")


def method(result: Fit) -> Iterator[str]:
    if result.evaluated:
        yield f"The likelihood was computed at the model's values. Method: {result.likelihood}."
    else:
        yield from _search(result)
    if result.likelihood_error is not None:
        yield f"A finer method moves the log likelihood by {number(result.likelihood_error, 1)}."
    if result.predicted_by:
        yield f"Predictions and residuals were computed {result.predicted_by}."


def _search(result: Fit) -> Iterator[str]:
    yield (
        "The parameters were estimated by maximising the likelihood, times any stated priors, "
        f"with any hidden states integrated out. Method: {result.likelihood}. Of {result.starts} "
        f"searches, {result.agreeing_starts} reached this maximum. Standard deviations come from "
        "the curvature there."
    )
    if any(each.interval == "profile" for each in result.estimates.values()):
        yield "Intervals hold the values whose profile lies within 1.92 of the maximum."
    if names := [name for name, each in result.estimates.items() if each.interval == "curvature"]:
        yield (
            f"The intervals of {listing(names)} come from the curvature, on the log or logit "
            "scale for a bounded parameter."
        )
    yield (
        "Observability was assessed at the fitted values, on data sets simulated with the table's "
        "own inputs and gaps, after the design data papers of Hanebeck and Czado."
    )
    yield from decision(result.diagnosis)
