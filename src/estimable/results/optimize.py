"""What `optimize` finds. The fields are the keys of its JSON."""

from typing import Any, Literal

from estimable.results.check import Horizon, Verdict
from estimable.results.record import FORMAT, Figure, Record


class Arm(Record):
    """One experiment. With no series, it is better left out."""

    name: str | None
    series: int
    at: list[Figure] | dict[str, list[Figure]]  # None stands for a steady state
    constants: dict[str, float]  # those that were varied


class Curve(Record):
    """What the model predicts for one variable in one experiment, and where it is measured."""

    design: Literal["before", "after"]
    experiment: int
    variable: str
    time: list[float]
    value: list[Figure]
    measured: list[int]  # places in `time`, one for each measurement


class OptimizeSettings(Record):
    vary: dict[str, str | None]
    apart: float
    subjects: list[str]  # those of --for; none for the determinant
    over: dict[str, tuple[float, float]]
    seed: int


class Optimum(Record):
    format: int = FORMAT
    experiments: list[Arm]
    inputs: dict[str, list[float] | list[list[float]]]
    constants: dict[str, float]
    before: dict[str, Figure]  # Cramér-Rao standard deviations
    after: dict[str, Figure]
    efficiency: Figure  # None where either experiment leaves the criterion without a value
    improved: bool
    verdict: Verdict
    notes: list[str]
    horizon: Horizon  # the quick check of the new experiment
    horizon_before: Horizon
    experiments_before: list[Arm]
    curves: list[Curve]
    exact: bool  # whether the information came without design data
    candidates: int  # how many experiments the search compared
    model: dict[str, Any]  # the improved one
    model_before: dict[str, Any]
    settings: OptimizeSettings
    versions: dict[str, str]
    seconds: dict[str, float]
