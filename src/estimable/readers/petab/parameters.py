"""The parameter table: what is estimated, with its bounds and priors, and what is known."""

import math
import warnings
from collections.abc import Callable

from estimable.model.parameter import Parameter
from estimable.readers.petab.tables import Row, as_number

_ESTIMATED = {"1": True, "true": True, "0": False, "false": False, "1.0": True, "0.0": False}
_LOG_OF_BASE = {"lin": 0.0, "log": 1.0, "log10": math.log(10)}
# PEtab's bounds are closed and a model's are open, so one that holds the value gives way a little.
_GIVE = 1e-9
_ROUNDED = 1e-6  # share by which a value may pass its bound without a word

_PRIORS: dict[str, Callable[..., str | None]] = {
    "uniform": lambda lower, upper: None,  # narrows the bounds instead
    "normal": lambda mean, sd: f"Normal({mean!r}, {sd!r})",
    "laplace": lambda loc, scale: f"Laplace({loc!r}, {scale!r})",
    "cauchy": lambda loc, scale: f"Cauchy({loc!r}, {scale!r})",
    "log-normal": lambda mu, sigma: f"LogNormal({mu!r}, {sigma!r})",
    "log-laplace": lambda loc, scale: f"LogLaplace({loc!r}, {scale!r})",
    "log-uniform": lambda lower, upper: f"LogUniform({lower!r}, {upper!r})",
    "chisquare": lambda df: f"Gamma({df / 2!r}, 0.5)",
    "exponential": lambda scale: f"Exponential(1 / {scale!r})",
    "gamma": lambda shape, scale: f"Gamma({shape!r}, 1 / {scale!r})",
    "rayleigh": lambda scale: f"Weibull(2, sqrt(2) * {scale!r})",
}
_FORMAT_1 = {
    **{name: name for name in ("uniform", "normal", "laplace")},
    **{f"log{name.title()}": f"log-{name}" for name in ("normal", "laplace")},
    **{f"parameterScale{name.title()}": name for name in ("uniform", "normal", "laplace")},
}


def read_parameter(row: Row, version: int) -> Parameter | float:
    """A number if it is not estimated."""
    if not row.choice("estimate", _ESTIMATED):
        return row.number("nominalValue")
    name, lower, upper = row["parameterId"], row.number("lowerBound"), row.number("upperBound")
    kind, numbers = (_prior_1 if version == 1 else _prior_2)(row)
    if kind and len(numbers) != _PRIORS[kind].__code__.co_argcount:
        raise row.fault(f"A {kind} prior cannot take {len(numbers)} parameters.")
    if kind in ("uniform", "log-uniform"):
        lower, upper = max(lower, numbers[0]), min(upper, numbers[1])
    if not lower < upper:
        fix = "Correct them, or set 'estimate' to 0."
        raise row.fault(f"The bounds and prior of '{name}' leave it no room.", fix)
    if "nominalValue" in row.cells or math.isinf(upper - lower):
        value = row.number("nominalValue")
    else:
        value = math.sqrt(lower * upper) if lower > 0 else (lower + upper) / 2
        warnings.warn(f"'{name}' has no nominal value, so {value:g} is taken.", stacklevel=1)
    if not math.isfinite(value):
        raise row.fault(f"The nominal value of '{name}' is not finite.")
    if not lower - _ROUNDED * abs(value) <= value <= upper + _ROUNDED * abs(value):
        cause = f"The nominal value of '{name}', {value:g}, lies outside [{lower:g}, {upper:g}]"
        warnings.warn(f"{cause}, so the bound is moved to it.", stacklevel=1)
    give = _GIVE * (abs(value) or min(upper - lower, 1.0))
    lower, upper = min(lower, value - give), max(upper, value + give)
    numbers = [lower, upper] if kind == "log-uniform" else numbers
    return Parameter(value, lower, upper, _PRIORS[kind](*numbers) if kind else None)


def _prior_2(row: Row) -> tuple[str | None, list[float]]:
    if not row.get("priorDistribution"):
        return None, []
    return row.choice("priorDistribution", {n: n for n in _PRIORS}), _numbers(
        row, "priorParameters"
    )


def _prior_1(row: Row) -> tuple[str | None, list[float]]:
    """On the linear scale. Priors for initialisation only say where a search may start."""
    factor = row.choice("parameterScale", _LOG_OF_BASE, "lin")
    kind = row.choice("objectivePriorType", _FORMAT_1, "parameterScaleUniform")
    numbers = _numbers(row, "objectivePriorParameters")
    if kind == "uniform" and not numbers:
        return None, []
    is_scaled = row.get("objectivePriorType", "parameterScale").lower().startswith("parameterscale")
    if not (factor and is_scaled):
        return kind, numbers
    if kind == "uniform":
        return kind, [math.exp(min(factor * end, 700)) for end in numbers]
    return f"log-{kind}", [factor * each for each in numbers]


def _numbers(row: Row, column: str) -> list[float]:
    numbers = [as_number(text) for text in row.listed(column)]
    if None in numbers:
        raise row.fault(f"The {column} should be numbers, with ; between them.")
    return [each for each in numbers if each is not None]
