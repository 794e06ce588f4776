"""A check in the terminal, in two parts so that the verdict need not wait for the fits."""

from collections import Counter
from dataclasses import replace

from rich.text import Text

from estimable.report.blocks import Block, Heading, Paragraph, Table
from estimable.report.reading import ascending, fitted, longest, quantities, title
from estimable.report.text import tables
from estimable.report.text.advice import advice
from estimable.report.text.answer import answer, context
from estimable.report.text.terminal import is_narrow, render
from estimable.report.words import listing
from estimable.results.check import Check, Horizon

_MOST_ROWS = 18  # past this, the table shows one estimator
_MANY, _WORST = 50, 20  # past so many parameters, the table shows only so many of the worst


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
    if len(horizon.parameters) > _MANY and not result.settings.paper:
        blocks += _overview(horizon, tables.compact_table(result, shown, []))
    elif result.settings.paper:
        blocks += [tables.compact_table(result, shown, []), *tables.paper_tables(result)]
        blocks += tables.fits_paragraphs(horizon)
    elif is_narrow(whole := tables.compact_table(result, shown, shorter[::-1])):
        blocks.append(whole)
    else:
        blocks += [tables.compact_table(result, shown, []), *tables.horizons_table(result)]
    if shown != estimators:
        blocks.append(Paragraph("For the other estimators, use --out or --json."))
    return render([*blocks, Heading("What to do"), *advice(result, brief=True)])


def _overview(horizon: Horizon, table: Table) -> list[Block]:
    """How many parameters fare how, and the rows of those that fare worst."""

    def need(name: str) -> tuple[bool, bool, float]:
        each = horizon.parameters[name]
        excess = (each.crlb_sd or 0) / (each.weak_above or abs(each.truth or 0) or 1)
        return bool(each.observable), each.unique and not each.weak, -excess

    counts = Counter(map(tables.status, horizon.parameters.values()))
    tally = listing(f"{count} “{status}”" for status, count in counts.most_common())
    rows = {row[0]: row for row in table.rows}
    worst = [rows[name] for name in sorted(horizon.parameters, key=need)[:_WORST]]
    said = (
        f"Of the {len(horizon.parameters)} parameters, the column “observable” has {tally}. Here "
        f"are the {_WORST} that fare worst; --out and --json give all, and the states."
    )
    return [Paragraph(said), replace(table, rows=worst)]
