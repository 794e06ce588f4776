"""What `sweep` returns."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from estimable.report import sweep_reading
from estimable.report.blocks import Block, Picture
from estimable.report.findings import Findings
from estimable.report.reading import quantities
from estimable.report.text import sweep_document
from estimable.results.check import Horizon
from estimable.results.sweep import Point, Sweep

if TYPE_CHECKING:
    import xarray

_FIGURES: dict[str, Callable[[Horizon, str], float | None]] = {
    "truth": lambda horizon, name: quantities(horizon)[name].truth,
    "observable": lambda horizon, name: quantities(horizon)[name].observable,
    "crlb_sd": lambda horizon, name: quantities(horizon)[name].crlb_sd,
    "rmse": sweep_reading.rmse,
}


class SweepReport(Findings[Sweep]):
    """The findings of a check at each point. `result` holds every figure."""

    _kind = Sweep
    _figures = ("figure-sweep-verdict.png", "figure-sweep-error.png")

    @property
    def points(self) -> list[Point]:
        return self.result.points

    def to_xarray(self) -> xarray.Dataset:
        """The values, verdicts and errors of every point. NaN where a figure does not exist."""
        import xarray

        result, names = self.result, sweep_reading.names(self.result)
        values = [[point.values[name] for name in result.vary] for point in self.points]
        verdicts = [
            [sweep_reading.outcome(point, i) for i in range(len(result.T))] for point in self.points
        ]
        data = xarray.Dataset(
            {"value": (("point", "varied"), values), "verdict": (("point", "T"), verdicts)},
            {"varied": list(result.vary), "T": result.T},
        )
        for field, read in _FIGURES.items() if names else ():
            table = np.full((len(self.points), len(result.T), len(names)), np.nan)
            for row, point in zip(table, self.points, strict=True):
                if point.horizons:
                    row[:] = [[read(horizon, name) for name in names] for horizon in point.horizons]
            data[field] = xarray.DataArray(table, {"quantity": names}, ("point", "T", "quantity"))
        return data

    def _overview(self) -> list[Block]:
        return sweep_document.overview(self.result)

    def _pictures(self) -> list[Picture]:
        from estimable.report.figures.swept import pictures

        return pictures(self, *self._figures)

    def _method(self) -> str:
        return sweep_document.method(self.result)
