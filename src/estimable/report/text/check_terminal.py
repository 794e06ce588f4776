"""A check in the terminal, in two parts so that the verdict need not wait for the fits."""

from rich.text import Text

from estimable.report.blocks import Block, Heading, Paragraph
from estimable.report.reading import ascending, fitted, longest, quantities, title
from estimable.report.text import tables
from estimable.report.text.advice import advice
from estimable.report.text.answer import answer, context
from estimable.report.text.terminal import is_narrow, render
from estimable.results.check import Check

_MOST_ROWS = 18  # past this, the table shows one estimator


def verdict_text(result: Check) -> Text:
    """The title and the answer. Reads nothing that the fits add."""
    return render([Heading(title(result)), answer(longest(result)), *context(result)])


def details_text(result: Check) -> Text:
    """One table, where that fits, and the next steps. The page holds the rest."""
    *shorter, horizon = ascending(result)
    estimators = list(fitted(horizon))
    rows = len(quantities(horizon)) + len(horizon.states)
    shown = estimators if len(estimators) * rows <= _MOST_ROWS else estimators[:1]
    blocks: list[Block] = []
    if result.settings.paper:
        blocks += [tables.compact_table(result, shown, []), *tables.paper_tables(result)]
        blocks += tables.fits_paragraphs(horizon)
    elif is_narrow(whole := tables.compact_table(result, shown, shorter[::-1])):
        blocks.append(whole)
    else:
        blocks += [tables.compact_table(result, shown, []), *tables.horizons_table(result)]
    if shown != estimators:
        blocks.append(Paragraph("For the other estimators, use --out or --json."))
    return render([*blocks, Heading("What to do"), *advice(result, brief=True)])
