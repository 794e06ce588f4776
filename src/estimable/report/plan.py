"""What `plan` returns."""

from typing import TYPE_CHECKING

import numpy as np

from estimable.report.blocks import Block, Picture
from estimable.report.findings import Findings
from estimable.report.text import plan_document
from estimable.results.plan import Plan

if TYPE_CHECKING:
    import xarray


class PlanReport(Findings[Plan]):
    """How much data is needed. `result` holds every figure."""

    _kind = Plan
    _figures = ("figure-plan.png",)

    @property
    def T(self) -> int | None:
        """The smallest horizon that meets every target; None if there is none."""
        return self.result.T

    @property
    def series(self) -> int | None:
        """The number of series that goes with `T`."""
        return self.result.series

    @property
    def reason(self) -> str:
        return self.result.reason

    def to_xarray(self) -> xarray.Dataset:
        """The error of each target at each size that was tried."""
        import xarray

        trials, names = self.result.trials, list(self.result.targets)
        errors = {
            field: (
                ("size", "quantity"),
                np.array([[getattr(t, field).get(n) for n in names] for t in trials], dtype=float),
            )
            for field in (("crlb_sd", "rmse", "rmse_error") if names else ())
        }
        labels = {"size": [trial.size for trial in trials]} | ({"quantity": names} if names else {})
        return xarray.Dataset(
            {"verdict": ("size", [t.verdict or "" for t in trials]), **errors}, labels
        )

    def _overview(self) -> list[Block]:
        return plan_document.overview(self.result)

    def _pictures(self) -> list[Picture]:
        from estimable.report.figures.planned import pictures

        return pictures(self, *self._figures)

    def _method(self) -> str:
        return plan_document.method(self.result)
