"""What `check` returns."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from estimable.report import dataset, storage
from estimable.report.blocks import Printer
from estimable.report.reading import ascending, horizon_at, longest, title
from estimable.report.saving import Directory, earlier_figures, staged
from estimable.report.summary import summary
from estimable.results.check import Arrays, Check, Horizon, Verdict

if TYPE_CHECKING:
    import pandas
    import xarray


class Report:
    """The findings of a check at every horizon, and every estimate behind them."""

    def __init__(self, result: Check, arrays: Mapping[int, Arrays]) -> None:
        self.result = result
        self.arrays = dict(arrays)  # by T; empty where nothing was fitted

    @property
    def verdict(self) -> Verdict:
        """The verdict at the largest T."""
        return longest(self.result).verdict

    @property
    def horizons(self) -> list[Horizon]:
        """The findings at each T, from the smallest to the largest."""
        return ascending(self.result)

    def __getitem__(self, T: int) -> Horizon:
        return horizon_at(self.result, T)

    def __iter__(self) -> Iterator[Horizon]:
        return iter(self.horizons)

    def __contains__(self, T: object) -> bool:
        return any(horizon.T == T for horizon in self.horizons)

    def to_dict(self) -> storage.Json:
        """The strict JSON of `--json` and report.json."""
        return storage.to_json(self.result)

    def to_xarray(self, T: int | None = None) -> xarray.Dataset:
        """Every design data set and every estimate, labelled.

        Shorter horizons are padded with NaN. Name one T to get it alone, without the padding.
        """
        if T is None:
            return dataset.to_dataset(self.result, self.arrays)
        alone = self.result.model_copy(update={"horizons": [self[T]]})
        return dataset.to_dataset(alone, self.arrays).sel(T=T)

    def summary(self) -> pandas.DataFrame:
        """One row for each T, parameter or derived quantity, and estimator."""
        return summary(self.result)

    def save(self, directory: Directory) -> None:
        """Write report.html, report.json, report.nc and the figures, all or none."""
        from estimable.report.figures.gallery import gallery
        from estimable.report.page.html import write_page
        from estimable.report.text.check_document import document

        content = self.to_dict()
        with staged(directory, earlier_figures(directory)) as stage:
            write_page(title(self.result), document(self.result, list(gallery(self))), stage)
            storage.write_json(content, stage / "report.json")
            mark = storage.fingerprint(content)
            dataset.write_netcdf(self.result, self.arrays, stage / "report.nc", mark)

    @classmethod
    def load(cls, directory: Directory) -> Report:
        """Read what `save` wrote."""
        folder = Path(directory)
        result, content = storage.read_json(Check, folder / "report.json")
        return cls(result, dataset.read_netcdf(folder / "report.nc", storage.fingerprint(content)))

    def __str__(self) -> str:
        from estimable.report.text.check_terminal import details_text, verdict_text

        return f"{verdict_text(self.result).plain}\n\n{details_text(self.result).plain}"

    def __repr__(self) -> str:
        return f"<Report {title(self.result)!r}: {self.verdict} at T = {longest(self.result).T}>"

    def _repr_pretty_(self, printer: Printer, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        from estimable.report.page.html import fragment
        from estimable.report.text.check_document import overview

        return fragment(title(self.result), overview(self.result))
