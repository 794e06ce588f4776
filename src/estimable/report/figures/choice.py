"""Which horizon and which parameter a figure shows."""

import math
from collections.abc import Collection
from typing import TYPE_CHECKING

from estimable.errors import SettingsError
from estimable.report.reading import quantities
from estimable.report.words import listing
from estimable.results.check import Arrays, Horizon

if TYPE_CHECKING:
    from estimable.report.report import Report


class NothingToDraw(SettingsError):
    """The report does not hold what a figure shows."""


def horizon_of(report: Report, T: int | None) -> Horizon:
    return report.horizons[-1] if T is None else report[T]


def arrays_of(report: Report, horizon: Horizon) -> Arrays:
    if horizon.T not in report.arrays:
        raise NothingToDraw(
            f"This report holds no design data sets at T = {horizon.T}.",
            "Run the check without --quick.",
        )
    return report.arrays[horizon.T]


def worst_first(horizon: Horizon, names: Collection[str]) -> list[str]:
    """These quantities, from the least to the best determined."""

    def doubt(name: str) -> tuple[bool, bool, float]:
        quantity = quantities(horizon)[name]
        relative = (quantity.crlb_sd or math.inf) / abs(quantity.truth) if quantity.truth else 0
        return not quantity.observable, quantity.weak, relative

    return sorted(names, key=doubt, reverse=True)


def choose(name: str | None, among: Collection[str], what: str) -> str:
    """The name if there is a figure for it, or the first if none was given."""
    if not among:
        raise NothingToDraw(f"This report holds no {what}.")
    if name is not None and name not in among:
        raise NothingToDraw(
            f"This report holds no {what} for {name!r}.", f"Choose {listing(among, 'or')}."
        )
    return next(iter(among)) if name is None else name
