"""The look of every figure, set on its own axes and never in Matplotlib's global settings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from estimable.arrays import Floats
from estimable.report.words import number, plain

type Look = dict[str, Any]  # Matplotlib's keyword arguments for a line

# From Okabe and Ito's palette. Lines also differ in marker or dash, for print in grey.
BLUE, ORANGE, GREEN, RED, PINK = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7"
INK, GREY, PALE = "#222222", "#777777", "#E8E8E8"
SIZE = (5.2, 3.5)  # inches
SMALL = 9  # points
_STEPS = (1, 2, 5, 10)
_ESTIMATORS = {"likelihood": (BLUE, "o"), "marginal": (GREEN, "s"), "joint": (ORANGE, "^")}


def axes(ax: Axes | None, size: tuple[float, float] = SIZE) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=SMALL)
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=_STEPS))
    ax.yaxis.set_major_locator(MaxNLocator(7, steps=_STEPS))
    for axis in (ax.xaxis, ax.yaxis):
        axis.get_offset_text().set_fontsize(SMALL - 1)
    return ax


def size_for_rows(rows: float) -> tuple[float, float]:
    """The size of a figure that lists its subjects from top to bottom."""
    return 7.0, 1.5 + 0.32 * rows


def literal(text: str, most: int = 32) -> str:
    """A user's text, short enough to fit and never read as mathematics."""
    text = plain(text)
    if len(text) > most:  # long names tend to differ at their ends
        text = f"{text[: most // 2]}…{text[len(text) + 1 - most // 2 :]}"
    return text.replace("$", r"\$")


def label(ax: Axes, title: str, x: str, y: str = "") -> None:
    # A stated height spares Matplotlib a slow search for it.
    ax.set_title(title, fontsize=SMALL + 1, fontweight="bold", y=1.02)
    ax.set_xlabel(x, fontsize=SMALL)
    ax.set_ylabel(y, fontsize=SMALL)


def legend(ax: Axes) -> None:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize=SMALL - 1, edgecolor="none", framealpha=0.85, loc="best")


def estimator_style(name: str) -> Look:
    colour, marker = _ESTIMATORS.get(name, (PINK, "D"))
    return {"color": colour, "marker": marker, "markersize": 4.5, "label": name}


def floats(values: Sequence[float | Sequence[float | None] | None]) -> Floats:
    """With NaN, which leaves a gap, for each figure that does not exist."""
    return np.array(values, dtype=float)


def plain_log_ticks(axis: Axis) -> None:
    """A few ticks in ordinary digits, however short the range of a logarithmic axis."""
    low, high = sorted(axis.get_view_interval())
    if high < 5 * low:
        axis.set_major_locator(MaxNLocator(5, steps=_STEPS))
    else:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,), numticks=7))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: number(value, 6)))
