"""The design that stands in for random disturbances."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle

from estimable.report.figures import style
from estimable.report.figures.choice import NothingToDraw, arrays_of, horizon_of
from estimable.report.reading import Checked

_MASSES = (0.5, 0.9, 0.99)


def design_points(report: Checked, T: int | None = None, ax: Axes | None = None) -> Axes:
    """The first two coordinates of the design points, over the contours of a standard normal."""
    horizon = horizon_of(report, T)
    points = arrays_of(report, horizon).design
    if not points.size:
        raise NothingToDraw("This report holds no design points.")
    ax = style.axes(ax)
    title = f"{len(points)} design points, T = {horizon.T}"
    size = np.clip(120 / math.sqrt(len(points)), 1, 30)
    if points.shape[1] == 1:
        grid = np.linspace(-4, 4, 161)
        ax.plot(grid, np.exp(-(grid**2) / 2) / math.sqrt(2 * math.pi), color=style.INK)
        ax.scatter(points[:, 0], np.zeros(len(points)), s=60, marker="|", color=style.BLUE, lw=0.6)
        style.label(ax, title, "disturbance", "standard normal density")
        return ax
    ax.scatter(points[:, 0], points[:, 1], s=size, color=style.BLUE, linewidths=0)
    for mass in _MASSES:
        radius = math.sqrt(-2 * math.log1p(-mass))
        ax.add_patch(Circle((0, 0), radius, fill=False, color=style.INK, linewidth=0.8))
        ax.text(
            0,
            radius,
            f"{mass:.0%}",
            fontsize=style.SMALL - 1,
            ha="center",
            va="center",
            bbox={"facecolor": "white", "edgecolor": "none", "pad": 1, "alpha": 0.75},
        )
    ax.set_aspect("equal")
    style.label(ax, title, "first disturbance", "second disturbance")
    return ax
