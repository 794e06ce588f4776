"""The figures that are saved with a report, and their captions."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from matplotlib.axes import Axes

from estimable.report.blocks import Picture
from estimable.report.figures import accuracy, design, shape, style
from estimable.report.figures.choice import NothingToDraw, worst_first
from estimable.report.figures.panels import picture
from estimable.report.reading import Checked, longest

_MOST_PANELS = 6
# In the order of the page.
_CAPTIONS: dict[Callable[..., Axes], str] = {
    accuracy.rmse: (
        "Error against the length of the series. The dashed Cramér-Rao line is the least that an "
        "unbiased estimator can reach; a biased or bounded one can fall below it."
    ),
    accuracy.spread: (
        "The spread of the estimates over the design data sets: median, middle half and middle "
        "95%. For an unbiased, efficient estimator the thin line spans the grey band."
    ),
    shape.singular_values: (
        "How much the data say about each direction in which the parameters can move, with each "
        "parameter scaled to the same information. A direction is flat when its singular value "
        "is lost in its own numerical error, and is then drawn at the far left."
    ),
    shape.profile: (
        "Profile likelihoods (times the prior, if any) for the representative data set. Values "
        "above the cut-off form a 95% interval; a flat line means that the data cannot choose."
    ),
    shape.posterior_surface: (
        "The log posterior of the representative data set over two parameters, the others fixed. "
        "All values along a ridge explain the data equally well."
    ),
    accuracy.state_error: (
        "The error of each hidden state over time. The further it lies below the dotted line, "
        "the more the data reveal."
    ),
    accuracy.estimates: "The estimate from each design data set, against the truth.",
    shape.taylor: (
        "The log posterior against its second-order Taylor approximation. Where they part, the "
        "local variance misstates the uncertainty."
    ),
    design.design_points: (
        "The design points that stand in for random disturbances, over the standard normal "
        "distribution that they approximate."
    ),
}


def _name(draw: Callable[..., Axes]) -> str:
    return f"figure-{draw.__name__.replace('_', '-')}.png"


def gallery(report: Checked) -> Iterator[Picture]:
    """Every figure that this report has the results for."""
    horizon = longest(report.result)
    states = accuracy.with_state_errors(horizon)
    subjects: dict[Callable[..., Axes], list[str]] = {
        accuracy.rmse: accuracy.with_errors(report) if report.result.horizons[1:] else [],
        accuracy.estimates: accuracy.with_estimates(horizon),
        accuracy.state_error: [name for name in states if horizon.states[name].observable],
        shape.profile: shape.with_profiles(horizon),
        shape.taylor: shape.with_taylor(horizon),
    }
    sizes: dict[Callable[..., Axes], tuple[float, float]] = {
        accuracy.spread: accuracy.spread_size(horizon),
        shape.singular_values: shape.singular_values_size(horizon),
    }
    for draw, caption in _CAPTIONS.items():
        names = subjects.get(draw, [])
        if draw in subjects and not names:
            continue
        if len(names) > _MOST_PANELS:
            ranked = draw is not accuracy.state_error
            which = "least well determined" if ranked else "first"
            caption += f" Shown are the {_MOST_PANELS} {which} of {len(names)}."
            names = (worst_first(horizon, names) if ranked else names)[:_MOST_PANELS]
        panels = [partial(draw, report, name) for name in names] or [partial(draw, report)]
        with suppress(NothingToDraw):
            yield picture(_name(draw), caption, panels, sizes.get(draw, style.SIZE))
