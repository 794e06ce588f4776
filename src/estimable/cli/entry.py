"""The command's entry point and exit status."""

import argparse
import io
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

from estimable.cli import check, design, fit, optimize, plan, sweep
from estimable.cli.arguments import Version
from estimable.errors import EstimableError, WorkerError

# 1, which Python gives to any exception, is kept for --require.
BAD_INPUT, WORKERS_LOST, OWN_FAULT, INTERRUPTED, BROKEN_PIPE = 2, 3, 70, 130, 141
_GRACE = 1.0  # seconds in which an interrupted command removes its unfinished files


def main(argv: Sequence[str] | None = None) -> int:
    """Commands import what they compute with only when they run, so that --help is instant."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # an accent must not crash an ASCII pipe
    try:
        with _heeding_interrupts(until_exit=argv is None):
            arguments = _parser().parse_args(argv)
            status: int = arguments.run(arguments)
            sys.stdout.flush()
    except EstimableError as error:
        from estimable.report.words import plain

        for line in f"estimable: {error}".split("\n"):
            print("    " * line.startswith(" ") + plain(line), file=sys.stderr)
        return WORKERS_LOST if isinstance(error, WorkerError) else BAD_INPUT
    except KeyboardInterrupt:
        _interrupted()
    except BrokenPipeError:
        os._exit(BROKEN_PIPE)
    except MemoryError:
        _abandon("This does not fit in memory.\nUse a smaller K or T, or fewer series.", BAD_INPUT)
    except OSError as error:  # such as standard output on a full disk
        _abandon(str(error), BAD_INPUT)
    except Exception:
        traceback.print_exc()
        print("estimable: This is a fault of the program, not of your input.", file=sys.stderr)
        return OWN_FAULT
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="estimable",
        description="Can this model's parameters and hidden states be estimated from T noisy "
        "observations, which of them, and how well?",
    )
    parser.add_argument("--version", action=Version, nargs=0, help="print the version")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in (check, plan, sweep, optimize, fit, design):
        command.add_to(commands)
    return parser


@contextmanager
def _heeding_interrupts(until_exit: bool) -> Iterator[None]:
    """Python drops a KeyboardInterrupt that arrives in a finaliser or a callback of the garbage
    collector, and an import may turn it into another error. So a timer ends the process too."""
    if threading.current_thread() is not threading.main_thread() or (
        signal.getsignal(signal.SIGINT) is not signal.default_int_handler
    ):
        yield
        return
    timer = threading.Timer(_GRACE, _interrupted)

    def heed(*_: object) -> NoReturn:
        signal.signal(signal.SIGINT, _interrupted)  # a second Ctrl-C waits for nothing
        sys.unraisablehook = lambda _: None
        timer.start()
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, heed)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, _interrupted if until_exit else signal.default_int_handler)
        if timer.ident:
            _interrupted()


def _interrupted(*_: object) -> NoReturn:
    _abandon("interrupted", INTERRUPTED)


def _abandon(message: str, status: int) -> NoReturn:
    """A normal exit would wait for threads that are still computing."""
    try:
        print(f"estimable: {message}", file=sys.stderr, flush=True)
    finally:
        os._exit(status)
