"""Where in a sweep observability is lost, and how the error grows on the way there."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, to_rgba, to_rgba_array

from estimable.arrays import Floats
from estimable.report import sweep_reading as reading
from estimable.report.blocks import Picture
from estimable.report.figures import style
from estimable.report.figures.choice import choose
from estimable.report.figures.panels import picture
from estimable.report.reading import Reported
from estimable.report.sweep_reading import INVALID, OUTCOMES
from estimable.report.words import number
from estimable.results.sweep import Sweep

_MOST_PANELS = 6
_MOST_TICKS = 5
_COLOURS = dict(
    zip(OUTCOMES, ("#9FD8C5", style.ORANGE, style.GREY, style.RED, style.PALE), strict=True)
)
_MARKERS = dict(zip(OUTCOMES, "oDPXs", strict=True))


def sweep_verdicts(
    report: Reported[Sweep], pair: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """The verdict over two varied names; with one, over that name and T."""
    sweep, ax = report.result, style.axes(ax)
    varied = [choose(name, sweep.vary, "values") for name in pair or reading.varying(sweep)[:2]]
    x = _values(sweep, varied[0])
    if len(varied) == 1:
        rows = range(len(sweep.T))
        found = np.array([reading.outcome(p, row) for row in rows for p in sweep.points])
        _mark(ax, np.tile(x, len(rows)), np.repeat(rows, len(x)), found)
        ax.set_yticks(rows, map(str, sweep.T))
        ax.set_ylim(-0.5, len(rows) - 0.5)
        _label(ax, sweep, "Verdict", varied, "T")
    else:
        found = np.array([reading.outcome(point) for point in sweep.points])
        if sweep.samples:
            _mark(ax, x, _values(sweep, varied[1]), found)
        else:
            badness = np.array([-1 if o == INVALID else OUTCOMES.index(o) for o in found], float)
            _cells(ax, sweep, varied, to_rgba_array([_COLOURS[o] for o in found]), badness)
            for each in sorted(set(found), key=OUTCOMES.index):
                ax.plot([], [], "s", color=_COLOURS[each], label=each)
        _label(ax, sweep, f"Verdict at T = {sweep.T[-1]}", varied)
    style.legend(ax)
    return ax


def sweep_errors(report: Reported[Sweep], name: str | None = None, ax: Axes | None = None) -> Axes:
    """One quantity's error: curves over one varied name, or a heat map over the first two."""
    sweep, ax = report.result, style.axes(ax)
    name = choose(name, _with_errors(sweep), "errors")
    varied = reading.varying(sweep)[:2]
    lost = np.array([reading.is_lost(point, name) for point in sweep.points])
    if len(varied) == 1:
        _curves(ax, sweep, name, _values(sweep, varied[0]), lost)
        _label(ax, sweep, style.literal(name), varied, reading.error_label(sweep))
    else:
        _heat(ax, sweep, varied, _errors(sweep, name), lost)
        _label(ax, sweep, style.literal(name), varied)
    style.legend(ax)
    return ax


def pictures(report: Reported[Sweep], verdicts_file: str, errors_file: str) -> list[Picture]:
    sweep = report.result
    varied = reading.varying(sweep)
    pairs: Sequence[Sequence[str]] = list(combinations(varied, 2))[:_MOST_PANELS] or [varied]
    worst = " A cell shows the worst case over the other names."
    hidden = worst * (len(varied) > 2 and not sweep.samples)
    size = (5.2, 4.2) if varied[1:] else style.size_for_rows(len(sweep.T))
    panels = [partial(sweep_verdicts, report, pair) for pair in pairs]
    drawn = [picture(verdicts_file, f"The verdict at each point.{hidden}", panels, size)]
    if names := _with_errors(sweep)[:_MOST_PANELS]:
        caption = (
            f"The {reading.error_label(sweep)} of each quantity. Red marks the points where it "
            f"cannot be estimated at T = {sweep.T[-1]}.{hidden}"
        )
        drawn.append(
            picture(errors_file, caption, [partial(sweep_errors, report, n) for n in names])
        )
    return drawn


def _values(sweep: Sweep, name: str) -> Floats:
    return np.array([point.values[name] for point in sweep.points])


