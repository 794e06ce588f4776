"""Look-ups in a sweep that its text and figures share."""

from estimable.report.reading import leading, quantities, statistic
from estimable.results.check import Horizon
from estimable.results.sweep import Point, Sweep

INVALID = "invalid"
# From the best to the worst.
OUTCOMES = ("observable", "locally observable", "inconclusive", "not observable", INVALID)


def outcome(point: Point, index: int = -1) -> str:
    """The verdict, at the largest T unless another is named by its position."""
    return point.horizons[index].verdict if point.horizons else INVALID


def names(sweep: Sweep) -> list[str]:
    """The parameters, then the derived quantities."""
    return next((list(quantities(p.horizons[-1])) for p in sweep.points if p.horizons), [])


def is_lost(point: Point, name: str, index: int = -1) -> bool:
    return bool(point.horizons) and quantities(point.horizons[index])[name].observable is False


def rmse(horizon: Horizon, name: str) -> float | None:
    return statistic(horizon, leading(horizon), name, "rmse")


def error(sweep: Sweep, point: Point, name: str, index: int = -1) -> float | None:
    """The RMSE in a sweep with fits, else the Cramér-Rao sd."""
    if not point.horizons:
        return None
    horizon = point.horizons[index]
    return quantities(horizon)[name].crlb_sd if sweep.settings.quick else rmse(horizon, name)


def error_label(sweep: Sweep) -> str:
    return "Cramér-Rao sd" if sweep.settings.quick else "RMSE"


def varying(sweep: Sweep) -> list[str]:
    """The names that take several values or, failing that, the first."""
    return [name for name, axis in sweep.vary.items() if axis.values[1:]] or list(sweep.vary)[:1]
