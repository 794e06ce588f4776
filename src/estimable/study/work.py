"""Spread tasks over an executor, and say how far they have come."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from functools import partial
from typing import Any

from estimable.results.check import Check
from estimable.stopping import stoppable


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
    futures: dict[Any, int] = {}
    try:
        for index, task in enumerate(tasks):
            futures[pool.submit(task if executor else partial(stoppable, stop, task))] = index
        for future in as_completed(futures):
            result = future.result()
            progress.advance()
            yield futures[future], result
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


def _cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, 8)  # beyond this, threads only queue for Python's lock
