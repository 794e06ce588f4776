"""What the reports of plan, sweep, fit and optimize share: text, JSON, a page, and saving."""

import io
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Self

from estimable.report import storage
from estimable.report.blocks import Block, Heading, PageBlock, Paragraph, Picture, Printer
from estimable.report.reading import title
from estimable.report.saving import Directory, earlier_figures, staged
from estimable.report.text.description import describe
from estimable.report.text.methods import software
from estimable.results.fit import Fit
from estimable.results.optimize import Optimum
from estimable.results.plan import Plan
from estimable.results.sweep import Sweep

if TYPE_CHECKING:
    import xarray
    from rich.text import Text


class Findings[R: (Plan, Sweep, Fit, Optimum)](ABC):
    _kind: type[R]
    _values = "assumed truth"  # what the values in the model's file stand for

    def __init__(self, result: R) -> None:
        self.result: R = result

    @abstractmethod
    def to_xarray(self) -> xarray.Dataset: ...

    @abstractmethod
    def _overview(self) -> list[Block]: ...

    @abstractmethod
    def _pictures(self) -> list[Picture]: ...

    @abstractmethod
    def _method(self) -> str: ...

    def _files(self) -> dict[str, str]:
        """Further texts to save, by their names."""
        return {}

    def to_dict(self) -> storage.Json:
        """The strict JSON of `--json` and report.json."""
        return storage.to_json(self.result)

    def text(self) -> Text:
        """What the terminal shows, with its styles."""
        from estimable.report.text.terminal import render

        return render([Heading(title(self.result)), *self._overview()])

    def save(self, directory: Directory) -> None:
        """Write report.html, report.json, report.nc and the figures, all or none."""
        from estimable.report.page.html import write_page

        result: Plan | Sweep | Fit | Optimum = self.result
        pictures: list[Picture] = self._pictures()
        blocks: list[PageBlock] = [*self._overview()]
        if pictures:
            blocks += [Heading("Figures"), *pictures]
        blocks += [
            *describe(result.model, self._values),
            Heading("Methods"),
            Paragraph(self._method()),
        ]
        blocks.append(software(result.versions, result.seconds))
        netcdf = io.BytesIO()  # HDF5 can crash the process when a write to disk fails
        self.to_xarray().to_netcdf(netcdf, engine="h5netcdf")
        with staged(directory, earlier_figures(directory)) as stage:
            write_page(title(result), blocks, stage)
            storage.write_json(self.to_dict(), stage / "report.json")
            (stage / "report.nc").write_bytes(netcdf.getbuffer())
            for name, text in self._files().items():
                (stage / name).write_text(text, encoding="utf-8")

    @classmethod
    def load(cls, directory: Directory) -> Self:
        """Read what `save` wrote."""
        return cls(storage.read_json(cls._kind, Path(directory, "report.json"))[0])

    def __str__(self) -> str:
        return self.text().plain

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {title(self.result)!r}>"

    def _repr_pretty_(self, printer: Printer, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        from estimable.report.page.html import fragment

        return fragment(title(self.result), self._overview())
