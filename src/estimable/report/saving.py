"""Writing a set of files so that a failure leaves the earlier set as it was."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from estimable.errors import ReportError

Directory = str | os.PathLike[str]


def check_writable(directory: Directory) -> None:
    """Fail now, before a long run, if a report could not be saved there. Leaves nothing behind."""
    path = Path(directory)
    with _explained(path):
        nearest = next(p for p in (path, *path.absolute().parents) if os.path.lexists(p))
        Path(tempfile.mkdtemp(prefix=".estimable-", dir=nearest)).rmdir()


def earlier_figures(directory: Directory) -> list[str]:
    """Those that the page in this directory holds, which would pass for a new report's."""
    with _explained(Path(directory)):
        if not (page := Path(directory, "report.html")).is_file():
            return []
        names = re.findall(rb'<figure id="([a-z0-9_.-]+\.png)">', page.read_bytes())
    return [name.decode() for name in names]


@contextmanager
def staged(directory: Directory, replaces: Iterable[str] = ()) -> Iterator[Path]:
    """An empty folder whose files move into `directory`, all or none, when the block ends.

    Files named in `replaces` belong to the earlier set, and go even if none takes their place.
    Every other file is left alone.
    """
    target = Path(directory)
    with _explained(target):
        target.mkdir(parents=True, exist_ok=True)
        # Inside the target, so that moving a file is a rename and needs no free space.
        with tempfile.TemporaryDirectory(prefix=".estimable-", dir=target) as folder:
            yield Path(folder)
            for file in Path(folder).iterdir():
                with file.open("rb+") as handle:
                    os.fsync(handle.fileno())  # some disks admit only now that they are full
            _swap(Path(folder), target, replaces)


def _swap(stage: Path, target: Path, replaces: Iterable[str]) -> None:
    new = sorted(file.name for file in stage.iterdir())
    for name in new:
        if (target / name).is_dir():
            raise ReportError(
                f"Cannot save the report: {target / name} is a folder.",
                "Move it away, or choose another directory.",
            )
    old = sorted(name for name in {*new, *replaces} if (target / name).is_file())
    # Not cleaned up on failure, so that the earlier files outlive even a failed rollback.
    aside = Path(tempfile.mkdtemp(prefix=".estimable-earlier-", dir=target))
    moves = [(target / name, aside / name) for name in old]
    moves += [(stage / name, target / name) for name in new]
    try:
        for source, destination in moves:
            source.replace(destination)
    except BaseException:
        for source, destination in reversed(moves):
            if not os.path.lexists(source):
                destination.replace(source)
        aside.rmdir()
        raise
    shutil.rmtree(aside, ignore_errors=True)


@contextmanager
def _explained(directory: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise ReportError(
            f"Cannot save the report in {directory}: {cause}.",
            "Choose a directory that you can write to and that has free space.",
        ) from error
