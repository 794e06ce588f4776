"""The verdict in words, and how it changes with T."""

from itertools import groupby

from estimable.report.blocks import Answer, Paragraph, Tone
from estimable.report.reading import ascending
from estimable.report.words import listing, sentence
from estimable.results.check import Check, Horizon, Verdict

_TONES: dict[Verdict, Tone] = {
    "observable": "good",
    "locally observable": "caution",
    "not observable": "bad",
    "inconclusive": "neutral",
}


def answer(horizon: Horizon, where: str = "") -> Answer:
    label = f"{horizon.verdict} {where or f'at T = {horizon.T}'}"
    return Answer(label, sentence(horizon.reason), _TONES[horizon.verdict])


def context(result: Check) -> list[Paragraph]:
    """What qualifies the answer: the other horizons, and whose rules gave it."""
    paragraphs = []
    runs = [list(run) for _, run in groupby(ascending(result), key=lambda h: h.verdict)]
    for run in runs[:-1]:
        horizons = listing(horizon.T for horizon in run)
        reason = f"{'At the last of these: ' if run[1:] else ''}{sentence(run[-1].reason)}"
        paragraphs.append(Paragraph(f"At T = {horizons} it is {run[-1].verdict}. {reason}"))
    if others := [horizon.T for horizon in runs[-1][:-1]]:
        same = f"It is {runs[-1][0].verdict}" if runs[1:] else "The same holds"
        paragraphs.append(Paragraph(f"{same} at T = {listing(others)}."))
    if result.settings.paper:
        paragraphs.append(
            Paragraph(
                "This run followed the papers' rules: their design, thresholds, sampler and "
                "decision. They can misjudge a model, so compare with a run without --paper."
            )
        )
    return paragraphs
