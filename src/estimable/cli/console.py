"""Results go to standard output; progress to standard error, and only on a terminal."""

import json
import sys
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


class _Output(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # Rich would exit with 1, which here means that --require failed


def show(text: Text) -> None:
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace")  # a Greek name must not crash an ASCII pipe
    _Output(highlight=False).print(text, soft_wrap=True)


def show_json(content: dict[str, Any]) -> None:
    print(json.dumps(content, allow_nan=False))


def show_findings(report: Findings[Any], as_json: bool) -> None:
    if as_json:
        show_json(report.to_dict())
    else:
        show(report.text())


class TerminalProgress(Progress):
    """A bar for each stage. With `early_verdict`, prints the verdict before the fits start."""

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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def begin(self, label: str, total: int) -> None:
        self._bar.reset(self._task, total=total, description=label)
        self._bar.start()

    def advance(self) -> None:
        self._bar.advance(self._task)

    def verdict(self, result: Check) -> None:
        if self._early_verdict:
            self._stop()
            show(verdict_text(result) + "\n")

    def _stop(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()
