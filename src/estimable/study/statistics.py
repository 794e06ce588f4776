"""Sum up an estimator over the design data sets."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from estimable.arrays import Flags, Floats
from estimable.estimation.maxima import Z_95, is_found
from estimable.estimation.space import Space
from estimable.numerics.averages import finite_mean
from estimable.results import outcomes
from estimable.results.check import Estimates, Estimator, Horizon, StateStatistics, Statistics
from estimable.study.estimators import Fits, Simulation

NOTHING = Statistics(mean=None, variance=None, mse=None, bias=None, rmse=None)


def joined(chunks: Sequence[Fits]) -> Fits:
    def join(parts: list[Floats | None]) -> Floats | None:
        return None if parts[0] is None else np.concatenate(parts)  # type: ignore[arg-type]

    arrays = {
        name: join([getattr(chunk, name) for chunk in chunks])
        for name in vars(chunks[0])
        if name != "diagnostics"
    }
    diagnostics = {
        name: np.concatenate([chunk.diagnostics[name] for chunk in chunks])
        for name in chunks[0].diagnostics
    }
    return Fits(**arrays, diagnostics=diagnostics)  # type: ignore[arg-type]


def summarise(
    simulation: Simulation, horizon: Horizon, method: str, fits: Fits, true_states: Floats
) -> tuple[Estimator, Estimates]:
    """Fits on a bound stay in the figures: leaving them out would flatter the estimator."""
    structure, size = simulation.model.structure, len(horizon.parameters)
    found, names = is_found(fits.outcome), list(horizon.parameters)
    derived = Space(structure).evaluate(structure.derived.values(), fits.values)
    values = np.hstack([fits.values, derived])
    quantities = [*horizon.parameters.values(), *horizon.derived.values()]
    # A value that rests on holding another parameter at the truth is no estimate.
    scanned = simulation.scanned if method not in ("Newton", "quadrature", "mcmc") else ()
    fixed = [name for name in simulation.setup.fixed if name not in scanned]
    hidden = ~found[:, None] | [q.observable is False for q in quantities]
    hidden[:, :size] |= np.isin(names, fixed)
    values[hidden] = np.nan
    local = None if fits.local_variance is None else np.where(hidden, np.nan, fits.local_variance)
    on_bound = np.append(fits.on_bound[found].sum(axis=0), np.zeros(len(horizon.derived), int))
    records = [
        _statistics(
            values[:, i], q.truth, None if local is None else local[:, i], on_bound[i], fits.distant
        )
        for i, q in enumerate(quantities)
    ]
    states = {}
    if fits.states is not None:
        fits.states[~found] = np.nan
        for i, (name, state) in enumerate(horizon.states.items()):
            if state.observable is False:
                fits.states[..., i] = np.nan
            with np.errstate(over="ignore"):
                errors = (fits.states[..., i] - true_states[..., i]) ** 2
            errors = errors.reshape(-1, simulation.steps)
            wrong = finite_mean(np.sign(errors), 0).tolist() if state.misclassified else []
            states[name] = StateStatistics(mse=finite_mean(errors, 0).tolist(), misclassified=wrong)
    estimator = Estimator(
        method=method,
        found=int(found.sum()),
        on_bound=int((fits.outcome == outcomes.ON_BOUND).sum()),
        failures=dict(Counter(fits.outcome[~found]).most_common()),
        fixed=fixed,
        distant=int((found & fits.distant).sum()),
        spikes={
            name: count
            for name, count in zip(names, fits.spike[found].sum(axis=0).tolist(), strict=True)
            if count
        },
        unsearched=_unsearched(simulation) if method != "Newton" else [],
        parameters=dict(zip(horizon.parameters, records[:size], strict=True)),
        derived=dict(zip(horizon.derived, records[size:], strict=True)),
        states=states,
        diagnostics=_diagnostics(simulation, method, fits, found),
    )
    local = None if local is None else local[:, :size]
    estimates = Estimates(
        values[:, :size], fits.outcome.astype(str), local, fits.states, fits.diagnostics
    )
    return estimator, estimates


def _statistics(
    values: Floats, truth: float | None, local: Floats | None, on_bound: int, distant: Flags
) -> Statistics:
    kept = np.isfinite(values)
    count = int(kept.sum())
    if not count or truth is None:
        return NOTHING
    far = values[kept & distant]
    local = local if local is not None and np.isfinite(local).any() else None
    with np.errstate(all="ignore"):
        errors = values[kept] - truth
        bias, squares = errors.mean(), errors**2
        deviations = (errors - bias) ** 2
        variance = deviations.sum() / np.float64(count - 1)
        rmse = np.sqrt(squares.mean())
        return Statistics(
            mean=truth + bias,
            variance=variance,
            mse=squares.mean(),
            bias=bias,
            rmse=rmse,
            local_variance=None if local is None else float(finite_mean(local[kept], 0)),
            coverage=None if local is None else float(np.mean(squares <= Z_95**2 * local[kept])),
            distant_range=(np.quantile(far, 0.05), np.quantile(far, 0.95)) if len(far) else None,
            nearby_rmse=float(np.sqrt(finite_mean(squares[~distant[kept]], 0)))
            if len(far)
            else None,
            on_bound=int(on_bound),
            mean_error=np.sqrt(variance / count),
            variance_error=deviations.std() / np.sqrt(count),
            rmse_error=squares.std() / np.sqrt(count) / (2 * rmse),
        )


def _unsearched(simulation: Simulation) -> list[str]:
    if not simulation.region:
        return []
    structure = simulation.model.structure
    free = Space(structure, simulation.scanning.setup.fixed).free
    return np.array(list(structure.parameters))[free][simulation.region.unresolved].tolist()


def _diagnostics(
    simulation: Simulation, method: str, fits: Fits, found: np.ndarray
) -> dict[str, float | None]:
    each = fits.diagnostics
    figures: dict[str, float | None] = {}
    if method not in ("mcmc", "Newton") and simulation.setup.error:
        figures["likelihood_error"] = simulation.setup.error
    if "mode_error" in each:
        figures["mode_error"] = float(np.sqrt(finite_mean(each["mode_error"][found] ** 2, 0)))
    if "rhat" in each:
        figures["divergences"] = float(np.nansum(each["divergences"]))
        if found.any():
            figures["max_rhat"] = float(np.nanmax(each["rhat"][found], initial=1.0))
            figures["min_ess"] = float(np.nanmin(each["ess"][found], initial=np.inf))
    return figures
