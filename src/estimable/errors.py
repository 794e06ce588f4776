"""The one family of exceptions for everything a user can get wrong."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Place:
    """Where in a user's file something stands."""

    file: str | None = None
    line: int | None = None
    text: str | None = None


class EstimableError(ValueError):
    """Bad input. The message names the cause and, where known, the place and the likely fix."""

    def __init__(self, cause: str, fix: str | None = None, place: Place | None = None) -> None:
        super().__init__(cause, fix, place)
        self.cause, self.fix, self.place = cause, fix, place or Place()

    def __str__(self) -> str:
        place = self.place
        where = ", ".join(filter(None, [place.file, place.line and f"line {place.line}"]))  # type: ignore[list-item]
        lines = [f"{where}: {self.cause}" if where else self.cause]
        if place.text:
            lines.append(f"    {place.text}")
        if self.fix:
            lines.append(self.fix)
        return "\n".join(lines)


class ModelError(EstimableError):
    """A mistake in a model."""


class DataError(EstimableError):
    """A table of data or inputs that cannot be read without guessing."""


class SettingsError(EstimableError):
    """An option that is out of range or does not fit the model."""


class WorkerError(EstimableError):
    """A cluster or another executor lost a task. The input may be sound."""


class ReportError(EstimableError):
    """A report that cannot be written or read."""
