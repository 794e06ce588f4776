"""Results go to standard output; progress to standard error."""

import json
import sys
import time
from typing import TYPE_CHECKING, Any, Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.progress import Progress as Bar
from rich.text import Text

from estimable.report.text.check_terminal import verdict_text
from estimable.results.check import Check
from estimable.study.work import Progress

if TYPE_CHECKING:
    from estimable.report.findings import Findings

_LONG = 120  # seconds to go, from which a log without a bar is told
_SAMPLE = 5  # seconds of work that are enough to judge the pace by


class _Output(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # Rich would exit with 1, which here means that --require failed


def show(text: Text) -> None:
    _Output(highlight=False).print(text, soft_wrap=True)


def show_json(content: dict[str, Any]) -> None:
    print(json.dumps(content, allow_nan=False))


def show_findings(report: Findings[Any], as_json: bool) -> None:
    if as_json:
        show_json(report.to_dict())
    else:
        show(report.text())


class TerminalProgress(Progress):
    """A bar for each stage on a terminal, and elsewhere one line for a long stage. With
    `early_verdict`, prints the verdict before the fits start."""

    def __init__(self, early_verdict: bool = False) -> None:
        self._early_verdict = early_verdict
        self._bar = Bar(
            "{task.description}",
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            "so far, about",
            TimeRemainingColumn(),
            "to go",
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            disable=not sys.stderr.isatty(),
        )
        self._task = self._bar.add_task("")
        self._first: float | None = None  # when the stage's first task ended, after compilation
        self._told = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def begin(self, label: str, total: int) -> None:
        self._bar.reset(self._task, total=total, description=label)
        self._bar.start()
        self._first, self._told = None, sys.stderr.isatty()

    def advance(self) -> None:
        self._bar.advance(self._task)
        stage, now = self._bar.tasks[0], time.monotonic()
        if self._first is None:
            self._first = now
        elif not self._told and now - self._first >= _SAMPLE:
            left = (now - self._first) / (stage.completed - 1) * (stage.remaining or 0)
            if left >= _LONG:
                self._told = True
                note = f"estimable: {stage.description}: about {left / 60:.0f} minutes to go."
                print(note, file=sys.stderr, flush=True)

    def verdict(self, result: Check) -> None:
        if self._early_verdict:
            self._stop()
            show(verdict_text(result) + "\n")

    def _stop(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()
