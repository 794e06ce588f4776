"""The command's entry point and exit status."""

import argparse
import os
import sys
from collections.abc import Sequence

from estimable.cli import check, design, fit, plan, sweep
from estimable.cli.arguments import Version
from estimable.errors import EstimableError

BAD_INPUT, INTERRUPTED, BROKEN_PIPE = 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Commands import what they compute with only when they run, so that --help is instant."""
    parser = argparse.ArgumentParser(
        prog="estimable",
        description="Can this model's parameters and hidden states be estimated from T noisy "
        "observations, which of them, and how well?",
    )
    parser.add_argument("--version", action=Version, nargs=0, help="print the version")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in (check, plan, sweep, fit, design):
        command.add_to(commands)
    arguments = parser.parse_args(argv)
    try:
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except EstimableError as error:
        from estimable.report.words import plain

        for line in f"estimable: {error}".split("\n"):
            print("    " * line.startswith(" ") + plain(line), file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("estimable: interrupted", file=sys.stderr, flush=True)
        os._exit(INTERRUPTED)  # a normal exit would wait for threads that are still compiling
    except BrokenPipeError:
        os._exit(BROKEN_PIPE)
    return status
