"""Which horizon and which parameter a figure shows."""

import math
from collections.abc import Collection

from estimable.errors import SettingsError
from estimable.report.reading import Checked, horizon_at, longest, quantities
from estimable.report.words import listing
from estimable.results.check import Arrays, Horizon


class NothingToDraw(SettingsError):
    """The report does not hold what a figure shows."""


def horizon_of(report: Checked, T: int | None) -> Horizon:
    return longest(report.result) if T is None else horizon_at(report.result, T)


def arrays_of(report: Checked, horizon: Horizon) -> Arrays:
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
