"""What `plan` finds. The fields are the keys of its JSON.

A size is the number of steps T or, in a plan over series, the number of series.
"""

from typing import Any, Literal

from estimable.results.check import Horizon, Verdict
from estimable.results.record import FORMAT, Figure, Record

Over = Literal["T", "series"]
Obstacle = Literal["ridge", "floor", "inputs", "maximum", "numerical"]


class Target(Record):
    """The RMSE that is wanted for one parameter or derived quantity."""

    rmse: float  # in the quantity's own units
    relative: float | None = None  # the share of the true value, if it was stated so
    crlb_size: int | None = None  # the smallest size whose Cramér-Rao sd meets it
    obstacle: Obstacle | None = None
    reason: str | None = None  # the obstacle, in a sentence
    floor: Figure = None  # where the error levels off


class Trial(Record):
    """The targets' errors at one size that the search tried."""

    size: int
    verdict: Verdict | None  # None where only the bounds were computed
    crlb_sd: dict[str, Figure]
    K: int = 0
    found: int = 0
    rmse: dict[str, Figure] = {}
    rmse_error: dict[str, Figure] = {}  # a standard error, from independent designs


class Variant(Record):
    """The model without one observed variable, or with one parameter fixed."""

    verdict: Verdict | None  # None where that model cannot be analysed
    reason: str
    observable: dict[str, bool | None] = {}
    crlb_sd: dict[str, Figure] = {}


class PlanSettings(Record):
    over: Over
    maximum: int
    quick: bool
    K: int | None  # None where it follows the cost of a fit
    design: str
    seed: int


class Plan(Record):
    format: int = FORMAT
    T: int | None  # None where no size meets every target
    series: int | None
    reason: str
    range: tuple[int, int] | None  # the sizes that the numerical error leaves possible
    observable_from: int | None  # the smallest size that has `verdict`
    verdict: Verdict  # the best that more data reach
    targets: dict[str, Target]
    trials: list[Trial]
    notes: list[str]
    # The findings at the planned size or, if there is none, at one that shows the obstacle.
    size: int
    horizon: Horizon
    without: dict[str, Variant]  # by observed variable
    fixing: dict[str, Variant]  # by parameter
    best_to_fix: str | None
    model: dict[str, Any]
    settings: PlanSettings
    versions: dict[str, str]
    seconds: dict[str, float]
