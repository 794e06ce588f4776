"""The shape of the posterior: where it is peaked and where it is flat."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from estimable.report.figures import style
from estimable.report.figures.choice import NothingToDraw, choose, horizon_of, worst_first
from estimable.report.reading import Checked
from estimable.report.words import number
from estimable.results.check import Direction, Horizon, Profile

_CUTOFF = -1.92  # half the 95% point of a chi-square with one degree of freedom
_DEEPEST = -8.0
_LEVELS = (-100, -30, -10, -3, -1, 0)
_LEAST_LOADING = 0.15
_MOST_LOADINGS = 4
_ROUNDING = 1e-17  # where a singular value of exactly zero is drawn


def posterior_surface(report: Checked, T: int | None = None, ax: Axes | None = None) -> Axes:
    """The log posterior of the representative data set over two parameters, with its ridge."""
    horizon = horizon_of(report, T)
    surface = horizon.surface
    heights = style.floats(surface.log_posterior if surface else [])
    if surface is None or not np.isfinite(heights).any():
        raise NothingToDraw(f"This report holds no posterior surface at T = {horizon.T}.")
    ax = style.axes(ax)
    shades = colormaps["Blues"](np.linspace(0.05, 0.8, len(_LEVELS)))
    heights = heights - np.nanmax(heights)
    bands = ax.contourf(surface.x, surface.y, heights, _LEVELS, colors=shades, extend="min")
    bar = ax.figure.colorbar(bands, ax=ax)
    bar.set_label("log posterior, less its maximum", fontsize=style.SMALL)
    bar.ax.tick_params(labelsize=style.SMALL)
    ax.autoscale(False)  # the ridge may run off the surface
    if surface.ridge:
        ax.plot(*np.transpose(surface.ridge), color=style.ORANGE, linewidth=2, label="ridge")
    truth = style.floats([horizon.parameters[name].truth for name in surface.names])
    ax.plot(*truth, "o", color="white", markeredgecolor=style.INK, label="truth")
    style.label(ax, f"Posterior surface, T = {horizon.T}", *map(style.literal, surface.names))
    style.legend(ax)
    return ax


def with_profiles(horizon: Horizon) -> list[str]:
    return [name for name, curve in horizon.profiles.items() if _exists(curve.profile)]


def with_taylor(horizon: Horizon) -> list[str]:
    return [name for name in with_profiles(horizon) if _exists(horizon.profiles[name].taylor)]


def _exists(values: list[float | None]) -> bool:
    return any(value is not None for value in values)


def _draw_profile(ax: Axes, horizon: Horizon, name: str) -> Profile:
    curve = horizon.profiles[name]
    heights = style.floats(curve.profile)
    ax.plot(curve.values, heights, color=style.BLUE, label="log posterior")
    ax.axvline(horizon.parameters[name].truth or 0, color=style.GREY, lw=0.8, label="truth")
    # A fixed least depth, so that a flat profile looks flat and not like its rounding errors.
    ax.set_ylim(np.clip(np.nanmin(heights), _DEEPEST, 1.5 * _CUTOFF), 0.5)
    style.label(ax, style.literal(name), f"value, T = {horizon.T}", "drop from the maximum")
    return curve


def profile(
    report: Checked, name: str | None = None, T: int | None = None, ax: Axes | None = None
) -> Axes:
    """The log posterior along one parameter, the others fitted again, with the 95% cut-off."""
    horizon = horizon_of(report, T)
    name = choose(name, worst_first(horizon, with_profiles(horizon)), "profile")
    ax = style.axes(ax)
    _draw_profile(ax, horizon, name)
    ax.axhline(_CUTOFF, color=style.RED, linestyle="--", linewidth=1, label="95% cut-off")
    style.legend(ax)
    return ax


def taylor(
    report: Checked, name: str | None = None, T: int | None = None, ax: Axes | None = None
) -> Axes:
    """The log posterior along one parameter, against the quadratic behind the local variance."""
    horizon = horizon_of(report, T)
    name = choose(name, worst_first(horizon, with_taylor(horizon)), "Taylor approximation")
    ax = style.axes(ax)
    curve = _draw_profile(ax, horizon, name)
    quadratic = style.floats(curve.taylor)
    ax.plot(curve.values, quadratic, "--", color=style.ORANGE, label="Taylor approximation")
    style.legend(ax)
    return ax


def _make_up(direction: Direction) -> str:
    """Such as "0.71 a − 0.71 b"."""
    loadings = sorted(direction.loadings.items(), key=lambda item: -abs(item[1]))
    large = [item for item in loadings if abs(item[1]) >= _LEAST_LOADING] or loadings[:1]
    if len(large) == 1:
        return style.literal(large[0][0])
    terms = [
        f"{'+' if weight * large[0][1] > 0 else '−'} {number(abs(weight), 2)} "
        + style.literal(name, 14)
        for name, weight in large[:_MOST_LOADINGS]
    ]
    return " ".join(terms + ["+ …"] * (len(large) > len(terms))).removeprefix("+ ")


def singular_values_size(horizon: Horizon) -> tuple[float, float]:
    return style.size_for_rows(1.1 * len(horizon.directions))


def singular_values(report: Checked, T: int | None = None, ax: Axes | None = None) -> Axes:
    """How much the data say about each direction, and the parameters that make it up."""
    horizon = horizon_of(report, T)
    directions = [d for d in horizon.directions if d.singular_value is not None]
    if not directions:
        raise NothingToDraw(f"This report holds no singular values at T = {horizon.T}.")
    directions.sort(key=lambda direction: -(direction.singular_value or 0))
    values = np.maximum(style.floats([d.singular_value for d in directions]), _ROUNDING)
    noise = np.maximum(style.floats([d.noise for d in directions]), _ROUNDING)
    flat = np.array([direction.flat for direction in directions])
    rows = np.arange(1, len(directions) + 1)
    start = np.nanmin([values, noise]) / 10
    ax = style.axes(ax, singular_values_size(horizon))
    ax.hlines(rows, start, values, color=style.PALE, linewidth=2)
    for chosen, marker, colour, meaning in (
        (~flat, "o", style.BLUE, "informative"),
        (flat, "X", style.RED, "flat"),
    ):
        if chosen.any():
            ax.plot(values[chosen], rows[chosen], marker, color=colour, ms=7, label=meaning)
    ax.plot(noise, rows, "|", color=style.INK, markersize=7, label="numerical error")
    for row, direction in zip(rows, directions, strict=True):
        ax.annotate(
            _make_up(direction),
            (start, row),
            (4, 6),
            textcoords="offset points",
            fontsize=style.SMALL - 1,
            fontweight="bold" if direction.flat else "normal",
        )
    ax.set(xscale="log", xlim=(start, 5 * max(values[0], 1)), ylim=(len(rows) + 0.5, 0.2))
    ax.set_yticks(rows)
    style.plain_log_ticks(ax.xaxis)
    title = f"Information in each direction, T = {horizon.T}"
    style.label(ax, title, "singular value of the scaled scores", "direction")
    style.legend(ax)
    return ax
