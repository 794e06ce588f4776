"""Look up the names and numbers that options of a study mention."""

import math
from collections.abc import Collection
from numbers import Real

from estimable.errors import SettingsError
from estimable.spelling import declared, suggestion


def known_name(written: str, known: Collection[str], kind: str, taken: Collection[str]) -> str:
    name = declared(str(written), known)
    if name is None:
        fix = suggestion(str(written), known, f"The names are: {', '.join(known)}.")
        raise SettingsError(f"The model has no {kind} '{written}'.", fix)
    if name in taken:
        raise SettingsError(f"'{name}' is named twice.", "Name it once.")
    return name


def finite_number(written: object, subject: str, fix: str) -> float:
    try:
        if isinstance(written, str):
            written = float(written.replace("−", "-"))
        if isinstance(written, Real) and not isinstance(written, bool) and math.isfinite(written):
            return float(written)
    except ValueError:
        pass
    raise SettingsError(f"{subject} needs a finite number, not {written!r}.", fix)
