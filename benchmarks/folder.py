"""python -m benchmarks.folder FOLDER

Runs `estimable check --quick` on every model file under a folder, each in a fresh process with an
empty cache, and prints the verdict, the exact structure and the CPU time. The exit status is 1 if
a run fails.
"""

import argparse
import json
import resource
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.markdown import duration, heading, machine, row, table
from benchmarks.runner import Runner


def _cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _findings(report: dict) -> list[object]:
    horizon, exact = report["horizons"][-1], report["structure"]
    lost = [name for name, each in horizon["parameters"].items() if each["observable"] is False]
    figures = [len(horizon["parameters"]), exact["rank"] if exact else "", horizon["rank"]]
    return [*figures, horizon["verdict"], ", ".join(lost), len(horizon["equivalent"])]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.folder", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cores", type=int, default=2, help="default: 2")
    parser.add_argument("--timeout", type=float, default=300, help="for one run (default: 300 s)")
    options = parser.parse_args()
    folder = options.folder.resolve()
    if not (paths := sorted(folder.rglob("*.toml"))):
        parser.error(f"there is no model file under {options.folder}")
    heading(folder.name, machine(options.cores))
    table("model", "unknowns", "exact rank", "rank", "verdict", "not observable", "twins", "CPU")
    times, sound = [], True
    with tempfile.TemporaryDirectory(prefix="estimable-benchmarks-") as scratch:
        runner = Runner(Path(scratch), options.cores, options.timeout)
        for path in paths:
            before = _cpu_seconds_of_children()
            run = runner.command("check", path, "--quick", "--json")
            times.append(_cpu_seconds_of_children() - before)
            sound &= not run.failure
            failed = ["", "", "", run.failure, "", ""]
            cells = failed if run.failure else _findings(json.loads(run.value))
            row(path.relative_to(folder).with_suffix(""), *cells, duration(times[-1]))
    print(f"\nMedian {duration(median(times))}, longest {duration(max(times))}.")
    return 0 if sound else 1


if __name__ == "__main__":
    sys.exit(main())
