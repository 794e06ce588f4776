"""Panels laid out on one sheet and drawn to PNG, without pyplot or a display."""

import io
import math
import warnings
from collections.abc import Callable, Sequence

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from estimable.report.blocks import Picture
from estimable.report.figures import style

_DPI = 180
_PANEL = (3.2, 2.6)  # inches
_LEGEND_HEIGHT = 0.35


@matplotlib.style.context("default")  # a user's own settings, such as LaTeX, are for their figures
def picture(
    file: str,
    caption: str,
    panels: Sequence[Callable[..., Axes]],
    size: tuple[float, float] = style.SIZE,
) -> Picture:
    """One panel at this size, or several in a grid, above one legend."""
    columns = 2 if len(panels) == 4 else min(3, len(panels))
    rows = math.ceil(len(panels) / columns)
    width, height = size if len(panels) == 1 else (columns * _PANEL[0], rows * _PANEL[1])
    figure = Figure(
        (width, height + _LEGEND_HEIGHT),
        dpi=_DPI,
        layout=ConstrainedLayoutEngine(hspace=0.08, wspace=0.05),
    )
    entries: dict[str, Artist] = {}
    for index, draw in enumerate(panels, start=1):
        ax = figure.add_subplot(rows, columns, index)
        draw(ax=ax)
        if own := ax.get_legend():
            own.remove()
            handles, labels = ax.get_legend_handles_labels()
            entries |= dict(zip(labels, handles, strict=True))
    if entries:
        figure.legend(
            entries.values(),
            entries.keys(),
            loc="outside lower center",
            ncols=len(entries),
            frameon=False,
            fontsize=style.SMALL - 1,
            columnspacing=1.2,
        )
    png = io.BytesIO()
    with warnings.catch_warnings():
        # A script that the font lacks is no reason to alarm: the page's text shows the name.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        FigureCanvasAgg(figure).print_png(png, pil_kwargs={"compress_level": 3})
    return Picture(file, caption, png.getvalue(), width)
