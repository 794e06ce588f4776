"""The command's entry point and exit status."""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from estimable.cli import check, design, fit, plan, sweep
from estimable.cli.arguments import Version
from estimable.errors import EstimableError

BAD_INPUT, INTERRUPTED, BROKEN_PIPE = 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Commands import what they compute with only when they run, so that --help is instant."""
    try:
        arguments = _parser().parse_args(argv)
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except EstimableError as error:
        from estimable.report.words import plain

        for line in f"estimable: {error}".split("\n"):
            print("    " * line.startswith(" ") + plain(line), file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        _abandon("interrupted", INTERRUPTED)
    except BrokenPipeError:
        os._exit(BROKEN_PIPE)
    except MemoryError:
        _abandon("This does not fit in memory.\nUse a smaller K or T, or fewer series.", BAD_INPUT)
    except OSError as error:  # such as standard output on a full disk
        _abandon(str(error), BAD_INPUT)
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="estimable",
        description="Can this model's parameters and hidden states be estimated from T noisy "
        "observations, which of them, and how well?",
    )
    parser.add_argument("--version", action=Version, nargs=0, help="print the version")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in (check, plan, sweep, fit, design):
        command.add_to(commands)
    return parser


def _abandon(message: str, status: int) -> NoReturn:
    """A normal exit would wait for threads that are still computing."""
    print(f"estimable: {message}", file=sys.stderr, flush=True)
    os._exit(status)
