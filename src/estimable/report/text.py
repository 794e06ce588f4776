"""A check in the terminal, in two parts so that the verdict need not wait for the fits."""

from rich.text import Text

from estimable.report import tables
from estimable.report.advice import advice
from estimable.report.answer import answer, context
from estimable.report.blocks import Block, Heading, Paragraph
from estimable.report.reading import fitted, longest, quantities, title
from estimable.report.terminal import render
from estimable.results.check import Check

_MOST_ROWS = 24  # past this, the table shows one estimator


def verdict_text(result: Check) -> Text:
    """The title and the answer. Reads nothing that the fits add."""
    return render([Heading(title(result)), answer(longest(result)), *context(result)])


def details_text(result: Check) -> Text:
    """The tables and the advice."""
    horizon = longest(result)
    estimators = list(fitted(horizon))
    crowded = len(estimators) > 1 and len(estimators) * len(quantities(horizon)) > _MOST_ROWS
    shown = estimators[:1] if crowded else estimators
    blocks: list[Block] = [tables.estimates_table(horizon, shown, ["bias", "rmse"])]
    if crowded:
        blocks.append(Paragraph("For the other estimators, use --out or --json."))
    blocks += tables.twins_table(horizon)
    blocks += (tables.paper_tables if result.settings.paper else tables.horizons_table)(result)
    blocks += tables.states_table(horizon, estimators)
    parts = [render(blocks)]
    if horizon.estimators:
        fits: list[Block] = [Heading(f"Fits at T = {horizon.T}"), *tables.fits_paragraphs(horizon)]
        parts.append(Text("\n").join(render([block]) for block in fits))
    parts.append(render([Heading("What to do"), *advice(result)]))
    return Text("\n\n").join(parts)
