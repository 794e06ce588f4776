"""Columns of a CSV file as spreadsheets save it. What would take a guess is an error."""

import csv
import io
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimable.errors import DataError, Place
from estimable.limits import MAX_TABLE_BYTES
from estimable.readers.formulas.tokens import INVISIBLE
from estimable.readers.tables.cells import CellError, is_missing, numbers
from estimable.spelling import plain, suggestion

_DELIMITERS = [",", ";", "\t", "|"]
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 20_000  # the head: enough to hold a title and the header
_HIDDEN = str.maketrans("", "", INVISIBLE)


@dataclass(frozen=True)
class _Row:
    line: int
    cells: list[str]


def read_columns(
    path: str | os.PathLike[str],
    names: Sequence[str],
    optional: Sequence[str] = (),
    label: str | None = None,
) -> dict[str, NDArray[Any]]:
    """The columns `names`, and those of `optional` that exist, as numbers with NaN where missing.

    Names match in any letter case. The column `label`, if it exists, is returned as text.
    """
    table = _Table(Path(path))
    header = table.header(names)
    columns = table.positions(header, [*names, *optional, *([label] if label else [])])
    for name in names:
        if name not in columns:
            raise DataError(f"The table has no column '{name}'.", place=table.place(header))
    rows = table.body(header, columns, label)
    found: dict[str, NDArray[Any]] = {}
    for name, position in columns.items():
        cells = [row.cells[position] for row in rows]
        try:
            if name == label:
                found[name] = _labels(cells)
            else:
                others = (cell for row in rows for cell in row.cells)
                found[name] = numbers(cells, others, table.delimiter)
        except CellError as error:
            cause = f"In the column '{header.cells[position]}', {error.cause}"
            raise DataError(cause, error.fix, table.place(rows[error.index])) from None
    return found


def _labels(cells: list[str]) -> NDArray[np.str_]:
    if "" in cells:
        raise CellError(cells.index(""), "a label is missing.", "Repeat the label on every row.")
    return np.array(cells)


def _text(path: Path) -> str:
    place = Place(str(path))
    try:
        if not path.is_file():
            raise DataError("There is no such file.", place=place)
        if path.stat().st_size > MAX_TABLE_BYTES:
            cause = f"The table is larger than the limit of {MAX_TABLE_BYTES:,} bytes."
            raise DataError(cause, place=place)
        # Numbers are ASCII, so a title or a note in another encoding does no harm.
        text = path.read_text(encoding="utf-8-sig", errors="backslashreplace")
    except OSError as error:
        raise DataError(f"The table cannot be read: {error.strerror}.", place=place) from None
    if "\0" in text:
        raise DataError("The table is not UTF-8 text.", 'Save it as "CSV UTF-8".', place)
    return text


def _folded(name: str) -> str:
    return " ".join(plain(name).casefold().split())


