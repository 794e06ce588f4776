"""Let long computations on worker threads end soon after their study is interrupted."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any

_current = threading.local()


def stoppable[Result](stop: threading.Event, task: Callable[..., Result], *args: Any) -> Result:
    """Run a task whose checkpoints watch `stop`."""
    _current.stop = stop
    try:
        return task(*args)
    finally:
        _current.stop = None


def checkpoint() -> None:
    stop = getattr(_current, "stop", None)
    if stop and stop.is_set():
        raise CancelledError
