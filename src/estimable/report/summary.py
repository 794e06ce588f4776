"""A check as one tidy table."""

from typing import TYPE_CHECKING

from estimable.report.reading import ascending, fitted, quantities, statistic
from estimable.results.check import Check, Quantity, Statistics

if TYPE_CHECKING:
    import pandas


def summary(result: Check) -> pandas.DataFrame:
    import pandas

    rows = [
        {"T": horizon.T, "name": name, "estimator": estimator, "verdict": horizon.verdict}
        | {"derived": name in horizon.derived}
        | quantity.model_dump()
        | {"found": horizon.estimators[estimator].found if estimator in horizon.estimators else 0}
        | {field: statistic(horizon, estimator, name, field) for field in Statistics.model_fields}
        for horizon in ascending(result)
        for name, quantity in quantities(horizon).items()
        for estimator in fitted(horizon) or ["none"]
    ]
    types = dict.fromkeys([*Quantity.model_fields, *Statistics.model_fields], "float64")
    types |= {"observable": "boolean", "unique": "bool", "weak": "bool", "on_bound": "Int64"}
    types |= dict.fromkeys(["range", "compared_with"], "object")
    frame = pandas.DataFrame(rows).astype(types)
    return frame.set_index(["T", "name", "estimator"]).sort_index()
