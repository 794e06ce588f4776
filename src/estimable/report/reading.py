"""Look-ups in a result that the text, the tables and the figures share."""

from collections.abc import Mapping
from typing import Protocol

from estimable.errors import SettingsError
from estimable.report.words import listing, plain
from estimable.results.check import Arrays, Check, Estimator, Horizon, Quantity, Statistics
from estimable.results.fit import Fit
from estimable.results.optimize import Optimum
from estimable.results.plan import Plan
from estimable.results.sweep import Sweep

# The joint maximum comes last, since it need not approach the truth as T grows.
_PREFERENCE = ("likelihood", "marginal", "joint")
_ODD = 0.02  # so small a share of the fits says nothing about an estimator


class Reported[R](Protocol):
    """A report, as the figures see it: they come before the reports, which save them."""

    @property
    def result(self) -> R: ...


class Checked(Reported[Check], Protocol):
    """The report of a check, which also holds every estimate."""

    @property
    def arrays(self) -> Mapping[int, Arrays]: ...


def title(result: Check | Fit | Optimum | Plan | Sweep) -> str:
    return plain(str(result.model.get("title") or "")) or "Untitled model"


def time_type(result: Fit) -> str:
    """NumPy's type for the times of a fit."""
    return "datetime64[s]" if result.times and isinstance(result.times[0][0], str) else "float64"


def ascending(result: Check) -> list[Horizon]:
    return sorted(result.horizons, key=lambda horizon: horizon.T)


def longest(result: Check) -> Horizon:
    return ascending(result)[-1]


def horizon_at(result: Check, T: int) -> Horizon:
    for horizon in result.horizons:
        if horizon.T == T:
            return horizon
    known = listing((horizon.T for horizon in ascending(result)), "or")
    raise SettingsError(f"This report has no T = {T!r}.", f"Choose T = {known}.")


def quantities(horizon: Horizon) -> dict[str, Quantity]:
    """The parameters, then the derived quantities."""
    return horizon.parameters | horizon.derived


def fitted(horizon: Horizon) -> dict[str, Estimator]:
    """The estimators that found more than the odd estimate, the most telling first."""
    found = {name: e for name, e in horizon.estimators.items() if e.found > _ODD * horizon.K}
    return {name: found[name] for name in _PREFERENCE if name in found} | found


def leading(horizon: Horizon) -> str | None:
    """The estimator to show where there is room for one."""
    return next(iter(fitted(horizon)), None)


def statistics(horizon: Horizon, estimator: str | None, name: str) -> Statistics | None:
    """None too where the quantity was held fixed or moves along a ridge: no figure means much."""
    fits = horizon.estimators.get(estimator or "")
    if fits is None or name in fits.fixed or quantities(horizon)[name].observable is False:
        return None
    return fits.parameters.get(name) or fits.derived.get(name)


def statistic(horizon: Horizon, estimator: str | None, name: str, field: str) -> float | None:
    """One field of `Statistics`, where it exists."""
    found = statistics(horizon, estimator, name)
    return getattr(found, field) if found else None
