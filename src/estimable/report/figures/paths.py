"""The figures of a fit: the data and the smoothed states over time."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.ticker import MaxNLocator

from estimable.arrays import Floats
from estimable.report.blocks import Picture
from estimable.report.figures import style
from estimable.report.figures.choice import choose
from estimable.report.figures.panels import picture
from estimable.report.reading import Reported, time_type
from estimable.results.fit import Fit, Panel

_MOST_PANELS = 6
_COLOURS = (style.BLUE, style.ORANGE, style.GREEN, style.RED, style.PINK, style.GREY)
_MARKS = {0: (".", "data"), -1: ("v", "below this limit"), 1: ("^", "above this limit")}
_MOST_MARKED = 30  # steps, beyond which a line needs no dots
_MOST_NAMED = 8  # series whose labels fit along an axis
_WIDE = (7.0, 3.2)  # inches


def data(report: Reported[Fit], name: str | None = None, ax: Axes | None = None) -> Axes:
    """One observed variable, with its mean under the fitted model and any forecast."""
    result = report.result
    name = choose(name, result.data, "data")
    ax = _axes(ax, result, name)
    for series, colour, label in _series(result):
        steps, values = _path(result, result.data[name], series)
        dots = colour if label else style.INK
        sides = np.array(result.censored[name][series]) if name in result.censored else 0 * steps
        for side, (marker, meaning) in _MARKS.items():
            if (at := sides == side).any():
                said = meaning if not label else None if side else label
                ax.plot(steps[at], values[at], marker, color=dots, markersize=4, label=said)
        if name in result.fitted:
            line = _path(result, result.fitted[name], series)
            ax.plot(*line, color=colour, linewidth=1.3, label=None if label else "fitted mean")
        if ahead := result.forecast.get(name):
            mean, lower, upper = (
                style.floats(x[series]) for x in (ahead.mean, ahead.lower, ahead.upper)
            )
            spacing = np.ptp(steps) / (len(steps) - 1) if len(steps) > 1 else 1
            later = steps[0] + spacing * (ahead.after[series] + np.arange(len(mean)))
            ax.plot(
                later,
                mean,
                ".--",
                color=colour,
                linewidth=1.3,
                markersize=3,
                label=None if label else "forecast",
            )
            band = None if label else "its 95% limits"
            ax.fill_between(later, lower, upper, color=colour, alpha=0.2, linewidth=0, label=band)
    style.legend(ax)
    return ax


def smoothed_state(report: Reported[Fit], name: str | None = None, ax: Axes | None = None) -> Axes:
    """One hidden state given all the data: with its 95% band or, if it has few values, their
    probabilities."""
    result = report.result
    name = choose(name, result.states, "smoothed state")
    state = result.states[name]
    count, alone = len(state.probabilities), len(result.series) < 2
    remark = " (not observable)" * (state.observable is False)
    if count and not alone and all(np.allclose(row, row[0]) for row in map(style.floats, state.sd)):
        return _by_series(style.axes(ax, _WIDE), result, name, remark)
    ax = _axes(ax, result, name, remark)
    if count == 2 or (alone and 0 < count <= len(_COLOURS)):
        return _probabilities(ax, result, name)
    said, step = ("most probable path", "mid") if count else ("smoothed state", None)
    for series, colour, label in _series(result):
        steps, estimate = _path(result, state.estimate, series)
        lower, upper = _path(result, state.lower, series)[1], _path(result, state.upper, series)[1]
        look: style.Look = {"drawstyle": "steps-mid", "marker": "."} if count else {}
        ax.plot(steps, estimate, color=colour, linewidth=1.3, label=label or said, **look)
        if (upper > lower).any():
            look = {"color": colour, "alpha": 0.2, "linewidth": 0, "step": step}
            ax.fill_between(steps, lower, upper, label=None if label else "95% band", **look)
    style.legend(ax)
    return ax


def _by_series(ax: Axes, result: Fit, name: str, remark: str) -> Axes:
    """A discrete state that lasts for a series has one point for each."""
    state, places = result.states[name], np.arange(1, len(result.series) + 1)

    def first(panel: Panel) -> Floats:
        return style.floats([row[0] for row in panel])

    *others, value = state.probabilities
    if len(others) == 1:
        ax.plot(places, first(state.probabilities[value]), "o", color=style.BLUE, markersize=4)
        ax.set_ylim(-0.03, 1.03)
        axis = f"probability that {style.literal(name)} = {value}"
    else:
        ax.vlines(places, first(state.lower), first(state.upper), color=style.BLUE, alpha=0.4)
        ax.plot(places, first(state.estimate), "o", color=style.BLUE, markersize=4)
        axis = "most probable value, 95% limits"
    if len(places) <= _MOST_NAMED:
        ax.set_xticks(places, [style.literal(label, 10) for label in result.series])
    style.label(ax, style.literal(name) + remark, "series", axis)
    return ax


def _probabilities(ax: Axes, result: Fit, name: str) -> Axes:
    """Of two values, only the higher is drawn."""
    state = result.states[name]
    values = list(state.probabilities)[len(state.probabilities) == 2 :]
    for series, colour, label in _series(result):
        steps, path = _path(result, state.estimate, series)
        for value, own in zip(values, [colour] if label else _COLOURS, strict=False):
            chances = _path(result, state.probabilities[value], series)[1]
            said = label or f"{style.literal(name)} = {value}"
            marker = "." if len(steps) < _MOST_MARKED else ""
            ax.plot(steps, chances, color=own, linewidth=1.3, marker=marker, label=said)
            if not label:
                shade = "most probable path" if value == values[-1] else None
                look: style.Look = {"color": own, "alpha": 0.15, "linewidth": 0, "step": "mid"}
                ax.fill_between(steps, 0, 1.0 * (path == float(value)), label=shade, **look)
    which = f" that {style.literal(name)} = {values[0]}" if len(values) == 1 else ""
    ax.set(ylim=(-0.03, 1.03), ylabel=f"probability{which}")
    style.legend(ax)
    return ax


def pictures(report: Reported[Fit]) -> Iterator[Picture]:
    result = report.result
    band = "The hidden states given all the data. Their uncertainty takes the parameters as known."
    for draw, names, caption in [
        (data, list(result.data), "The data, and their mean under the fitted model."),
        (smoothed_state, list(result.states), band),
    ]:
        if len(names) > _MOST_PANELS:
            caption += f" Shown are the first {_MOST_PANELS} of {len(names)} variables."
        if len(result.series) > len(_COLOURS):
            caption += f" Lines show the first {len(_COLOURS)} of {len(result.series)} series."
        if panels := [partial(draw, report, name) for name in names[:_MOST_PANELS]]:
            yield picture(f"figure-{draw.__name__.replace('_', '-')}.png", caption, panels, _WIDE)


def _axes(ax: Axes | None, result: Fit, name: str, remark: str = "") -> Axes:
    ax = style.axes(ax, _WIDE)
    if time_type(result) == "float64":
        whole = not (result.time and result.time.counted)
        ax.xaxis.set_major_locator(MaxNLocator(6, steps=(1, 2, 5, 10), integer=whole))
    else:
        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    axis = (
        style.literal(result.time.column) if result.time else "time" if result.times else "step t"
    )
    style.label(ax, style.literal(name) + remark, axis)
    return ax


def _series(result: Fit) -> Iterator[tuple[int, str, str]]:
    """Each series that is drawn, with its colour, and its label if there are several."""
    labels = result.series if len(result.series) > 1 else [""]
    for series, (colour, label) in enumerate(zip(_COLOURS, labels, strict=False)):
        yield series, colour, label and f" {style.literal(label, 12)}"  # Matplotlib hides "_a"


def _path(result: Fit, panel: Panel, series: int) -> tuple[Floats, Floats]:
    """Times and values. An absent step lies evenly between its neighbours."""
    steps, values = np.arange(1.0, len(panel[series]) + 1), style.floats(panel[series])
    if not result.times or all(time is None for time in result.times[series]):
        return steps, values
    times = np.array(result.times[series], time_type(result))
    times = date2num(times) if times.dtype.kind == "M" else times
    return np.interp(steps, steps[np.isfinite(times)], times[np.isfinite(times)]), values
