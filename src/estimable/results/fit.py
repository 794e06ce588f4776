"""What `fit` finds. The fields are the keys of its JSON."""

from typing import Any, Literal

from estimable.results.check import Horizon, Verdict
from estimable.results.record import FORMAT, Figure, Record

Panel = list[list[Figure]]  # for each series, a figure for each step


class Estimate(Record):
    """A parameter or a derived quantity."""

    estimate: Figure  # one of many equally good values, where it is not observable
    sd: Figure = None  # from the curvature at the maximum
    observable: bool | None
    on_bound: bool = False
    # The ends of the 95% interval. None where the data set no limit on that side.
    lower: Figure = None
    upper: Figure = None
    interval: Literal["profile", "curvature"] | None = None


class SmoothedState(Record):
    """A hidden variable given all the data, with the parameters at their estimates."""

    observable: bool | None
    estimate: Panel  # of a discrete state, its most probable path
    sd: Panel
    lower: Panel
    upper: Panel
    probabilities: dict[str, Panel] = {}  # of a discrete state, for each of its values


class Forecast(Record):
    """One observed variable in the steps to come, with the parameters taken as known."""

    after: list[int]  # for each series, the last step before its forecast
    mean: Panel
    lower: Panel  # the limits hold 95% of its distribution
    upper: Panel


class TimeColumn(Record):
    """How the table's times were read."""

    column: str
    step: str | None = None  # in discrete time: its length, such as "3 days"
    absent: int = 0  # steps for which the table has no row
    counted: str | None = None  # in continuous time: from where, and in what unit


class Fit(Record):
    format: int = FORMAT
    model: dict[str, Any]  # the model file's keys, with the data's inputs and the first guess
    versions: dict[str, str]
    seconds: dict[str, float]
    log_likelihood: Figure
    # Both count the parameters that the data can tell apart: a ridge takes one away.
    aic: Figure = None
    bic: Figure = None  # its sample size is the number of values that are not missing
    likelihood: str  # how it was computed
    likelihood_error: Figure = None  # how far the next finer method moves it; None if exact
    evaluated: bool = False  # True where the values are the model's own, and not estimates
    converged: bool
    verdict: Verdict
    parameters: dict[str, Estimate]
    derived: dict[str, Estimate] = {}
    combinations: dict[str, Estimate] = {}  # by formula: what a ridge leaves to be estimated
    notes: list[str] = []
    starts: int  # of the search
    agreeing_starts: int  # those that reached the highest maximum
    T: int
    series: list[str]  # the labels; empty for a table without any
    counts: list[int] = []  # how many series share each history, if the table says
    time: TimeColumn | None = None
    times: list[list[float | str | None]] = []  # a number or a date for each step that has a row
    data: dict[str, Panel]
    censored: dict[str, Panel] = {}  # -1 or 1 where the value is below or above `data`
    fitted: dict[str, Panel] = {}  # each observation's mean, given the smoothed states
    predicted: dict[str, Panel] = {}  # its mean given the earlier steps
    residuals: dict[str, Panel] = {}  # its normal score given those: N(0, 1) if the model is right
    predicted_by: str | None = None  # how those two were computed
    forecast: dict[str, Forecast] = {}
    states: dict[str, SmoothedState] = {}
    diagnosis: Horizon  # its "truth" is the estimate, moved just inside any bound

    @property
    def estimates(self) -> dict[str, Estimate]:
        return self.parameters | self.derived | self.combinations
