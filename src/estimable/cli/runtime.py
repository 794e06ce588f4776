"""Settings of the whole process, which only the command line may change."""

import atexit
import gc
import os
import re
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

_CACHE_FAULT = "Error (reading|writing) persistent compilation cache"


def prepare_process() -> None:
    """Call before NumPy or JAX is imported. The user's own variables win."""
    from estimable.cache import cache_directory, trim

    # Imports make many objects and little garbage, and the process ends soon anyway.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Our matrices are small, and our own threads already fill the cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if directory := cache_directory("compiled"):
        trim(directory)
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        if os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(directory)) == str(directory):
            _empty_when_damaged(directory)


def _empty_when_damaged(directory: Path) -> None:
    """JAX warns of a damaged entry without naming it, and never replaces it."""
    show = warnings.showwarning

    def mend(message: Warning | str, *details: Any, **more: Any) -> None:
        if not re.match(_CACHE_FAULT, str(message)):
            return show(message, *details, **more)
        with suppress(OSError):
            for entry in directory.iterdir():
                entry.unlink(missing_ok=True)
        return None

    warnings.filterwarnings("always", _CACHE_FAULT)
    warnings.showwarning = mend


def interruptible[Result, **P](
    task: Callable[P, Result], *args: P.args, **options: P.kwargs
) -> Result:
    """On a thread, since Ctrl-C cannot reach the main one inside a compilation or a BLAS call."""
    return ThreadPoolExecutor(1).submit(task, *args, **options).result()
