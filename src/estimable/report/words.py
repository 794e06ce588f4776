"""Numbers and users' text as every output shows them."""

import math
import unicodedata
from collections.abc import Iterable

MISSING = "-"
# Controls (escape sequences), format marks (which can reverse a line) and lone surrogates.
_INVISIBLE = {"Cc", "Cf", "Cs"}


def plain(text: str) -> str:
    """The text on one line, without the characters that a terminal would obey."""
    kept = (c for c in text if c.isspace() or unicodedata.category(c) not in _INVISIBLE)
    return " ".join("".join(kept).split())


def number(value: float | None, digits: int = 3) -> str:
    """A figure to this many significant digits, with an exponent only far from one."""
    if value is None:
        return MISSING
    rounded = float(f"{value:.{digits}g}") + 0.0  # adding zero drops the sign of -0.0
    if rounded == 0 or 1e-4 <= abs(rounded) < 1e6:
        return f"{rounded:.{max(digits, 6)}g}"
    return f"{rounded:.{digits}g}".replace("e+", "e").replace("e0", "e").replace("e-0", "e-")


def to_precision(value: float | None, error: float | None, digits: int = 3) -> str:
    """With as many figures as show `digits` figures of its error, and never fewer than 3."""
    if not (value and error):
        return number(value, digits + 1)
    extra = math.floor(math.log10(abs(value))) - math.floor(math.log10(error))
    return number(value, min(max(digits + extra, 3), 12))


def percent(share: float | None) -> str:
    """A share that never rounds to none or all unless it is."""
    if share is None:
        return MISSING
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def listing(items: Iterable[object], conjunction: str = "and") -> str:
    """Such as "a, b and c"."""
    *first, last = [str(item) for item in items] or [""]
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def sentence(text: str) -> str:
    """The text with a full stop. Its first letter is left alone, since it may start a name."""
    text = text.strip()
    return text if text.endswith((".", "?", "!")) else f"{text}."


def amount(over: str, size: int) -> str:
    """An amount of data: "T = 30", or "30 series"."""
    digits = f"{size:,}" if size > 9999 else size
    return f"T = {digits}" if over == "T" else f"{digits} series"
