"""Designs on disk: the raw numbers, then a checksum of them and of the entry's name."""

import zlib
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import scipy

from estimable.cache import cache_directory, trim, write_atomically

REVISION = 2  # Raise it whenever any design changes.
MOST_VALUES = 2**22


def remembered(name: str, shape: tuple[int, int], make: Callable[[], np.ndarray]) -> np.ndarray:
    """What `make` returns, read from the cache if a sound copy is there."""
    size = shape[0] * shape[1]
    directory = cache_directory("designs") if size <= MOST_VALUES else None
    if directory is None:
        return make()
    # Random streams may differ between library versions.
    versions = f"{REVISION}-{np.__version__}-{scipy.__version__}"
    path = directory / f"{name}-{shape[0]}x{shape[1]}-{versions}.bin"

    def sealed(numbers: bytes) -> bytes:
        return numbers + zlib.crc32(numbers, zlib.crc32(path.name.encode())).to_bytes(4)

    with suppress(OSError):
        content = path.read_bytes()
        if content == sealed(content[: 8 * size]) and len(content) > 8 * size:
            return np.frombuffer(content, "<f8", size).reshape(shape).copy()
    points = make()
    with suppress(OSError):
        write_atomically(path, sealed(points.astype("<f8").tobytes()))
    trim(directory)
    return points
