"""What `optimize` returns."""

from typing import TYPE_CHECKING

import numpy as np

from estimable.errors import ReportError
from estimable.report.blocks import Block, Picture
from estimable.report.findings import Findings
from estimable.report.text import optimize_document
from estimable.results.optimize import Optimum

if TYPE_CHECKING:
    import xarray

    from estimable.readers.model import Model


class OptimizeReport(Findings[Optimum]):
    """The best experiment that was found. `result` holds every figure."""

    _kind = Optimum

    def __init__(self, result: Optimum, model: Model | None = None) -> None:
        super().__init__(result)
        self._model = model

    @property
    def efficiency(self) -> float | None:
        """How many times more data the old experiment needs to do as well."""
        return self.result.efficiency

    @property
    def model(self) -> Model:
        """The model with the new experiment."""
        from estimable.readers.model import Model

        if not self._model and "equations" not in self.result.model:
            raise ReportError("A saved report cannot hold a model that has no written equations.")
        return self._model or Model(**self.result.model)

    def to_xarray(self) -> xarray.Dataset:
        """The Cramér-Rao standard deviations before and after."""
        import xarray

        before, after = self.result.before, self.result.after
        errors = np.array([[before[name], after[name]] for name in after], dtype=float)
        labels = {"quantity": list(after), "design": ["before", "after"]}
        return xarray.Dataset({"crlb_sd": (("quantity", "design"), errors)}, labels)

    def _overview(self) -> list[Block]:
        return optimize_document.overview(self.result)

    def _pictures(self) -> list[Picture]:
        from estimable.report.figures.optimized import pictures

        return pictures(self)

    def _method(self) -> str:
        return optimize_document.method(self.result)

    def _files(self) -> dict[str, str]:
        from estimable.report.model_file import model_file

        keys = self.result.model
        return {"optimized.toml": model_file(keys)} if "equations" in keys else {}
