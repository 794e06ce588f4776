"""Finished points on disk, so that an interrupted sweep can resume."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from estimable.errors import ReportError
from estimable.report import storage
from estimable.report.saving import Directory, staged
from estimable.results.record import FORMAT, Record
from estimable.results.sweep import Point


class Entry(Record):
    format: int = FORMAT
    key: str
    point: Point


class Journal:
    """One file a point, named by a hash of everything that its figures depend on."""

    def __init__(self, directory: Directory, study: dict[str, Any]) -> None:
        self._folder = Path(directory, "points")
        self._study = storage.fingerprint(study | {"format": FORMAT})

    def read(self, values: dict[str, float]) -> Point | None:
        key = self._key(values)
        try:
            entry, _ = storage.read_json(Entry, self._folder / f"{key}.json")
        except ReportError:  # missing or damaged, so it is computed again
            return None
        return entry.point.model_copy(update={"values": values}) if entry.key == key else None

    def write(self, point: Point) -> None:
        entry = Entry(key=self._key(point.values), point=point)
        with staged(self._folder) as stage:
            storage.write_json(storage.to_json(entry), stage / f"{entry.key}.json")

    def _key(self, values: Mapping[str, float]) -> str:
        return storage.fingerprint({"study": self._study, "values": values})
