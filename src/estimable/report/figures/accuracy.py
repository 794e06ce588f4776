"""How close the estimates come to the truth."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator

from estimable.report.figures import style
from estimable.report.figures.choice import (
    NothingToDraw,
    arrays_of,
    choose,
    horizon_of,
    worst_first,
)
from estimable.report.reading import (
    Checked,
    ascending,
    fitted,
    leading,
    longest,
    quantities,
    statistic,
)
from estimable.results.check import Horizon, StateStatistics
from estimable.results.outcomes import ON_BOUND

_MOST_TICKS = 6
_FAR = 10  # interquartile ranges from the median, past which an estimate is drawn at the edge


def _errors(report: Checked, name: str) -> dict[str, list[float | None]]:
    """The RMSE of each estimator at each T."""
    horizons = ascending(report.result)
    estimators = dict.fromkeys(e for horizon in horizons for e in fitted(horizon))
    errors = {e: [statistic(h, e, name, "rmse") for h in horizons] for e in estimators}
    return {estimator: values for estimator, values in errors.items() if any(values)}


def with_errors(report: Checked) -> list[str]:
    """The quantities that have an RMSE or a Cramér-Rao sd at some T."""
    return [
        name
        for name in quantities(longest(report.result))
        if _errors(report, name) or any(quantities(h)[name].crlb_sd for h in report.result.horizons)
    ]


def with_estimates(horizon: Horizon, estimator: str | None = None) -> list[str]:
    estimator = estimator or leading(horizon)
    return [n for n in horizon.parameters if statistic(horizon, estimator, n, "mean") is not None]


def with_state_errors(horizon: Horizon) -> list[str]:
    return [name for name in horizon.states if _state_curves(horizon, name)]


def rmse(report: Checked, name: str | None = None, ax: Axes | None = None) -> Axes:
    """The RMSE of each estimator against T, beside the Cramér-Rao bound."""
    name = choose(name, worst_first(longest(report.result), with_errors(report)), "errors")
    ax = style.axes(ax)
    lengths = [horizon.T for horizon in ascending(report.result)]
    bounds = [quantities(horizon)[name].crlb_sd or None for horizon in ascending(report.result)]
    for estimator, errors in _errors(report, name).items():
        ax.plot(lengths, style.floats(errors), linewidth=1.2, **style.estimator_style(estimator))
    if any(bounds):
        ax.plot(lengths, style.floats(bounds), "x--", color=style.INK, lw=1, label="Cramér-Rao sd")
    ax.set(xscale="log", yscale="log")
    low, high = ax.get_ylim()
    room = max(1, 2 * low / high) ** 0.5  # so that an error that barely falls looks level
    ax.set_ylim(low / room, high * room)
    style.plain_log_ticks(ax.yaxis)
    if len(lengths) <= _MOST_TICKS:
        ax.set_xticks(lengths, map(str, lengths))
        ax.xaxis.set_minor_locator(NullLocator())
    else:
        style.plain_log_ticks(ax.xaxis)
    style.label(ax, style.literal(name), "length of the series, T", "error (RMSE)")
    style.legend(ax)
    return ax


def estimates(
    report: Checked,
    name: str | None = None,
    T: int | None = None,
    estimator: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The estimate from each design data set, against the truth."""
    horizon = horizon_of(report, T)
    fits = arrays_of(report, horizon).estimates
    estimator = choose(estimator, [e for e in fitted(horizon) if e in fits], "estimates")
    name = choose(name, worst_first(horizon, with_estimates(horizon, estimator)), "estimates")
    values = fits[estimator].parameters[:, list(horizon.parameters).index(name)]
    truth = horizon.parameters[name].truth or 0.0
    low, middle, high = np.nanquantile(values, [0.25, 0.5, 0.75])
    reach = _FAR * (high - low) + abs(middle - truth) if high > low else np.inf
    far = abs(values - middle) > reach
    shown = np.clip(values, middle - reach, middle + reach)
    bound = (fits[estimator].outcome == ON_BOUND) & ~far
    ax = style.axes(ax)
    size = np.clip(150 / np.sqrt(len(values)), 1.5, 25)
    for chosen, marker, colour, area, meaning in (
        (np.isfinite(values) & ~far & ~bound, "o", style.BLUE, size, f"{estimator} estimate"),
        (bound, "s", style.ORANGE, 1.5 * size, "fit on a bound"),
        (far, "D", style.RED, 16, "beyond the edge"),
    ):
        if chosen.any():
            where = np.flatnonzero(chosen)
            ax.scatter(where, shown[where], area, colour, marker=marker, lw=0, label=meaning)
    ax.axhline(truth, color=style.INK, linewidth=1.2, label="truth")
    style.label(ax, style.literal(name), f"design data set, T = {horizon.T}", "estimate")
    style.legend(ax)
    return ax


