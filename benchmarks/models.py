"""Time `--help`, `--quick` and the default run on every model with a known answer."""

import json
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from statistics import median
from typing import Any

from benchmarks.known import ANSWERS, EXAMPLES, model_file
from benchmarks.markdown import against, duration, heading, megabytes, row, table
from benchmarks.runner import Run, Runner

NAMES = ("help", *ANSWERS, *EXAMPLES)
HELP_FLOOR = 0.3
FLOORS = {"quick": (10, 45), "default": (30, 180)}  # seconds when cold: the median, the longest
METHOD = """
`quick` runs at the T of the model's known answer, all else at the model's own horizons. Cold is a
fresh process with an empty cache. For the command, warm is a second process with the first one's
cache; in Python it is a second call in the same process. A failed run counts as endless.
"""


def run(runner: Runner, names: list[str], options: Namespace) -> bool:
    heading("Models", METHOD)
    sound = _help(runner) if "help" in names else True
    models = [name for name in names if name != "help"]
    if not models:
        return sound
    times: dict[tuple[str, str, str], dict[str, float]] = defaultdict(dict)
    table("model", "run", "from", "cache", "time", "peak memory", "verdict")
    for name, kind, via in product(models, options.run, options.via):
        measure = _by_command if via == "command" else _in_python
        T = ANSWERS[name]["T"] if kind == "quick" and name in ANSWERS else None
        runs = measure(runner, name, kind == "quick", T, 2 if "warm" in options.cache else 1)
        for cache, each in zip(("cold", "warm"), runs, strict=False):
            if cache in options.cache:
                verdict = each.failure or _verdict(name, each.value)
                sound &= not each.failure and not verdict.startswith("DIFFERS")
                times[kind, via, cache][name] = float("inf") if each.failure else each.seconds
                row(name, kind, via, cache, duration(each.seconds), megabytes(each.peak), verdict)
    _summary(times)
    return sound


def _help(runner: Runner) -> bool:
    runs = [runner.command("--help") for _ in range(5)]
    seconds, failure = median(each.seconds for each in runs), runs[0].failure
    floor = failure or against(duration(HELP_FLOOR), seconds <= HELP_FLOOR)
    table("command", "median of 5", "peak memory", "floor")
    row("`--help`", duration(seconds), megabytes(runs[0].peak), floor)
    return not failure


def _by_command(runner: Runner, name: str, quick: bool, T: int | None, calls: int) -> Iterator[Run]:
    cache, flags = runner.empty_folder(), ["--quick"] * quick + ["-T", T] * bool(T)
    for _ in range(calls):
        each = runner.command("check", model_file(name), "--json", *flags, cache=cache)
        yield each if each.failure else replace(each, value=json.loads(each.value))


def _in_python(runner: Runner, name: str, quick: bool, T: int | None, calls: int) -> list[Run]:
    whole = replace(runner, timeout=calls * runner.timeout).call(
        "ours.checks", path=model_file(name), calls=calls, T=T, quick=quick
    )
    if whole.failure:
        return [whole] * calls
    return [replace(whole, seconds=seconds, value=report) for seconds, report in whole.value]


def _verdict(name: str, report: dict[str, Any]) -> str:
    """Judged at the known answer's T, or else at the longest. An example is not judged."""
    if name in EXAMPLES:
        return report["horizons"][-1]["verdict"]
    answer, verdicts = ANSWERS[name], {each["T"]: each["verdict"] for each in report["horizons"]}
    T = answer["T"] if answer["T"] in verdicts else max(verdicts)
    if verdicts[T] == answer["verdict"]:
        return "right"
    return f"DIFFERS: {verdicts[T]} at T = {T}, not {answer['verdict']} as at T = {answer['T']}"


def _summary(times: dict[tuple[str, str, str], dict[str, float]]) -> None:
    table("run", "from", "cache", "models", "median", "floor", "longest", "floor", "slowest model")
    for (kind, via, cache), seconds in times.items():
        cells = []
        figures = median(seconds.values()), max(seconds.values())
        for value, floor in zip(figures, FLOORS[kind], strict=True):
            judged = against(duration(floor), value <= floor) if cache == "cold" else ""
            cells += [duration(value), judged]
        row(kind, via, cache, len(seconds), *cells, max(seconds, key=seconds.__getitem__))
