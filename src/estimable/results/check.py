"""What `check` finds. The fields are the keys of its JSON."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from estimable.results.record import FORMAT, Figure, Record

Verdict = Literal["observable", "locally observable", "not observable", "inconclusive"]


class Quantity(Record):
    """A parameter or a derived quantity."""

    truth: Figure
    observable: bool | None  # None where the verdict is inconclusive
    unique: bool = True  # False where a twin gives it another value
    weak: bool = False  # observable, but poorly determined at this T
    weak_above: Figure = None  # the error beyond which it is weak; None if nothing sets a scale
    entangled: bool = False  # weak only because other parameters can make up for it
    crlb_sd: Figure = None
    crlb_sd_error: Figure = None
    # If only a part of a parameter's axis gives the same data: its ends, with None for no limit.
    range: tuple[Figure, Figure] | None = None
    compared_with: list[str] = []  # the inputs, variables or "t" whose values set those ends


class State(Record):
    """A hidden variable. The lists run over t = 1..T."""

    observable: bool | None
    unique: bool = True
    weak: bool = False  # its estimate is hardly better than its mean without data, or worse
    error_sd: list[Figure] = []  # of the smoothed state, were the parameters known
    prior_sd: list[Figure] = []  # without any data
    # For a discrete state: the chance that its most probable value is wrong, in the same two cases.
    misclassified: list[Figure] = []
    prior_misclassified: list[Figure] = []


class Direction(Record):
    """A singular direction of the scores, with each parameter scaled to unit information."""

    singular_value: Figure
    noise: Figure  # the numerical error of the singular value
    flat: bool
    loadings: dict[str, float]


class Ridge(Record):
    """A confirmed set of parameter values that all give the same data."""

    directions: list[dict[str, float]]  # its tangents at the truth, in the parameters' own units
    fix: list[list[str]]  # smallest sets of parameters whose fixing removes it
    holds_nearby: bool | None  # False where it is special to these values
    cured_at: int | None = None  # a longer T that has no ridge
    tried_up_to: int | None = None  # the longest T that was tried, if any longer one was
    complete: bool = True  # whether `combinations` spans all that can be estimated
    # The parameters that no amount of these measurements determines; None if that is not known.
    never: list[str] | None = None
    measure: list[list[str]] = []  # smallest sets of hidden states whose measuring removes it
    dose: list[str] = []  # states into which a further arm's dose removes it
    vary: list[list[str]] = []  # sets of inputs whose varying more freely removes it
    more_times: list[list[str]] = []  # sets of variables whose measuring at other times does


class ExactStructure(Record):
    """What unlimited repeats, at all times, would determine for generic values and inputs."""

    rank: int
    unobservable: list[str]
    chance_of_error: float


class Representative(Record):
    """The static paper's Part I."""

    estimate: Figure
    local_variance: Figure


class Statistics(Record):
    """One estimator of one quantity, over the design data sets in which it was found."""

    mean: Figure
    variance: Figure
    mse: Figure
    bias: Figure
    rmse: Figure
    local_variance: Figure = None
    coverage: Figure = None  # of the 95% interval from the local variance
    on_bound: int = 0
    # Where 90% of the fits at a distant maximum lie, and the RMSE of the other fits.
    distant_range: tuple[Figure, Figure] | None = None
    nearby_rmse: Figure = None
    # Standard errors as if the data sets were random; a design usually does better.
    mean_error: Figure = None
    variance_error: Figure = None
    rmse_error: Figure = None


class StateStatistics(Record):
    mse: list[Figure]  # over t = 1..T
    misclassified: list[Figure] = []  # the share of wrong values, for a discrete state


class Estimator(Record):
    method: str
    found: int = 0  # includes those on a bound
    on_bound: int = 0
    failures: dict[str, int] = {}  # why the other fits were not found, in words
    skipped: str | None = None  # the reason, where the estimator was not run
    fixed: list[str] = []  # parameters held at the truth to remove a ridge
    distant: int = 0  # of those found: at a higher maximum than the one next to the truth
    # Of those found, how many passed over a density without limit at this parameter's bound.
    spikes: dict[str, int] = {}
    unsearched: list[str] = []  # parameters along which the peaks are too many to visit
    parameters: dict[str, Statistics] = {}
    derived: dict[str, Statistics] = {}
    states: dict[str, StateStatistics] = {}
    # Such as "mode_error" (in posterior standard deviations), "max_rhat", "min_ess", "divergences".
    diagnostics: dict[str, Figure] = {}


class Profile(Record):
    """The log posterior of the representative data set along one parameter, less its maximum."""

    values: list[float]
    profile: list[Figure]  # the other parameters re-fitted
    taylor: list[Figure]  # the quadratic from the local variance


class Surface(Record):
    """The same over two parameters, the others fixed. `log_posterior[i][j]` is at y[i], x[j]."""

    names: tuple[str, str]
    x: list[float]
    y: list[float]
    log_posterior: list[list[Figure]]
    ridge: list[tuple[float, float]] = []  # points of the walk


class Horizon(Record):
    T: int
    K: int
    verdict: Verdict
    reason: str
    rank: int | None
    likelihood: str  # how the likelihood behind the verdict was computed
    parameters: dict[str, Quantity]
    derived: dict[str, Quantity] = {}
    states: dict[str, State] = {}
    combinations: list[str] = []
    equivalent: list[dict[str, float]] = []
    twin_remedies: list[str] = []  # inequalities, in the model file's syntax, that remove the twins
    twin_starts: int = 0  # how many candidates the search for twins tried
    ridge: Ridge | None = None
    directions: list[Direction] = []
    # At the longest T: the "parameters" that rest on the known starts of the "states".
    through_starts: dict[str, list[str]] = {}
    half_way: dict[str, Figure] = {}  # at the longest T: each Cramér-Rao sd for half as many steps
    notes: list[str] = []  # further findings, each a sentence
    representative: dict[str, Representative] = {}
    estimators: dict[str, Estimator] = {}
    profiles: dict[str, Profile] = {}
    surface: Surface | None = None


class Settings(Record):
    K: int = 2000
    quick: bool = False
    paper: bool = False
    estimators: list[str] = []
    marginal: str = "auto"
    design: str = "auto"
    seed: int = 0


class Check(Record):
    format: int = FORMAT
    model: dict[str, Any]  # the model file's keys; no "equations" for a model from functions
    settings: Settings
    versions: dict[str, str]
    seconds: dict[str, float]  # for each stage
    horizons: list[Horizon]
    structure: ExactStructure | None = None  # None where exact arithmetic does not cover the model


@dataclass(frozen=True)
class Estimates:
    """Every estimate of one estimator at one horizon. NaN where none was found."""

    parameters: NDArray[np.float64]  # (K, parameters)
    outcome: NDArray[np.str_]  # (K,): "found", "on a bound", or a key of `Estimator.failures`
    local_variance: NDArray[np.float64] | None = None  # (K, parameters)
    states: NDArray[np.float64] | None = None  # (K, series, T, states)
    diagnostics: dict[str, NDArray[np.float64]] = field(default_factory=dict)  # each (K,)


@dataclass(frozen=True)
class Arrays:
    """The bulky part of one horizon. Names follow the order of the `Horizon`'s dictionaries."""

    data: NDArray[np.float64]  # (K, series, T, observed); NaN where not measured
    states: NDArray[np.float64]  # (K, series, T, states): the design states
    design: NDArray[np.float64]  # (K, at most 2): the first coordinates of the design points
    estimates: dict[str, Estimates] = field(default_factory=dict)
