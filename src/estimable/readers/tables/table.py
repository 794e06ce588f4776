"""Named columns of cells, from a file or from memory, whose errors say where they stand."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from estimable.arrays import Flags, Floats, Indices
from estimable.errors import DataError, Place
from estimable.readers.tables.cells import CellError, is_missing, measurements, numbers
from estimable.spelling import plain, suggestion

_SUMMARY = re.compile(r"(?i)(grand |sub-? ?)?(totals?|sum|mean|average)\b")
_MANY = 5  # so many values hardly add up to the next one by chance


def folded(name: str) -> str:
    """A header without its letter case, its spacing, or the # that makes it a comment."""
    return " ".join(plain(name).casefold().lstrip("#").split())


def no_column(name: str, header: Sequence[str], place: Place) -> DataError:
    known = [cell for cell in header if cell]
    bare = [cell for cell in known if without_unit(cell) == folded(name)]
    listing = f"The header must name it. It holds: {', '.join(known)[:200]}."
    fix = f"Rename '{bare[0]}' to '{name}'." if bare else suggestion(name, known, listing)
    return DataError(f"The table has no column '{name}'.", fix, place)


def without_unit(name: str) -> str:
    """ "time" for "Time (h)"."""
    return re.sub(r" ?[(\[].*[)\]]$", "", folded(name))


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    lines: list[int]  # of each row in the file; in memory, its number
    top: Place = field(default_factory=Place)  # the header's; without a file for a table in memory
    delimiter: str = ","
    blanks: Sequence[Place] = ()  # empty rows that were left out, but may be missing observations

    def __len__(self) -> int:
        return len(self.rows)

    def place(self, row: int) -> Place:
        if self.top.file is None:
            return Place()
        return Place(self.top.file, self.lines[row], self.delimiter.join(self.rows[row])[:200])

    def named(self, *rows: int) -> str:
        """ "line 3", or "rows 2 and 5" in memory."""
        kind = ("line" if self.top.file else "row") + "s" * (len(rows) > 1)
        return f"{kind} {' and '.join(str(self.lines[row]) for row in rows)}"

    def error(self, row: int, column: int, predicate: str, fix: str | None = None) -> DataError:
        subject = "The" if self.top.file else f"Row {self.lines[row]} of the"
        cause = f"{subject} column '{self.header[column]}' {predicate}."
        return DataError(cause, fix, self.place(row))

    def refuse(self, faults: Flags, column: int, problem: str, fix: str | None = None) -> None:
        """Raise for the first row that is at fault, if any."""
        if faults.any():
            cell = self.rows[row := int(faults.argmax())][column]
            raise self.error(
                row, column, f"holds {repr(cell) if cell else 'nothing'}, {problem}", fix
            )

    def find(self, names: Sequence[str], required: Collection[str] = ()) -> dict[str, int]:
        """The columns that exist. Letter case counts only if it tells names apart, as S and s."""
        header, columns = list(map(folded, self.header)), dict[str, int]()
        for name in dict.fromkeys(names):
            alike = [i for i, cell in enumerate(header) if cell == folded(name)]
            exact = [i for i in alike if self.header[i] == name]
            found = exact or [i for i in alike if self.header[i] not in names]
            if len(found) > 1 or (found and found[0] in columns.values()):
                cause = f"It is not clear which column is '{name}'."
                raise DataError(cause, "Give each column its own name.", self.top)
            if found:
                columns[name] = found[0]
            elif name in required:
                raise no_column(name, self.header, self.top)
        return columns

    def only(self, kept: Flags) -> Table:
        rows = np.flatnonzero(kept)
        return replace(self, rows=[self.rows[i] for i in rows], lines=[self.lines[i] for i in rows])

    def cells(self, column: int) -> list[str]:
        return [row[column] for row in self.rows]

    def numbers(self, column: int) -> Floats:
        """NaN where missing."""
        with self.reading(column):
            return numbers(self.cells(column), self._evidence(), self.delimiter)

    def holds_numbers(self, column: int) -> bool:
        try:
            return not np.isnan(self.numbers(column)).all()
        except DataError:
            return False

    def measurements(self, column: int) -> tuple[Floats, Floats]:
        """The values or limits, and -1 or 1 where the value is below or above the limit."""
        with self.reading(column):
            return measurements(self.cells(column), self._evidence(), self.delimiter)

    def groups(self, column: int | None) -> dict[str, Indices]:
        """The rows of each label, in order of first appearance."""
        if column is None:
            return {"": np.arange(len(self))}
        members: dict[str, list[int]] = {}
        for row, label in enumerate(self.cells(column)):
            if not label:
                raise self.error(row, column, "has no label", "Repeat the label on every row.")
            members.setdefault(label, []).append(row)
        return {label: np.array(rows) for label, rows in members.items()}

    @contextmanager
    def reading(self, column: int) -> Iterator[None]:
        """Give the error of a cell its place."""
        try:
            yield
        except CellError as error:
            predicate = f"holds {self.rows[error.index][column]!r}, which {error.cause}"
            raise self.error(error.index, column, predicate, error.fix) from None

    def require_no_blanks(self) -> None:
        """For readers to whom a row's position is its step."""
        for place in self.blanks:
            raise DataError(
                "This row is blank: it may be a missing observation, or only a gap.",
                "Write NA for a missing observation, or delete the row.",
                place,
            )

    def require_no_summary(self, variables: Sequence[int]) -> None:
        """A row of totals shows by its word in the first column, or by being the sum."""
        first, last = self.cells(0), len(self) - 1
        worded = [row for row, cell in enumerate(first) if _SUMMARY.match(cell)]
        rows = worded if 3 * len(worded) <= len(self) else []  # more often, it is a category
        *numbered, is_numbered = (0 not in variables and bool(re.search(r"\d", c)) for c in first)
        is_word = 0 not in variables and not is_missing(first[last])
        if not is_numbered and (
            (is_word and len(numbered) > 1 and all(numbered))
            or any(self._ends_in_its_sum(column) for column in variables)
        ):
            rows.append(last)
        for row in rows:
            raise DataError(
                f"{self.named(row).capitalize()}, which starts with {first[row]!r}, looks like a "
                "total, a summary or a note, and not like an observation.",
                "Delete it. If it is an observation, number all rows in a first column.",
                self.place(row),
            )

    def _ends_in_its_sum(self, column: int) -> bool:
        if not self.holds_numbers(column):
            return False
        *others, last = np.nan_to_num(self.numbers(column))
        is_plain = min(others, default=0) >= 0 and np.count_nonzero(others) >= _MANY
        return bool(is_plain) and math.isclose(sum(others), last)

    def _evidence(self) -> Iterator[str]:
        """The cells that may tell a decimal mark. Numbers in memory always have a point."""
        return (cell for row in self.rows for cell in row if self.top.file)
