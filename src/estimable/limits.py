"""How large a model and a study may be. Each limit is far above real use."""

from estimable.errors import SettingsError

MAX_MODEL_CHARACTERS = 2_000_000
MAX_TABLE_BYTES = 200_000_000
MAX_FORMULA_CHARACTERS = 20_000  # one equation or expression
MAX_FORMULAS_CHARACTERS = 200_000  # all of them together
MAX_NESTING = 64  # brackets within brackets
MAX_DEPTH = 300  # operations applied one to the result of the other, as in a long sum

MAX_PARAMETERS = 500
MAX_EQUATIONS = 1_000
MAX_NAMES = 1_000  # entries of any other table or list of names
MAX_LAG = 400
MAX_CARRIED = 1_000  # past values that one step hands to the next
MAX_JOINT = 100  # states of one ODE system, or values in a stationary start

MAX_EXPERIMENTS = 1_000  # in a model file
MAX_TIMES = 100_000  # in one list 'at'
MAX_DOSES = 10_000  # entries of one list, and repeats of one entry
MAX_DOSES_UNDER_WAY = 12  # into one state, with a lag or duration that the system sets

MAX_HORIZON = 1_000_000
MAX_HORIZONS = 1_000
MAX_COUNT = 1_000_000
MAX_SERIES = 100_000
MAX_PLANNED = 100_000  # the T or number of series at which a plan stops, unless told otherwise
MAX_POINTS = 100_000  # of a sweep
MAX_VARIED = 2_000  # values that an optimisation chooses
MAX_DIMENSION = 20_000_000  # disturbances in one data set
MAX_DESIGN = 200_000_000_000  # disturbances in all K data sets


def require_size(horizon: int = 1, count: int = 1, series: int = 1, dimension: int = 1) -> None:
    """Refuse a study that is too large, before any of it is allocated.

    `horizon` is T, `count` is K, and `dimension` counts the disturbances of one whole data set.
    """
    for label, size, limit in [
        ("T", horizon, MAX_HORIZON),
        ("K", count, MAX_COUNT),
        ("The number of series", series, MAX_SERIES),
        ("T times the number of series", horizon * series, MAX_DIMENSION),
        ("The number of disturbances in one data set", dimension, MAX_DIMENSION),
        ("K times the number of disturbances in one data set", count * dimension, MAX_DESIGN),
    ]:
        if size < 1:
            raise SettingsError(f"{label} must be at least 1, but is {size}.")
        if size > limit:
            raise SettingsError(f"{label} is above the limit of {limit:,}.", "Use a smaller size.")