def _errors(sweep: Sweep, name: str, index: int = -1) -> Floats:
    return style.floats([reading.error(sweep, p, name, index) or None for p in sweep.points])


def _with_errors(sweep: Sweep) -> list[str]:
    return [name for name in reading.names(sweep) if np.isfinite(_errors(sweep, name)).any()]


def _limits(errors: Floats) -> tuple[float, float]:
    """Wide enough that numerical noise in a constant error does not look like a pattern."""
    low, high = np.nanmin(errors), np.nanmax(errors)
    room = max(1.05, (2 * low / high) ** 0.5)
    return low / room, high * room


def _mark(ax: Axes, x: Floats, y: Floats, found: np.ndarray) -> None:
    for each in OUTCOMES:
        if (at := found == each).any():
            look: style.Look = {"color": _COLOURS[each], "mec": style.INK, "mew": 0.4, "ms": 7}
            ax.plot(x[at], y[at], _MARKERS[each], label=each, **look)


def _curves(ax: Axes, sweep: Sweep, name: str, x: Floats, lost: np.ndarray) -> None:
    order = np.argsort(x)
    shown = range(len(sweep.T))[-4:]
    errors = np.array([_errors(sweep, name, index) for index in shown])
    shades = colormaps["Blues"](np.linspace(0.95, 0.4, len(shown)))[::-1]
    for index, curve, shade in zip(shown, errors, shades, strict=True):
        label = f"T = {sweep.T[index]}"
        ax.plot(x[order], curve[order], "o-", color=shade, lw=1.2, ms=3, label=label)
    if lost.any():
        across = ax.get_xaxis_transform()
        ax.vlines(x[lost], 0, 1, style.RED, ":", label="cannot be estimated", transform=across)
    ax.set(yscale="log", ylim=_limits(errors))
    style.plain_log_ticks(ax.yaxis)


def _heat(ax: Axes, sweep: Sweep, varied: Sequence[str], errors: Floats, lost: np.ndarray) -> None:
    scale = ScalarMappable(LogNorm(*_limits(errors)), "viridis")
    colours = scale.to_rgba(errors)
    colours[np.isnan(errors)], colours[lost] = to_rgba(style.PALE), to_rgba(style.RED)
    badness = np.where(lost, np.inf, np.nan_to_num(errors))
    if sweep.samples:
        order = np.argsort(badness)
        x, y = (_values(sweep, name)[order] for name in varied)
        ax.scatter(x, y, s=30, c=colours[order], linewidths=0)
    else:
        _cells(ax, sweep, varied, colours, badness)
    if lost.any():
        ax.plot([], [], "s", color=style.RED, label="cannot be estimated")
    bar = ax.figure.colorbar(scale, ax=ax)
    bar.set_label(reading.error_label(sweep), fontsize=style.SMALL)
    bar.ax.tick_params(labelsize=style.SMALL - 1)
    style.plain_log_ticks(bar.ax.yaxis)


def _cells(ax: Axes, sweep: Sweep, varied: Sequence[str], colours: Floats, badness: Floats) -> None:
    """One cell for each pair of values, in the colour of its worst point."""
    (xs, columns), (ys, rows) = (np.unique(_values(sweep, n), return_inverse=True) for n in varied)
    image = np.zeros((len(ys), len(xs), 4))
    for index in np.argsort(badness):
        image[rows[index], columns[index]] = colours[index]
    ax.imshow(image, origin="lower", aspect="auto", interpolation="nearest")
    for axis, values in ((ax.xaxis, xs), (ax.yaxis, ys)):
        ticks = range(0, len(values), -(-len(values) // _MOST_TICKS))
        axis.set_ticks(ticks, [number(values[tick]) for tick in ticks])


def _label(ax: Axes, sweep: Sweep, title: str, varied: Sequence[str], y: str = "") -> None:
    style.label(ax, title, style.literal(varied[0]), y or style.literal(varied[1]))
    if not ax.images:  # cells are evenly spaced, whatever their values
        for name, which, axis in zip(varied, "xy", (ax.xaxis, ax.yaxis), strict=False):
            if sweep.vary[name].log:
                ax.set(**{f"{which}scale": "log"})
                style.plain_log_ticks(axis)
