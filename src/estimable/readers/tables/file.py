"""A CSV file as spreadsheets save it. What would take a guess is an error."""

import csv
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from estimable.arrays import Floats
from estimable.errors import DataError, Place
from estimable.limits import MAX_TABLE_BYTES
from estimable.readers.formulas.tokens import INVISIBLE
from estimable.readers.tables.table import Table, folded, no_column

_DELIMITERS = [",", ";", "\t", "|"]
_HEAD = 200  # lines: enough to hold a title and the header
_SAMPLE_CHARACTERS = 20_000
_HIDDEN = str.maketrans("", "", INVISIBLE)


class _Row(NamedTuple):
    line: int
    end: int  # its last line, since a cell in quotes may span several
    cells: list[str]
    delimiter: str

    def place(self, file: str) -> Place:
        return Place(file, self.line, self.delimiter.join(self.cells)[:200])

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    def lacks(self, names: Sequence[str]) -> list[str]:
        cells = set(map(folded, self.cells))
        return [name for name in names if folded(name) not in cells]


def read_column(path: str | os.PathLike[str], name: str) -> Floats:
    """One column as numbers, with NaN where missing."""
    table = from_file(path, [[name]], [name])
    (column,) = table.find([name]).values()
    table.require_no_blanks()
    table.require_no_summary([column])
    return table.numbers(column)


def from_file(
    path: str | os.PathLike[str], headers: Sequence[Sequence[str]], variables: Sequence[str]
) -> Table:
    """The table below the line that names all of one of the `headers`. The rest is a title.

    `variables` are the columns that may be empty where nothing was measured.
    """
    file = os.fspath(path)
    lines = re.sub(r"(?m)^ +$", "", _text(Path(path))).split("\n")  # spaces make a blank line
    header = _header(lines, headers, file)
    below = list(_rows(lines, header.end, header.delimiter, file))
    width = len(header.cells)
    if width == 1:  # then no comma is a delimiter
        below = [r._replace(cells=[r.delimiter.join(r.cells)] * bool(r.cells)) for r in below]
    filled = [row for row in below if row.filled]
    if not filled:
        raise DataError("The table has no rows below its header.", place=header.place(file))
    for row in filled:
        if len(row.cells) < width or any(row.cells[width:]):
            raise DataError(
                f"The header has {width} columns, but this row has {len(row.cells)}.",
                f"Give every row a cell for each column, put a value that holds "
                f"{row.delimiter!r} in quotes, and remove any notes.",
                row.place(file),
            )
        if row.cells[:width] == header.cells:
            fix = "Keep one table in the file, with one header."
            raise DataError("The header appears a second time.", fix, row.place(file))
    # Unless another column, such as a date, is always filled, empty cells are an unseen step.
    others = [
        i for i, name in enumerate(header.cells) if folded(name) not in map(folded, variables)
    ]
    is_keyed = any(all(row.cells[i] for row in filled) for i in others)
    rows, blanks = [], []
    for row in below:
        is_whole = len(row.cells) >= width
        if row.filled or (is_whole and not is_keyed):
            rows.append(row)
        elif row.line < filled[-1].line and (is_whole or width == 1):
            blanks.append(row.place(file))
    cells, numbers = [row.cells[:width] for row in rows], [row.line for row in rows]
    return Table(header.cells, cells, numbers, header.place(file), header.delimiter, blanks)


def _text(path: Path) -> str:
    place = Place(str(path))
    try:
        if not path.is_file():
            raise DataError("There is no such file.", place=place)
        if path.stat().st_size > MAX_TABLE_BYTES:
            cause = f"The table is larger than the limit of {MAX_TABLE_BYTES:,} bytes."
            raise DataError(cause, place=place)
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:  # Excel's plain "CSV", in western Europe and the Americas
            text = path.read_text(encoding="cp1252", errors="replace")
    except OSError as error:
        raise DataError(f"The table cannot be read: {error.strerror}.", place=place) from None
    if "\0" in text:
        raise DataError("The table is not UTF-8 text.", 'Save it as "CSV UTF-8".', place)
    return text


def _rows(lines: Sequence[str], start: int, delimiter: str, file: str) -> Iterator[_Row]:
    """Those after the first `start` lines."""
    rest = (f"{line}\n" for line in lines[start:])
    reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            cleaned = [cell.translate(_HIDDEN).strip() for cell in cells]
            yield _Row(line, end := start + reader.line_num, cleaned, delimiter)
            line = end + 1
    except csv.Error as error:
        cause, fix = f"This row cannot be read: {error}.", "Check its quotes."
        raise DataError(cause, fix, Place(file, line)) from None


def _header(lines: list[str], headers: Sequence[Sequence[str]], file: str) -> _Row:
    """Each line is tried on its own, so that no title can mislead the reading of the rest."""
    head, rows = lines[:_HEAD], []
    for start in range(len(head)):
        for delimiter in _DELIMITERS:
            with suppress(DataError):
                rows.append(next(_rows(head, start, delimiter, file)))
    blank = {row.line for row in rows if not row.filled}
    if not (rows := [row for row in rows if row.line not in blank]):
        raise DataError("The table is empty.", place=Place(file))
    fitting = [row for row in rows if any(not row.lacks(names) for names in headers)]
    if not fitting:
        # The names that the nearest line has most of; on a tie, the first set.
        names, row = min(
            ((names, row) for names in headers for row in rows),
            key=lambda pair: (len(pair[1].lacks(pair[0])) / len(pair[0]), -pair[1].filled),
        )
        raise no_column(row.lacks(names)[0], row.cells, row.place(file))
    # A title may hold the names too, but no row of data follows it.
    starts = {row.line for row in fitting}
    followed = [
        row
        for row in fitting
        if next((later.line for later in rows if later.line > row.end), None) not in starts
    ]
    best = max(followed, key=lambda row: row.filled)
    tied = {
        row.delimiter: row for row in followed if (row.line, row.filled) == (best.line, best.filled)
    }
    if len(tied) == 1:
        return best
    import clevercsv

    sample = "\n".join(head[best.line - 1 :])[:_SAMPLE_CHARACTERS]
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=list(tied))
    return tied.get(dialect.delimiter or "", best) if dialect else best
