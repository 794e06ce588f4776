"""The numbers in a column of text, with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Iterable, Sequence

import numpy as np

from estimable.arrays import Floats
from estimable.errors import DataError
from estimable.readers.formulas.tokens import MINUS_SIGNS

_MISSING = {"", ".", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"}
_SIDES = {"<": -1.0, ">": 1.0}
_UNQUANTIFIED = re.compile(r"(?i)blq|bql|bloq|< ?l?loq")
_GROUPERS = " '’\u00a0\u202f\u2009"
_MINUS = str.maketrans(dict.fromkeys(MINUS_SIGNS, "-"))
_OTHER = {".": ",", ",": "."}
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?[0-9])"
        rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:[{other}{_GROUPERS}][0-9]{{3}})+)"
        rf"(?:[{mark}][0-9]*)?(?:[eE][-+]?[0-9]+)?"
    )
    for mark, other in _OTHER.items()
}
_TO_PYTHON = {mark: str.maketrans(mark, ".", other + _GROUPERS) for mark, other in _OTHER.items()}


class CellError(DataError):
    """A cell that cannot be read, with its position in the column. The cause follows "which"."""

    def __init__(self, index: int, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.index = index


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def numbers(cells: Sequence[str], others: Iterable[str], delimiter: str) -> Floats:
    """NaN where missing. `others`, the rest of the table, settle what 1,234 and 1.234 mean."""
    filled = {
        index: cell.translate(_MINUS) for index, cell in enumerate(cells) if not is_missing(cell)
    }
    mark = _decimal_mark(filled, others, delimiter)
    values = np.full(len(cells), math.nan)
    for index, cell in filled.items():
        values[index] = float(cell.translate(_TO_PYTHON[mark]))
        if math.isinf(values[index]):
            raise CellError(index, "is too large", "Use larger units.")
    return values


def measurements(
    cells: Sequence[str], others: Iterable[str], delimiter: str
) -> tuple[Floats, Floats]:
    """Like `numbers`, with -1 for <0.1 and 1 for >50. `BLQ` is -1 with no number."""
    cells = ["<" if _UNQUANTIFIED.fullmatch(cell) else cell for cell in cells]
    sides = np.array([_SIDES.get(cell[:1], 0.0) for cell in cells])
    limits = [cell[1:].lstrip() if side else cell for cell, side in zip(cells, sides, strict=True)]
    return numbers(limits, others, delimiter), sides


def _marks(cell: str) -> set[str]:
    """The decimal marks with which this text is a number."""
    return {mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)}


def _decimal_mark(cells: dict[int, str], others: Iterable[str], delimiter: str) -> str:
    possible = set(_OTHER)
    for index, cell in cells.items():
        if not (marks := _marks(cell)):
            fix = "Write plain numbers, without units; for a missing one, nothing or NA."
            raise CellError(index, "is not a number", fix)
        possible &= marks
        if not possible:
            cause = "does not use the decimal mark of the rows above"
            raise CellError(index, cause, "Use a decimal point throughout.")
    if len(possible) == 1:
        return possible.pop()
    doubtful = [index for index, cell in cells.items() if "." in cell or "," in cell]
    if not doubtful:
        return "."
    shown = {mark for cell in others if len(marks := _marks(cell)) == 1 for mark in marks}
    if len(shown) == 1:
        return shown.pop()
    usual = "," if delimiter == ";" else "."
    for index in doubtful:
        if shown or usual not in cells[index]:
            raise CellError(
                index,
                "has a mark that may set off decimals or thousands",
                "Save the numbers with a decimal point and without a thousands separator, and the "
                "columns with commas between them.",
            )
    return usual
