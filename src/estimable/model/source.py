"""Where each part of a model stands in its file, so that an error can point at it."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from estimable.errors import EstimableError, Place

KeyPath = tuple[str | int, ...]
_SHOWN = 240  # characters of an offending line


@dataclass(frozen=True)
class Source:
    """The default stands for a model written in Python, which has no file."""

    file: str | None = None
    lines: tuple[str, ...] = ()
    key_lines: Mapping[KeyPath, int] = field(default_factory=dict)
    equation_lines: tuple[int, ...] = ()  # the file's line for each line of `equations`

    @property
    def folder(self) -> Path:
        return Path(self.file or "").parent

    def line(self, number: int) -> Place:
        return Place(self.file, number, _shortened("".join(self.lines[number - 1 : number])))

    def place(self, *path: str | int) -> Place:
        """The line of a key, or of the nearest table that holds it."""
        if self.file is None:
            return Place(text=f"in {'.'.join(map(str, path))}" if path else None)
        for length in range(len(path), 0, -1):
            if path[:length] in self.key_lines:
                return self.line(self.key_lines[path[:length]])
        return Place(self.file)

    def equation(self, index: int, text: str) -> Place:
        """The place of one line of `equations`, counted from 0."""
        known = index < len(self.equation_lines)
        return Place(
            self.file, self.equation_lines[index] if known else index + 1, _shortened(text)
        )

    def at(self, *path: str | int) -> AbstractContextManager[None]:
        return located(self.place(*path))


NO_FILE = Source()


@contextmanager
def located(place: Place) -> Iterator[None]:
    """Gives this place to any error raised inside that has none."""
    try:
        yield
    except EstimableError as error:
        if error.place == Place():
            error.place = place
        raise


def _shortened(text: str) -> str:
    text = text.strip()
    return text if len(text) <= _SHOWN else f"{text[:_SHOWN]} ..."
