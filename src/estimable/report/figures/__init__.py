"""The figures of a check. Each takes a report and, if you like, axes, and returns the axes.

`T` defaults to the largest horizon, and `name` to the least well determined parameter.
"""

from estimable.report.figures.accuracy import estimates, rmse, spread, state_error
from estimable.report.figures.design import design_points
from estimable.report.figures.optimized import (
    errors_before_and_after,
    predicted_curves,
    varied_input,
)
from estimable.report.figures.planned import plan_curve
from estimable.report.figures.shape import posterior_surface, profile, singular_values, taylor
from estimable.report.figures.swept import sweep_errors, sweep_verdicts

__all__ = [
    "design_points",
    "errors_before_and_after",
    "estimates",
    "plan_curve",
    "posterior_surface",
    "predicted_curves",
    "profile",
    "rmse",
    "singular_values",
    "spread",
    "state_error",
    "sweep_errors",
    "sweep_verdicts",
    "taylor",
    "varied_input",
]
