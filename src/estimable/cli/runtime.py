"""Settings of the whole process, which only the command line may change."""

import os
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from estimable.errors import SettingsError


def prepare_process() -> None:
    """Call before NumPy or JAX is imported. The user's own variables win."""
    from estimable.cache import cache_directory

    # Our matrices are small, and our own threads already fill the cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if directory := cache_directory("compiled"):
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(directory))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


@contextmanager
def cluster(address: str | None) -> Iterator[Executor | None]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise SettingsError(
            "--scheduler needs Dask.", "Install estimable with its extra [dask]."
        ) from None
    try:
        client = Client(address, set_as_default=False, timeout=10)
    except (OSError, ValueError) as error:
        raise SettingsError(f"No Dask scheduler answers at {address}: {error}") from None
    with client:
        yield client.get_executor(pure=False)
