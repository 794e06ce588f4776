"""Finding the name that a user meant."""

import difflib
import unicodedata
from collections.abc import Collection, Iterable


def plain(name: str) -> str:
    """One form for letters that look alike, such as the micro sign and mu, or a PDF's italics."""
    return unicodedata.normalize("NFKC", name)


def declared(name: str, known: Collection[str]) -> str | None:
    """The known name that is `name` or, failing that, the only one that looks like it."""
    if name in known:
        return name
    alike = [other for other in known if plain(other) == plain(name)]
    return alike[0] if len(alike) == 1 else None


def suggestion(name: str, known: Iterable[str], otherwise: str | None = None) -> str | None:
    """The question "Did you mean ...?" where a known name is close, else `otherwise`."""
    known = list(known)
    spelled = {_spelled_out(other): other for other in known}
    close = difflib.get_close_matches(_spelled_out(name), spelled, n=1)
    return f"Did you mean '{spelled[close[0]]}'?" if close else otherwise


def _spelled_out(name: str) -> str:
    """Lower case, with Greek letters by their names, so that σ is close to sigma."""
    words = (unicodedata.name(letter, "").split() for letter in plain(name[:80]))
    return "".join(
        word[-1] if word[:1] == ["GREEK"] else letter
        for letter, word in zip(plain(name[:80]), words, strict=True)
    ).casefold()
