"""What `fit` returns."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from estimable.arrays import Floats
from estimable.report.blocks import Block, Picture
from estimable.report.findings import Findings
from estimable.report.reading import time_type, title
from estimable.report.text import fit_document
from estimable.results.check import Verdict
from estimable.results.fit import Estimate, Fit, Panel

if TYPE_CHECKING:
    import pandas
    import xarray


class FitReport(Findings[Fit]):
    """The estimates from one real data set, and the verdict at those values."""

    _kind = Fit
    _values = "first guess"

    @property
    def verdict(self) -> Verdict:
        return self.result.verdict

    @property
    def log_likelihood(self) -> float | None:
        return self.result.log_likelihood

    @property
    def parameters(self) -> dict[str, Estimate]:
        return self.result.parameters

    @property
    def derived(self) -> dict[str, Estimate]:
        return self.result.derived

    def summary(self) -> pandas.DataFrame:
        """One row for each parameter, derived quantity and combination."""
        import pandas

        rows = {name: each.model_dump() for name, each in self.result.estimates.items()}
        types = dict.fromkeys(["estimate", "sd", "lower", "upper"], "float64")
        frame = pandas.DataFrame.from_dict(rows, orient="index").rename_axis("name")
        return frame.astype(types | {"observable": "boolean"})

    def to_xarray(self) -> xarray.Dataset:
        """The estimates, data and smoothed states, labelled. Short series are padded with NaN."""
        import xarray

        result = self.result
        steps = max(len(row) for panel in result.data.values() for row in panel)
        coordinates: dict[str, Sequence[str | float]] = {
            "parameter": list(result.parameters),
            "series": result.series or [0],
            "step": range(1, steps + 1),
            "observed": list(result.data),
            **({"state": list(result.states)} if result.states else {}),
        }

        def stacked(dimension: str, panels: list[Panel]) -> tuple[tuple[str, ...], Floats]:
            values = np.full((len(coordinates["series"]), steps, len(panels)), np.nan)
            for column, panel in enumerate(panels):
                for series, row in enumerate(panel):
                    values[series, : len(row), column] = np.array(row, float)
            return ("series", "step", dimension), values

        variables = {"observations": stacked("observed", list(result.data.values()))}
        for field in ("fitted", "predicted", "residuals"):
            known = getattr(result, field)
            variables[field] = stacked("observed", [known.get(name, []) for name in result.data])
        for field in ("mean", "lower", "upper") if result.forecast else ():
            ahead = np.array([getattr(each, field) for each in result.forecast.values()], float)
            variables[f"forecast_{field}"] = (
                ("series", "ahead", "observed"),
                np.moveaxis(ahead, 0, 2),
            )
            coordinates["ahead"] = range(1, ahead.shape[2] + 1)
        if result.censored:
            variables["censored"] = stacked(
                "observed", [result.censored.get(n, []) for n in result.data]
            )
        if result.times:
            padded = [[*own, *[None] * (steps - len(own))] for own in result.times]
            variables["time"] = ("series", "step"), np.array(padded, time_type(result))
        for field in ("estimate", "sd", "lower", "upper"):
            figures = [getattr(each, field) for each in result.parameters.values()]
            variables[field] = ("parameter",), np.array(figures, float)
            if panels := [getattr(state, field) for state in result.states.values()]:
                variables[f"state_{field}"] = stacked("state", panels)
        for name, state in result.states.items():
            if chances := state.probabilities:
                coordinates[f"{name}_value"] = [float(value) for value in chances]
                variables[f"{name}_probability"] = stacked(f"{name}_value", [*chances.values()])
        return xarray.Dataset(
            variables, coordinates, {"title": title(result), "format": result.format}
        )

    def _overview(self) -> list[Block]:
        return fit_document.overview(self.result)

    def _pictures(self) -> list[Picture]:
        from estimable.report.figures import paths, residual_checks

        return [*paths.pictures(self), *residual_checks.pictures(self)]

    def _method(self) -> str:
        return " ".join(fit_document.method(self.result))
