"""What `fit` returns."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from estimable.report import fit_document, storage
from estimable.report.reading import title
from estimable.report.saving import Directory, earlier_figures, staged
from estimable.results.check import Verdict
from estimable.results.fit import Estimate, Fit, Panel

if TYPE_CHECKING:
    import pandas
    import xarray


class FitReport:
    """The estimates from one real data set, and the verdict at those values."""

    def __init__(self, result: Fit) -> None:
        self.result = result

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

    def to_dict(self) -> dict[str, Any]:
        """The strict JSON of `--json` and report.json."""
        return storage.to_json(self.result)

    def summary(self) -> "pandas.DataFrame":
        """One row for each parameter and derived quantity."""
        import pandas

        rows = {name: each.model_dump() for name, each in (self.parameters | self.derived).items()}
        types = dict.fromkeys(["estimate", "sd", "lower", "upper"], "float64")
        frame = pandas.DataFrame.from_dict(rows, orient="index").rename_axis("name")
        return frame.astype(types | {"observable": "boolean"})

    def to_xarray(self) -> "xarray.Dataset":
        """The estimates, data and smoothed states, labelled. Short series are padded with NaN."""
        import xarray

        result = self.result
        coordinates = {
            "parameter": list(result.parameters),
            "series": result.series or [0],
            "step": np.arange(1, result.T + 1),
            "observed": list(result.data),
        } | ({"state": list(result.states)} if result.states else {})

        def stacked(dimension: str, panels: list[Panel]) -> tuple[tuple[str, ...], Any]:
            values = np.full((len(coordinates["series"]), result.T, len(panels)), np.nan)
            for column, panel in enumerate(panels):
                for series, row in enumerate(panel):
                    values[series, : len(row), column] = np.array(row, float)
            return ("series", "step", dimension), values

        variables = {
            "observations": stacked("observed", list(result.data.values())),
            "fitted": stacked("observed", [result.fitted.get(name, []) for name in result.data]),
        }
        for field in ("estimate", "sd", "lower", "upper"):
            figures = [getattr(each, field) for each in result.parameters.values()]
            variables[field] = ("parameter",), np.array(figures, float)
            if panels := [getattr(state, field) for state in result.states.values()]:
                variables[f"state_{field}"] = stacked("state", panels)
        return xarray.Dataset(
            variables, coordinates, {"title": title(result), "format": result.format}
        )

    def save(self, directory: Directory) -> None:
        """Write report.html, report.json, report.nc and the figures, all or none."""
        from estimable.report.figures.paths import pictures
        from estimable.report.page import write_page

        with staged(directory, earlier_figures(directory)) as stage:
            blocks = fit_document.document(self.result, list(pictures(self)))
            write_page(title(self.result), blocks, stage)
            storage.write_json(self.to_dict(), stage / "report.json")
            (stage / "report.nc").write_bytes(self.to_xarray().to_netcdf(engine="h5netcdf"))

    @classmethod
    def load(cls, directory: Directory) -> "FitReport":
        """Read what `save` wrote. The JSON holds all of it."""
        return cls(storage.read_json(Fit, Path(directory, "report.json"))[0])

    def __str__(self) -> str:
        return fit_document.text(self.result).plain

    def __repr__(self) -> str:
        return f"<FitReport {title(self.result)!r}: {self.verdict} at the fitted values>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        from estimable.report.page import fragment

        return fragment(title(self.result), fit_document.overview(self.result))
