"""The private on-disk cache. Losing it, or any part of it, costs time and nothing else."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs

MOST_BYTES = 2**28  # for each folder: eight of the largest designs, or thousands of kernels


def cache_directory(name: str) -> Path | None:
    """The cache folder `name`, open to its user alone; None where there can be no such folder."""
    try:
        root = Path(
            os.environ.get("ESTIMABLE_CACHE_DIR") or platformdirs.user_cache_dir("estimable")
        )
        root = root.expanduser()
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        directory = root / name
        directory.mkdir(mode=0o700, exist_ok=True)
        if os.name == "posix":
            status = directory.stat()
            # Whoever else can write here could change our figures.
            if status.st_uid != os.getuid() or status.st_mode & 0o022:
                return None
    except OSError, RuntimeError:  # RuntimeError: the user has no home folder.
        return None
    return directory if os.access(directory, os.R_OK | os.W_OK | os.X_OK) else None


def trim(directory: Path) -> None:
    """Delete the files that were used longest ago, until the rest fit the folder's limit."""
    with suppress(OSError):  # another run may be trimming too
        files = [(path, path.stat()) for path in directory.iterdir()]
        room = MOST_BYTES
        for path, status in sorted(files, key=lambda f: -max(f[1].st_atime, f[1].st_mtime)):
            room -= status.st_size
            if room < 0:
                path.unlink()


def write_atomically(path: Path, content: bytes) -> None:
    """Write a private file that readers see whole or not at all. On OSError the old one stays."""
    handle, temporary = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=".partial")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(content)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)
