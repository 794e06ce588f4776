"""An experiment before and after `optimize`."""

from collections import Counter
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from estimable.report.blocks import Picture
from estimable.report.figures import style
from estimable.report.figures.choice import choose
from estimable.report.figures.panels import picture
from estimable.report.reading import Reported, quantities
from estimable.report.text.optimize_document import arm_name
from estimable.results.optimize import Optimum

_MOST_PANELS, _MOST_ROWS = 9, 30
_LOOKS: dict[str, style.Look] = {
    "before": {"color": style.ORANGE, "marker": "o", "mfc": "none", "ms": 8, "ls": "none"},
    "after": {"color": style.BLUE, "marker": "o", "ms": 4.5, "ls": "none"},
}


def predicted_curves(
    report: Reported[Optimum], name: str | None = None, experiment: int = 0, ax: Axes | None = None
) -> Axes:
    """An observed variable's predicted curve, with the old and the new times of measurement."""
    result = report.result
    curves = [curve for curve in result.curves if curve.experiment == experiment]
    name = choose(name, list(dict.fromkeys(curve.variable for curve in curves)), "curves")
    ax = style.axes(ax)
    for curve in (curve for curve in curves if curve.variable == name):
        time, value, look = np.array(curve.time), style.floats(curve.value), _LOOKS[curve.design]
        old = curve.design == "before"
        ax.plot(time, value, color=look["color"], lw=1, ls="--" if old else "-", alpha=0.7)
        ax.plot(time[curve.measured], value[curve.measured], label=curve.design, **look)
        at = dict(zip(time[curve.measured], value[curve.measured], strict=True))
        for when, count in Counter(time[curve.measured]).items():
            if count > 1:
                ax.annotate(
                    f"×{count}",
                    (when, at[when]),
                    (5, -11 if old else 4),
                    textcoords="offset points",
                    color=look["color"],
                    fontsize=style.SMALL,
                )
    title = arm_name(result.experiments, experiment)
    style.label(ax, style.literal(title or name), "time", style.literal(name))
    style.legend(ax)
    return ax


def varied_input(
    report: Reported[Optimum], name: str | None = None, ax: Axes | None = None
) -> Axes:
    """An input's old and new values, for the first series."""
    result = report.result
    name, ax = choose(name, _varied_inputs(result), "inputs"), style.axes(ax)
    for design, inputs in (("before", result.model_before["inputs"]), ("after", result.inputs)):
        values, look = np.atleast_2d(inputs[name])[0], _LOOKS[design]
        look = look | {"ls": "--" if design == "before" else "-", "lw": 1, "drawstyle": "steps-mid"}
        ax.plot(np.arange(1, len(values) + 1), values, label=design, **look)
    style.label(ax, style.literal(name), "step", "input")
    style.legend(ax)
    return ax


def errors_before_and_after(report: Reported[Optimum], ax: Axes | None = None) -> Axes:
    """Each Cramér-Rao sd, as a share of the true value."""
    result, names = report.result, _with_errors(report.result)
    ax, truths = style.axes(ax, style.size_for_rows(len(names))), quantities(result.horizon)
    shares = {
        design: 100
        * style.floats([sds[n] for n in names])
        / [abs(truths[n].truth or 1) for n in names]
        for design, sds in (("before", result.before), ("after", result.after))
    }
    rows = np.arange(len(names))
    ax.hlines(rows, shares["before"], shares["after"], color=style.GREY, lw=1)
    for design, values in shares.items():
        ax.plot(values, rows, label=design, **_LOOKS[design])
    ax.set_yticks(rows, [style.literal(name) for name in names])
    ax.set(xscale="log", ylim=(len(names) - 0.5, -0.5))
    style.plain_log_ticks(ax.xaxis)
    style.label(ax, "Errors before and after", "Cramér-Rao sd, in % of the true value")
    style.legend(ax)
    return ax


def pictures(report: Reported[Optimum]) -> list[Picture]:
    result = report.result
    shown = dict.fromkeys((curve.variable, curve.experiment) for curve in result.curves)
    panels = [partial(predicted_curves, report, *each) for each in shown]
    inputs = [partial(varied_input, report, name) for name in _varied_inputs(result)]
    caption = "What the model predicts without noise, and the old and the new measurements."
    found = [picture("figure-curves.png", caption, panels[:_MOST_PANELS])]
    if inputs:
        found.append(picture("figure-inputs.png", "The inputs that vary.", inputs[:_MOST_PANELS]))
    if names := _with_errors(result):
        caption = "The errors before and after. A quantity that cannot be estimated has no mark."
        panel = partial(errors_before_and_after, report)
        found.append(
            picture("figure-errors.png", caption, [panel], style.size_for_rows(len(names)))
        )
    return found


def _varied_inputs(result: Optimum) -> list[str]:
    return [name for name in result.settings.vary if name in result.inputs]


def _with_errors(result: Optimum) -> list[str]:
    truths = quantities(result.horizon)
    names = [n for n in result.after if truths[n].truth and (result.before[n] or result.after[n])]
    return names[:_MOST_ROWS]
