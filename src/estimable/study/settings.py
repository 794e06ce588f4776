"""Check the options of a study before any work is done."""

import numbers
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from platform import python_version

from estimable.errors import SettingsError
from estimable.limits import MAX_HORIZONS, require_size
from estimable.model.simulate import noise_dimension
from estimable.points.design import KINDS
from estimable.readers.model import Model
from estimable.results.check import Settings
from estimable.spelling import suggestion

ESTIMATORS = ("joint", "likelihood", "marginal")
MARGINAL_METHODS = ("auto", "quadrature", "mcmc")


def whole_number(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise SettingsError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def require_model(model: object) -> None:
    if not isinstance(model, Model):
        raise SettingsError(
            f"Expected a Model, not {type(model).__name__}.", "Read a file with estimable.load."
        )


def read_horizons(model: Model, T: int | Iterable[int] | None, count: int = 1) -> list[int]:
    require_model(model)
    given = model.horizons if T is None else T if isinstance(T, Iterable) else [T]
    horizons = sorted({whole_number("T", each) for each in given})
    if not 1 <= len(horizons) <= MAX_HORIZONS:
        raise SettingsError(f"Give from 1 to {MAX_HORIZONS:,} values of T, not {len(horizons)}.")
    model.require_horizon(horizons[-1])
    steps = model.structure.steps(horizons[-1])
    require_size(count=count, dimension=max(1, noise_dimension(model.structure, steps)))
    return horizons


def read_settings(
    K: int,
    quick: bool,
    paper: bool,
    estimators: str | Iterable[str] | None,
    marginal: str,
    design: str,
    seed: int,
) -> Settings:
    names = estimators.split(",") if isinstance(estimators, str) else list(estimators or ())
    names = [_one_of("estimator", name.strip(), ESTIMATORS) for name in names]
    if quick and paper:
        raise SettingsError(
            "The papers' rule decides from the K fits, which a quick run leaves out.",
            "Use one of --paper and --quick.",
        )
    return Settings(
        K=whole_number("K", K),
        quick=bool(quick),
        paper=bool(paper),
        estimators=[name for name in ESTIMATORS if name in names],
        marginal=_one_of("marginal method", marginal, MARGINAL_METHODS),
        design=_one_of("design", design, KINDS),
        seed=whole_number("The seed", seed, least=0),
    )


_version = cache(version)


def versions() -> dict[str, str]:
    packages = ("estimable", "jax", "blackjax", "numpy", "scipy")
    return {name: _version(name) for name in packages} | {"python": python_version()}


def _one_of(kind: str, name: str, choices: tuple[str, ...]) -> str:
    if name not in choices:
        fix = suggestion(str(name), choices, f"Choose from {', '.join(choices)}.")
        raise SettingsError(f"There is no {kind} {name!r}.", fix)
    return name
