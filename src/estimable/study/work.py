"""Spread tasks over an executor, and say how far they have come."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import (
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ThreadPoolExecutor,
    as_completed,
)
from functools import partial

from estimable.errors import WorkerError
from estimable.results.check import Check
from estimable.stopping import stoppable

_AGAIN = "Check the workers, and run it again. A sweep with --out resumes from its finished points."


class Progress:
    """Told what a study is doing. This one keeps silent."""

    def begin(self, label: str, total: int) -> None:
        """A stage of so many tasks starts."""

    def advance(self) -> None:
        """One task of the stage is done."""

    def verdict(self, result: Check) -> None:
        """The verdicts are known; the fits follow."""


def completed[Result](
    tasks: Sequence[Callable[[], Result]],
    label: str,
    executor: Executor | None = None,
    progress: Progress | None = None,
    threaded: bool = True,
) -> Iterator[tuple[int, Result]]:
    """Each task's index and result, as they finish. Without an executor they share this machine's
    cores, unless they are too brief to be `threaded`."""
    progress = progress or Progress()
    progress.begin(label, len(tasks))
    if not executor and not threaded:
        for index, task in enumerate(tasks):
            yield index, task()
            progress.advance()
        return
    stop = threading.Event()
    pool = executor or ThreadPoolExecutor(_cores(), thread_name_prefix="estimable")
    futures: dict[Future[Result], int] = {}
    try:
        for index, task in enumerate(tasks):
            futures[pool.submit(task if executor else partial(stoppable, stop, task))] = index
        for future in as_completed(futures):
            result = future.result()
            progress.advance()
            yield futures.pop(future), result
    except Exception as error:
        if not executor or not _is_lost(error):
            raise
        for future, index in futures.items():  # what did finish can still be kept
            if future.done() and not future.cancelled() and not future.exception():
                yield index, future.result()
        raise WorkerError(_cause(error), _AGAIN) from error
    finally:
        stop.set()
        for future in futures:
            future.cancel()
        if not executor:
            pool.shutdown(wait=False)


def run_all[Result](
    tasks: Sequence[Callable[[], Result]],
    label: str,
    executor: Executor | None = None,
    progress: Progress | None = None,
    threaded: bool = True,
) -> list[Result]:
    results = dict(completed(tasks, label, executor, progress, threaded))
    return [results[index] for index in range(len(tasks))]


def _is_lost(error: Exception) -> bool:
    """Whether the executor failed, and not the task."""
    of_dask = type(error).__module__.partition(".")[0] == "distributed"
    return of_dask or isinstance(error, CancelledError | BrokenExecutor)


def _cause(error: Exception) -> str:
    if isinstance(error, CancelledError):
        return "A task was cancelled before it had finished."
    if isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker":
        return "A worker died during a task, perhaps for lack of memory."
    return f"The cluster failed: {error}"


def _cores() -> int:
    return min(os.process_cpu_count() or 1, 8)  # beyond this, threads only queue for Python's lock
