"""What the page of a check holds, in order."""

from collections.abc import Iterator, Sequence

from estimable.report.blocks import Heading, PageBlock, Paragraph, Picture
from estimable.report.reading import ascending, fitted, longest
from estimable.report.text import tables
from estimable.report.text.advice import advice
from estimable.report.text.answer import answer, context
from estimable.report.text.description import describe
from estimable.report.text.methods import methods
from estimable.report.words import sentence
from estimable.results.check import Check, Horizon

_FIELDS = ["bias", "rmse", "rmse_error", "coverage"]
_GLOSSARY = Paragraph(
    "Bias is the mean error of the estimates, and RMSE their typical error. ± RMSE is the "
    "standard error of that figure, had the data sets been random; a design usually does better. "
    "Coverage is the share of the usual 95% intervals that hold the truth."
)


def overview(result: Check) -> list[PageBlock]:
    """The answer, the advice and the main tables: what a notebook shows."""
    horizon = longest(result)
    blocks: list[PageBlock] = [answer(horizon), *context(result)]
    blocks += [Heading("What to do"), *advice(result), Heading("Results")]
    if fitted(horizon):
        blocks.append(_GLOSSARY)
    blocks += _tables(horizon)
    blocks += tables.horizons_table(result)
    if result.settings.paper:
        blocks += tables.paper_tables(result)
    return blocks


def document(result: Check, pictures: Sequence[Picture]) -> list[PageBlock]:
    blocks = [*overview(result), *describe(result.model)]
    if pictures:
        blocks += [Heading("Figures"), *pictures]
    for horizon in reversed(ascending(result)[:-1]):
        blocks += [Heading(f"T = {horizon.T}: {horizon.verdict}")]
        blocks += [Paragraph(" ".join(map(sentence, [horizon.reason, *horizon.notes])))]
        blocks += _tables(horizon)
    if diagnostics := list(tables.diagnostics_table(result)):
        blocks += [Heading("Numerical checks"), *diagnostics]
    return [*blocks, *methods(result)]


def _tables(horizon: Horizon) -> Iterator[PageBlock]:
    estimators = list(fitted(horizon))
    yield tables.estimates_table(horizon, estimators, _FIELDS)
    yield from tables.fits_paragraphs(horizon)
    yield from tables.twins_table(horizon)
    yield from tables.states_table(horizon, estimators)
