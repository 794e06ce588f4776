"""python -m benchmarks [SECTION [NAME ...]]

Run from the repository's root, on Linux and an idle machine. The peers come with
`pip install -e ".[peers]"`; CmdStan is used if the variable CMDSTAN names its folder. With CmdStan
from conda, CXX must name conda's compiler. STAN_BUILD_DIR keeps Stan's programs between runs.
The exit status is 1 if a run fails or an answer disagrees, whatever the times.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks import comparison, models, scaling
from benchmarks.known import ANSWERS, SLIDES
from benchmarks.markdown import machine
from benchmarks.runner import Runner
from benchmarks.timings import PEERS

SECTIONS = {"peers": comparison, "models": models, "scaling": scaling}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="names:\n"
        f"  peers    {' '.join(comparison.NAMES)}\n"
        "  models   help, any model in tests/models, or a path such as examples/arma.toml\n"
        f"  scaling  {' '.join(scaling.NAMES)}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("section", nargs="?", choices=SECTIONS, help="default: all")
    add("names", nargs="*", help="default: all of the section")
    add("--cores", type=int, default=2, help="default: 2")
    add("--timeout", type=float, default=300, help="seconds for one run (default: 300)")
    add("-K", type=int, default=2000, help="data sets in peers and scaling (default: 2000)")
    add = parser.add_argument_group("peers").add_argument
    add("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    add("--sample", type=int, help="data sets on which a peer is timed (default: by row)")
    add = parser.add_argument_group("models").add_argument
    for option, choices in [
        ("--run", ["quick", "default"]),
        ("--via", ["command", "python"]),
        ("--cache", ["cold", "warm"]),
    ]:
        add(option, nargs="+", choices=choices, default=choices, help="default: both")
    add = parser.add_argument_group("scaling").add_argument
    add("--sizes", nargs="+", type=int, help="in place of the usual sizes")
    add("--model", choices=ANSWERS, default=SLIDES, metavar="NAME", help="on which T and K grow")
    return parser


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    sections = [SECTIONS[options.section]] if options.section else list(SECTIONS.values())
    if unknown := [name for name in options.names if name not in sections[0].NAMES]:
        parser.error(f"{unknown[0]} is not one of {', '.join(sections[0].NAMES)}")
    if not 1 <= options.cores <= (usable := len(os.sched_getaffinity(0))):
        parser.error(f"--cores must be from 1 to {usable}")
    print(f"# Benchmarks\n\n{machine(options.cores)}")
    with tempfile.TemporaryDirectory(prefix="estimable-benchmarks-") as scratch:
        runner = Runner(Path(scratch), options.cores, options.timeout)
        sound = [each.run(runner, options.names or each.NAMES, options) for each in sections]
    return 0 if all(sound) else 1


if __name__ == "__main__":
    sys.exit(main())
