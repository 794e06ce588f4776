"""The figure that checks a fit: its residuals should be independent and standard normal."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.special import betaincinv, ndtri

from estimable.arrays import Floats
from estimable.report.blocks import Picture
from estimable.report.figures import style
from estimable.report.figures.choice import choose
from estimable.report.figures.panels import picture
from estimable.report.reading import Reported
from estimable.results.fit import Fit, Panel

_MOST_VARIABLES = 3
_MOST_LAGS = 24  # two years of months
_MOST_POINTS = 2000
_Z_95 = float(ndtri(0.975))
_BAND: style.Look = {
    "color": style.PALE,
    "linewidth": 0,
    "label": "95% range if the model is right",
}


def residuals(report: Reported[Fit], name: str | None = None, ax: Axes | None = None) -> Axes:
    """One variable's residuals against its predictions."""
    name = choose(name, report.result.residuals, "residuals")
    across, values = _padded(report.result.predicted[name]), _padded(report.result.residuals[name])
    what = "prediction"
    if not np.nanstd(across) > 1e-9 * np.nanmax(np.abs(across)):  # they are all the same
        across, what = np.arange(1, values.shape[1] + 1) + 0 * values, "step t"
    ax = style.axes(ax)
    ax.axhspan(-_Z_95, _Z_95, **_BAND)
    ax.plot(across.ravel(), values.ravel(), ".", color=style.BLUE, markersize=3, rasterized=True)
    style.label(ax, f"{style.literal(name, 16)}: residuals", what, "residual")
    style.legend(ax)
    return ax


def residual_quantiles(
    report: Reported[Fit], name: str | None = None, ax: Axes | None = None
) -> Axes:
    """One variable's sorted residuals against those of a standard normal."""
    name = choose(name, report.result.residuals, "residuals")
    values = _padded(report.result.residuals[name])
    values = np.sort(values[np.isfinite(values)])
    count = len(values)
    ranks = np.unique(np.linspace(1, count, min(count, _MOST_POINTS)).round().astype(int))
    lower, middle, upper = ndtri(betaincinv(ranks, count + 1 - ranks, [[0.025], [0.5], [0.975]]))
    ax = style.axes(ax)
    ax.fill_between(middle, lower, upper, **_BAND)
    ax.plot(middle, values[ranks - 1], ".", color=style.BLUE, markersize=3)
    style.label(ax, f"{style.literal(name, 16)}: their shape", "normal quantile", "residual")
    style.legend(ax)
    return ax


def residual_correlations(
    report: Reported[Fit], name: str | None = None, ax: Axes | None = None
) -> Axes:
    """The autocorrelation of one variable's residuals, over all series."""
    name = choose(name, report.result.residuals, "residuals")
    values = _padded(report.result.residuals[name])
    values = (values - np.nanmean(values)) / (np.nanstd(values) or 1)
    products = [values[:, lag:] * values[:, :-lag] for lag in range(1, _MOST_LAGS + 1)]
    pairs = np.array([np.isfinite(each).sum() for each in products])
    (lags,) = np.nonzero(pairs > pairs.max() / 2)
    limits = _Z_95 / np.sqrt(pairs[lags])
    ax = style.axes(ax)
    ax.bar(lags + 1, 2 * limits, 1, -limits, **_BAND)
    ax.bar(lags + 1, [np.nanmean(products[lag]) for lag in lags], 0.35, color=style.BLUE)
    ax.use_sticky_edges = False
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    style.label(ax, f"{style.literal(name, 16)}: their memory", "steps apart", "correlation")
    style.legend(ax)
    return ax


def pictures(report: Reported[Fit]) -> Iterator[Picture]:
    found = report.result.residuals
    names = [name for name, panel in found.items() if np.isfinite(_padded(panel)).any()]
    caption = (
        "Residuals: how far each observation lies from its prediction by the earlier steps, as a "
        "normal score. A trend or a funnel, a bent line of quantiles, or correlations well outside "
        "the grey range show something that the model lacks."
    )
    if len(names) > _MOST_VARIABLES:
        caption += f" Shown are the first {_MOST_VARIABLES} of {len(names)} variables."
    draws = residuals, residual_quantiles, residual_correlations
    if panels := [partial(d, report, name) for name in names[:_MOST_VARIABLES] for d in draws]:
        yield picture("figure-residuals.png", caption, panels)


def _padded(panel: Panel) -> Floats:
    steps = max(map(len, panel))
    return style.floats([[*row, *[None] * (steps - len(row))] for row in panel])
