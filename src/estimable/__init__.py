"""Can a model's parameters and hidden states be estimated from T noisy observations?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from estimable.errors import (
    DataError,
    EstimableError,
    ModelError,
    ReportError,
    SettingsError,
    WorkerError,
)

if TYPE_CHECKING:
    from estimable.model.parameter import Parameter
    from estimable.points.design import design
    from estimable.readers.file import load
    from estimable.readers.functions.draw import draw
    from estimable.readers.model import Model
    from estimable.report.fit import FitReport
    from estimable.report.optimize import OptimizeReport
    from estimable.report.plan import PlanReport
    from estimable.report.report import Report
    from estimable.report.sweep import SweepReport
    from estimable.study.check import check
    from estimable.study.draws import draws
    from estimable.study.fit import fit
    from estimable.study.optimize import optimize
    from estimable.study.plan import plan
    from estimable.study.sweep import sweep

# Loaded on first use, so that `estimable --help` waits for no numerical library.
_HOMES = {
    "FitReport": "report.fit",
    "Model": "readers.model",
    "OptimizeReport": "report.optimize",
    "Parameter": "model.parameter",
    "PlanReport": "report.plan",
    "Report": "report.report",
    "SweepReport": "report.sweep",
    "check": "study.check",
    "design": "points.design",
    "draw": "readers.functions.draw",
    "draws": "study.draws",
    "fit": "study.fit",
    "load": "readers.file",
    "optimize": "study.optimize",
    "plan": "study.plan",
    "sweep": "study.sweep",
}

__all__ = [
    "DataError",
    "EstimableError",
    "FitReport",
    "Model",
    "ModelError",
    "OptimizeReport",
    "Parameter",
    "PlanReport",
    "Report",
    "ReportError",
    "SettingsError",
    "SweepReport",
    "WorkerError",
    "check",
    "design",
    "draw",
    "draws",
    "fit",
    "load",
    "optimize",
    "plan",
    "sweep",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'estimable' has no attribute {name!r}")
    return getattr(import_module(f"estimable.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
