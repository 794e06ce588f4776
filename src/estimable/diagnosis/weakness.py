"""When a modeller would call an estimate weak: its 95% interval says little that was not known."""

from collections.abc import Mapping

import numpy as np

from estimable.arrays import Floats
from estimable.estimation.space import Space, Stretched
from estimable.results.check import Horizon, Quantity

# The largest standard error that is not weak. With these shares, the interval just reaches zero,
# nearly reaches a bound, or covers half of all possible values.
OF_VALUE, OF_ROOM, OF_RANGE = 0.5, 0.4, 0.125
OF_PRIOR = 0.9  # a state whose error is this share of its spread has 19% of its variance explained
_SPREADS = (10, 1000)  # of trial values, in units that are large to a modeller
_TRIALS = 512
_SATURATED = 1.05  # a range that grows by less than this, over those spreads, is all there is


def largest_errors(space: Space) -> Floats:
    """For the parameters and then the derived quantities. Infinite where nothing sets a scale."""
    formulas = space.structure.derived.values()
    truth = np.append(space.truth, space.evaluate(formulas, space.truth))
    low, high = _derived_ranges(space)
    lower, upper = np.append(space.lower, low), np.append(space.upper, high)
    if space.structure.system.boxed:  # such bounds say only whether a value is positive
        lower, upper = np.where((lower >= 0) & (truth > 0), 0.0, -np.inf), upper + np.inf
    has_range = np.isfinite(upper - lower)
    largest = np.where(truth == 0, np.inf, OF_VALUE * np.abs(truth))
    room = np.minimum(truth - lower, upper - truth)
    largest = np.where(np.isfinite(room), OF_ROOM * room, largest)
    # A range from zero is often just a wide one, around a quantity that is judged by its size.
    from_zero = np.where(lower == 0, OF_ROOM * truth, np.inf)
    return np.where(has_range, np.minimum(OF_RANGE * (upper - lower), from_zero), largest)


def _derived_ranges(space: Space) -> Floats:
    """The ends of each formula that is bounded on both sides, as a correlation is."""
    formulas, chart = space.structure.derived.values(), Stretched(space)
    ends = np.full((2, len(_SPREADS), len(formulas)), np.nan)
    draws = np.random.default_rng(0).normal(size=(_TRIALS, len(space.truth)))
    draws *= chart.units(space.truth) * np.geomspace(1e-3, 1, _TRIALS)[:, None]
    for i, spread in enumerate(_SPREADS * bool(formulas)):
        points = chart.outward(chart.origin + spread * draws)
        values = space.evaluate(formulas, np.vstack([space.truth, points[space.allows(points)]]))
        ends[:, i] = np.fmin.reduce(values), np.fmax.reduce(values)
    near, far = ends[1] - ends[0]
    return np.where((near > 0) & (far < _SATURATED * near), ends[:, -1], [[-np.inf], [np.inf]])


def is_faint(errors: Floats, spreads: Floats) -> bool:
    """Whether a random state's errors, step by step, are hardly below its spread without data."""
    known = np.isfinite(errors) & np.isfinite(spreads) & (spreads > 0)
    return bool(known.any()) and float(np.mean((errors / spreads)[known] ** 2)) > OF_PRIOR**2


def with_errors(horizon: Horizon, errors: Mapping[str, float | None]) -> Horizon:
    """Weak too is what has a larger actual error than its Cramér-Rao bound let on."""

    def judged(table: Mapping[str, Quantity]) -> dict[str, Quantity]:
        return {
            name: each.model_copy(update={"weak": True})
            if each.observable
            and (errors.get(name) or 0) > (each.weak_above or np.finfo(float).max)
            else each
            for name, each in table.items()
        }

    tables = {"parameters": judged(horizon.parameters), "derived": judged(horizon.derived)}
    return horizon.model_copy(update=tables)


def with_fits(horizon: Horizon, estimator: str | None) -> Horizon:
    """The same, by the errors of one estimator, in whose states the parameters are not known."""
    if (fits := horizon.estimators.get(estimator or "")) is None:
        return horizon
    states = dict(horizon.states)
    for name, figures in fits.states.items():
        state = states[name]
        errors, spreads = (np.array(x, dtype=float) for x in (figures.mse, state.prior_sd))
        with np.errstate(all="ignore"):
            if state.observable and not state.misclassified and is_faint(np.sqrt(errors), spreads):
                states[name] = state.model_copy(update={"weak": True})
    errors_by_name = {name: each.rmse for name, each in (fits.parameters | fits.derived).items()}
    return with_errors(horizon, errors_by_name).model_copy(update={"states": states})