class _Table:
    def __init__(self, path: Path) -> None:
        import clevercsv

        self._file = str(path)
        text = re.sub(r"(?m)^ +$", "", _text(path))  # a line of spaces is a blank line
        head = "\n".join(text[:_SAMPLE_CHARACTERS].split("\n")[:_SAMPLE_LINES])
        dialect = clevercsv.Sniffer().sniff(head, delimiters=_DELIMITERS)
        self.delimiter: str = (dialect and dialect.delimiter) or ","
        reader = csv.reader(
            io.StringIO(text), delimiter=self.delimiter, skipinitialspace=True, strict=True
        )
        self._rows: list[_Row] = []
        line = 1
        try:
            for cells in reader:
                self._rows.append(_Row(line, [cell.translate(_HIDDEN).strip() for cell in cells]))
                line = reader.line_num + 1
        except csv.Error as error:
            cause, fix = f"This row cannot be read: {error}.", "Check its quotes."
            raise DataError(cause, fix, Place(self._file, line)) from None

    def place(self, row: _Row) -> Place:
        return Place(self._file, row.line, self.delimiter.join(row.cells)[:200])

    def header(self, names: Sequence[str]) -> _Row:
        """The row that names the columns. Whatever stands above it is a title."""
        head = [row for row in self._rows if any(row.cells)][:_SAMPLE_LINES]
        if not head:
            raise DataError("The table is empty.", place=Place(self._file))

        def absent(row: _Row) -> list[str]:
            cells = set(map(_folded, row.cells))
            return [name for name in names if _folded(name) not in cells]

        best = min(head, key=lambda row: (len(absent(row)), -sum(map(bool, row.cells))))
        if missing := absent(best):
            known = [cell for cell in best.cells if cell]
            listing = f"The header must name it. This row holds: {', '.join(known)[:200]}."
            fix = suggestion(missing[0], known, listing)
            raise DataError(f"The table has no column '{missing[0]}'.", fix, self.place(best))
        for row in head:
            if row is not best and not absent(row) and sum(map(bool, row.cells)) > 1:
                fix = "Keep one table in the file, with one header."
                raise DataError("The header appears a second time.", fix, self.place(row))
        return best

    def positions(self, header: _Row, names: Sequence[str]) -> dict[str, int]:
        """Letter case counts only where it tells names apart, as with S and s."""
        positions: dict[str, int] = {}
        for name in names:
            alike = [i for i, cell in enumerate(header.cells) if _folded(cell) == _folded(name)]
            exact = [i for i in alike if header.cells[i] == name]
            found = exact or [i for i in alike if header.cells[i] not in names]
            if len(found) > 1 or (
                found and found[0] in positions.values() and name not in positions
            ):
                cause = f"It is not clear which column is '{name}'."
                raise DataError(cause, "Give each column its own name.", self.place(header))
            if found:
                positions[name] = found[0]
        return positions

    def body(self, header: _Row, columns: dict[str, int], label: str | None) -> list[_Row]:
        """The rows below the header, each with a cell for each column."""
        width = len(header.cells)
        below = [row for row in self._rows if row.line > header.line]
        if width == 1:  # then no comma is a delimiter
            below = [
                _Row(row.line, [self.delimiter.join(row.cells)] * bool(row.cells)) for row in below
            ]
        filled = [row for row in below if any(row.cells)]
        if not filled:
            raise DataError("The table has no rows below its header.", place=self.place(header))
        for row in filled:
            if len(row.cells) < width or any(row.cells[width:]):
                raise DataError(
                    f"The header has {width} columns, but this row has {len(row.cells)}.",
                    f"Give every row a cell for each column, put a value that holds "
                    f"{self.delimiter!r} in quotes, and remove any notes.",
                    self.place(row),
                )
        unused = [i for i in range(width) if i not in columns.values()]
        keys = [i for i in unused if all(row.cells[i] for row in filled)]  # such as a date
        if 0 in unused:
            self._refuse_summary(filled)

        rows = []
        for row in below:
            is_gap = len(row.cells) < width or label in columns  # it cannot be an observation
            # Where no column is always filled, a row of empty cells is a step with nothing seen.
            if any(row.cells) or not (is_gap or keys):
                rows.append(row)
            elif row.line < filled[-1].line and (width == 1 or not is_gap):
                raise DataError(
                    "This row is blank: it may be a missing observation, or only a gap.",
                    "Write NA for a missing observation, or delete the row.",
                    self.place(row),
                )
        return rows

    def _refuse_summary(self, rows: Sequence[_Row]) -> None:
        """A row of totals shows in a first column of dates or numbers that ends in a word."""
        *others, last = (row.cells[0] for row in rows)
        numbered = len(others) > 1 and all(re.search(r"\d", cell) for cell in others)
        if numbered and not is_missing(last) and not re.search(r"\d", last):
            cause = f"The last row, {last!r}, looks like a summary or a note, not an observation."
            raise DataError(cause, "Delete it, or number it like the others.", self.place(rows[-1]))
