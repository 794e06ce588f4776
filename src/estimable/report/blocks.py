"""What a report is made of. The terminal and the page each draw these in their own way."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from estimable.report.words import MISSING

Tone = Literal["good", "caution", "bad", "neutral"]


@dataclass(frozen=True)
class Answer:
    """The finding that leads a report."""

    label: str
    reason: str
    tone: Tone = "neutral"


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    """Prose, then formulas that stand on lines of their own, ready to copy."""

    text: str
    formulas: Sequence[str] = ()


@dataclass(frozen=True)
class Table:
    """Cells of text. The first `keys` columns name the row; the others align to the right."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    keys: int = 1
    note: str = ""

    def without_empty_columns(self) -> Table:
        kept = [
            index
            for index in range(len(self.header))
            if index < self.keys or any(row[index] not in ("", MISSING) for row in self.rows)
        ]
        return self.with_columns(kept)

    def with_columns(self, indices: Sequence[int]) -> Table:
        header, *rows = ([row[index] for index in indices] for row in (self.header, *self.rows))
        return Table(self.caption, header, rows, self.keys, self.note)


@dataclass(frozen=True)
class Picture:
    file: str
    caption: str
    png: bytes
    inches: float  # its width


@dataclass(frozen=True)
class Equations:
    source: str  # in the model file's syntax


@dataclass(frozen=True)
class References:
    entries: Sequence[str]


class Printer(Protocol):
    """IPython's, which shows a report as plain text."""

    def text(self, text: str, /) -> None: ...


Block = Answer | Heading | Paragraph | Table
PageBlock = Block | Picture | Equations | References  # the terminal draws none of the last three