def spread_size(horizon: Horizon) -> tuple[float, float]:
    return style.size_for_rows(len(with_estimates(horizon)) * (0.7 + 0.3 * len(fitted(horizon))))


def spread(report: Checked, T: int | None = None, ax: Axes | None = None) -> Axes:
    """The median, middle half and middle 95% of the errors of every parameter and estimator."""
    horizon = horizon_of(report, T)
    fits = arrays_of(report, horizon).estimates
    names = with_estimates(horizon)
    estimators = [estimator for estimator in fitted(horizon) if estimator in fits]
    if not (names and estimators):
        raise NothingToDraw(f"This report holds no estimates at T = {horizon.T}.")
    parameters = [horizon.parameters[name] for name in names]
    if all(parameter.crlb_sd for parameter in parameters):
        unit, scale = "Cramér-Rao sd", style.floats([p.crlb_sd for p in parameters])
    else:
        unit = f"RMSE of the {estimators[0]} estimator"
        scale = style.floats([statistic(horizon, estimators[0], n, "rmse") or 1 for n in names])
    ax = style.axes(ax, spread_size(horizon))
    ax.axvspan(-1.96, 1.96, color=style.PALE, linewidth=0, label="± 1.96")
    ax.axvline(0, color=style.INK, linewidth=0.8)
    columns = [list(horizon.parameters).index(name) for name in names]
    truth = style.floats([parameter.truth for parameter in parameters])
    for rank, estimator in enumerate(estimators):
        errors = (fits[estimator].parameters[:, columns] - truth) / scale
        cuts = np.nanquantile(errors, [0.025, 0.25, 0.5, 0.75, 0.975], axis=0)
        rows = np.arange(len(names)) + 0.25 * (rank - (len(estimators) - 1) / 2)
        look = style.estimator_style(estimator)
        ax.hlines(rows, cuts[0], cuts[4], color=look["color"], linewidth=1)
        ax.hlines(rows, cuts[1], cuts[3], color=look["color"], linewidth=3.5)
        look["markersize"] = 6
        ax.plot(cuts[2], rows, linestyle="", markerfacecolor="white", **look)
    ax.set_yticks(range(len(names)), [style.literal(name) for name in names])
    ax.set_ylim(len(names) - 0.5, -0.5)
    style.label(ax, f"Spread of the estimates, T = {horizon.T}", f"(estimate − truth) / {unit}")
    style.legend(ax)
    return ax


def _state_curves(horizon: Horizon, name: str) -> list[tuple[np.ndarray, style.Look]]:
    state = horizon.states[name]
    curves = [
        (style.floats(values), {"color": colour, "linestyle": dashes, "label": meaning})
        for values, colour, dashes, meaning in (
            (state.prior_misclassified or state.prior_sd, style.GREY, ":", "without data"),
            (state.misclassified or state.error_sd, style.INK, "--", "parameters known"),
        )
    ]
    curves += [
        (_state_errors(fits.states[name]), style.estimator_style(estimator))
        for estimator, fits in fitted(horizon).items()
        if name in fits.states and state.observable
    ]
    return [(values, look) for values, look in curves if np.isfinite(values).any()]


def _state_errors(errors: StateStatistics) -> np.ndarray:
    return (
        style.floats(errors.misclassified)
        if errors.misclassified
        else np.sqrt(style.floats(errors.mse))
    )


def state_error(
    report: Checked, name: str | None = None, T: int | None = None, ax: Axes | None = None
) -> Axes:
    """The error of one hidden state over time, against its spread without any data."""
    horizon = horizon_of(report, T)
    name = choose(name, with_state_errors(horizon), "state errors")
    ax = style.axes(ax)
    for values, look in _state_curves(horizon, name):
        steps = np.arange(1, len(values) + 1)
        look.setdefault("marker", "_" if len(values) == 1 else "")  # one point makes no line
        ax.plot(steps, values, linewidth=1.3, markevery=max(1, len(values) // 8), **look)
    ax.set_ylim(bottom=0)
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    error = "chance of a wrong value" if horizon.states[name].misclassified else "error (RMSE)"
    style.label(ax, style.literal(name), "step, t", error)
    style.legend(ax)
    return ax
