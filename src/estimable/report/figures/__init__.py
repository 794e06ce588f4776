"""The figures of a check. Each takes a report and, if you like, axes, and returns the axes.

`T` defaults to the largest horizon, and `name` to the least well determined parameter.
"""

from estimable.report.figures.accuracy import estimates, rmse, spread, state_error
from estimable.report.figures.design import design_points
from estimable.report.figures.shape import posterior_surface, profile, singular_values, taylor

__all__ = [
    "design_points",
    "estimates",
    "posterior_surface",
    "profile",
    "rmse",
    "singular_values",
    "spread",
    "state_error",
    "taylor",
]
