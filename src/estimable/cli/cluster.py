"""A Dask cluster as an executor that never waits in silence."""

import logging
import threading
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress

from estimable.errors import SettingsError, WorkerError

PATIENCE = 20  # seconds for which a cluster may have no worker: time enough to restart one
_ANSWER = 10  # seconds in which a scheduler must answer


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
    for handler in logging.getLogger("distributed").handlers:
        handler.setLevel(logging.CRITICAL)  # it would log each fault as a traceback
    try:
        client = Client(address, set_as_default=False, timeout=_ANSWER)
    except (OSError, ValueError) as error:
        raise SettingsError(f"No Dask scheduler answers at {address}: {error}") from None
    executor, over, faults = client.get_executor(pure=False), threading.Event(), list[str]()

    def watch() -> None:
        idle = 0
        with suppress(Exception):  # if the scheduler is lost, Dask itself cancels the tasks
            while idle < PATIENCE:
                if over.wait(1):
                    return
                idle = 0 if client.nthreads() else idle + 1
            faults.append(f"The Dask cluster at {address} has had no worker for {idle} seconds.")
            client.close()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield executor
    except WorkerError as error:
        if not faults and client.status == "running":
            raise
        faults.append(f"The connection to the Dask scheduler at {address} was lost.")
        raise WorkerError(faults[0], error.fix) from error
    finally:
        over.set()
        with suppress(OSError):
            client.close()
