"""Blocks laid out in 80 columns."""

import io
import re
from collections.abc import Iterable, Iterator

from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table as Grid
from rich.text import Text

from estimable.report.blocks import Answer, Block, Heading, Paragraph, Table
from estimable.report.words import plain

WIDTH = 80
_GAP = 2  # between columns, and before the first
_LONGEST_KEY = 28  # longer names fold onto a second line
_COLOURS = {"good": "green", "caution": "yellow", "bad": "red", "neutral": ""}
_GLUE = "\ue000"  # stands for a space at which a line must not break; Rich splits at U+00A0


def render(blocks: Iterable[Block]) -> Text:
    """Styled, wrapped text. Print it with `soft_wrap=True`, or take its `.plain`."""
    console = Console(width=WIDTH, file=io.StringIO(), legacy_windows=False)
    lines: list[Text] = []
    after_heading = False
    for block in blocks:
        if lines and not after_heading:
            lines.append(Text())
        after_heading = isinstance(block, Heading)
        for part in _parts(block):
            for segments in console.render_lines(part, pad=False):
                pieces = ((s.text.replace(_GLUE, " "), s.style or "") for s in segments)
                lines.append(Text.assemble(*pieces))
                lines[-1].rstrip()
    return Text("\n").join(lines)


def _prose(text: str, style: str = "") -> Text:
    return Text(re.sub(r"(?<=\w) = (?=[-\w])", f"{_GLUE}={_GLUE}", plain(text)), style)


def _parts(block: Block) -> Iterator[RenderableType]:
    match block:
        case Answer(label, reason, tone):
            yield Text.assemble(
                _prose(f"{label.upper()}:", f"bold {_COLOURS[tone]}"), " ", _prose(reason)
            )
        case Heading(text):
            yield _prose(text, "bold")
        case Paragraph(text, formulas):
            yield _prose(text)
            for formula in formulas:
                yield Padding(Text(plain(formula), "cyan"), (0, 0, 0, 2 * _GAP))
        case Table():
            yield _prose(block.caption, "bold")
            for index, piece in enumerate(_pieces(block)):
                if index:
                    yield Text()
                yield Padding(_grid(piece), (0, 0, 0, _GAP), expand=False)
            if block.note:
                yield Padding(_prose(block.note, "dim"), (0, 0, 0, _GAP))


def is_narrow(table: Table) -> bool:
    """Whether it fits the screen in one piece."""
    return len(list(_pieces(table))) == 1


def _pieces(table: Table) -> Iterator[Table]:
    """A table too wide for the screen goes on below, so that no figure is ever cut."""
    widths = [
        _GAP + min(_LONGEST_KEY, max(cell_len(plain(cell)) for cell in column))
        for column in zip(table.header, *table.rows, strict=True)
    ]
    keys = list(range(table.keys))
    columns = keys.copy()
    for index in range(table.keys, len(widths)):
        if columns != keys and sum(widths[i] for i in (*columns, index)) > WIDTH:
            yield table.with_columns(columns)
            columns = keys.copy()
        columns.append(index)
    yield table.with_columns(columns)


def _grid(table: Table) -> Grid:
    grid = Grid(box=None, padding=(0, _GAP // 2), pad_edge=False, header_style="italic")
    for index, name in enumerate(table.header):
        grid.add_column(
            Text(plain(name)),
            justify="left" if index < table.keys else "right",
            overflow="fold",
            max_width=_LONGEST_KEY,
        )
    for row in table.rows:
        grid.add_row(*(Text(plain(cell)) for cell in row))
    return grid
