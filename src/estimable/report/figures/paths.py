"""The figures of a fit: the data and the smoothed states over time."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from estimable.report.blocks import Picture
from estimable.report.figures import style
from estimable.report.figures.choice import choose
from estimable.report.figures.panels import picture
from estimable.report.reading import Reported
from estimable.results.fit import Fit, Panel

_MOST_PANELS = 6
_COLOURS = (style.BLUE, style.ORANGE, style.GREEN, style.RED, style.PINK, style.GREY)
_WIDE = (7.0, 3.2)  # inches


def data(report: Reported[Fit], name: str | None = None, ax: Axes | None = None) -> Axes:
    """One observed variable, with its mean under the fitted model."""
    result = report.result
    name = choose(name, result.data, "data")
    ax = _axes(ax, name)
    for series, colour, label in _series(result):
        steps, values = _path(result.data[name], series)
        dots = colour if label else style.INK
        ax.plot(steps, values, ".", color=dots, markersize=4, label=label or "data")
        if name in result.fitted:
            line = _path(result.fitted[name], series)
            ax.plot(*line, color=colour, linewidth=1.3, label=None if label else "fitted mean")
    style.legend(ax)
    return ax


def smoothed_state(report: Reported[Fit], name: str | None = None, ax: Axes | None = None) -> Axes:
    """One hidden state given all the data, with its 95% band."""
    result = report.result
    name = choose(name, result.states, "smoothed state")
    state = result.states[name]
    ax = _axes(ax, name, " (not observable)" * (state.observable is False))
    for series, colour, label in _series(result):
        steps, estimate = _path(state.estimate, series)
        lower, upper = _path(state.lower, series)[1], _path(state.upper, series)[1]
        ax.plot(steps, estimate, color=colour, linewidth=1.3, label=label or "smoothed state")
        if (upper > lower).any():
            band = None if label else "95% band"
            ax.fill_between(steps, lower, upper, color=colour, alpha=0.2, linewidth=0, label=band)
    style.legend(ax)
    return ax


def pictures(report: Reported[Fit]) -> Iterator[Picture]:
    result = report.result
    band = "The hidden states given all the data. The 95% bands take the parameters as known."
    for draw, names, caption in [
        (data, list(result.data), "The data, and their mean under the fitted model."),
        (smoothed_state, list(result.states), band),
    ]:
        if len(names) > _MOST_PANELS:
            caption += f" Shown are the first {_MOST_PANELS} of {len(names)} variables."
        if len(result.series) > len(_COLOURS):
            caption += f" Shown are the first {len(_COLOURS)} of {len(result.series)} series."
        if panels := [partial(draw, report, name) for name in names[:_MOST_PANELS]]:
            yield picture(f"figure-{draw.__name__.replace('_', '-')}.png", caption, panels, _WIDE)


def _axes(ax: Axes | None, name: str, remark: str = "") -> Axes:
    ax = style.axes(ax, _WIDE)
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=(1, 2, 5, 10), integer=True))
    style.label(ax, style.literal(name) + remark, "step t")
    return ax


def _series(result: Fit) -> Iterator[tuple[int, str, str]]:
    """Each series that is drawn, with its colour, and its label if there are several."""
    labels = result.series if len(result.series) > 1 else [""]
    for series, (colour, label) in enumerate(zip(_COLOURS, labels, strict=False)):
        yield series, colour, label and f" {style.literal(label, 12)}"  # Matplotlib hides "_a"


def _path(panel: Panel, series: int) -> tuple[np.ndarray, np.ndarray]:
    return np.arange(1, len(panel[series]) + 1), style.floats(panel[series])
