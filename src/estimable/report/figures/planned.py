"""The error of a plan's targets against the amount of data."""

from functools import partial

from matplotlib.axes import Axes

from estimable.report.blocks import Picture
from estimable.report.figures import style
from estimable.report.figures.choice import choose
from estimable.report.figures.panels import picture
from estimable.report.reading import Reported
from estimable.results.plan import Plan

_MOST_PANELS = 9


def plan_curve(report: Reported[Plan], name: str | None = None, ax: Axes | None = None) -> Axes:
    """The Cramér-Rao sd and the RMSE at each size that the search tried, beside the target."""
    plan = report.result
    name = choose(name, _with_errors(report), "errors")
    ax = style.axes(ax)
    bounds = [(t.size, t.crlb_sd[name]) for t in plan.trials if t.crlb_sd[name]]
    fits = [(t.size, t.rmse[name]) for t in plan.trials if t.rmse.get(name)]
    if bounds:
        ax.plot(*style.floats(bounds).T, "x--", color=style.INK, lw=1, label="Cramér-Rao sd")
    if fits:
        ax.plot(*style.floats(fits).T, "o", color=style.BLUE, ms=4.5, label="RMSE of the fits")
    ax.axhline(plan.targets[name].rmse, color=style.RED, lw=1, label="target")
    if plan.T:
        ax.axvline(plan.size, color=style.GREEN, lw=1, ls=":", label="needed")
    ax.set(xscale="log", yscale="log")
    style.plain_log_ticks(ax.xaxis)
    style.plain_log_ticks(ax.yaxis)
    style.label(ax, style.literal(name), plan.settings.over, "error")
    style.legend(ax)
    return ax


def pictures(report: Reported[Plan], file: str) -> list[Picture]:
    panels = [partial(plan_curve, report, name) for name in _with_errors(report)[:_MOST_PANELS]]
    caption = "The error against the amount of data, at each size that the search tried."
    return [picture(file, caption, panels)] if panels else []


def _with_errors(report: Reported[Plan]) -> list[str]:
    plan = report.result
    return [n for n in plan.targets if any(t.crlb_sd[n] or t.rmse.get(n) for t in plan.trials)]
