"""Print each contest's ratio against its floor and goal, then what each peer did."""

from argparse import Namespace
from functools import reduce
from operator import and_

from benchmarks.contests import CONTESTS, Contest
from benchmarks.markdown import against, duration, figure, heading, megabytes, row, table
from benchmarks.runner import Runner
from benchmarks.timings import RunFailed, Timings

NAMES = tuple(CONTESTS)
METHOD = """
We fit all K = {K} data sets on {cores} cores. A peer fits a sample of the same data sets on one
core; its time for one is multiplied by K and divided by {cores}, as if it shared the work between
the cores at no loss. The LCD peer has a single problem, so it runs whole on the same {cores} cores.
Samplers run 4 chains of 1000 + 1000 NUTS draws. A peer's time leaves out its imports, its
compilation and the step from draws to modes; its peak memory includes its compiler's.
Our time is the whole command for the slides' study, and elsewhere the fits stage of a repeated
`check`, which also simulates the data, smooths the states and sums up.
The fastest peer counts, for the slides' study at each T. A ratio counts only if our answers agree
with the exact ones or, where there are none, with that peer's.
"""


def run(runner: Runner, names: list[str], options: Namespace) -> bool:
    heading("Peers", METHOD.format(K=options.K, cores=runner.cores))
    table(
        *("work", "ours", "peer", "its time", "ratio", "floor", "goal"),
        *("our memory", "its memory", "answers"),
    )
    timings, contests, sound = Timings(runner, options), [], True
    for name in names:
        try:
            for contest in CONTESTS[name](timings):
                sound &= _print_ratio(contest)
                contests.append(contest)
        except RunFailed as failure:
            row(name, f"FAILED: {failure}", *[""] * 8)
            sound = False
    _print_rivals(contests)
    for peer, note in timings.notes.items():
        print(f"\n{peer}: {note}.")
    return sound and timings.sound


def _print_ratio(contest: Contest) -> bool:
    """Whether the answers agree."""
    ours, limits = (contest.work, duration(contest.seconds)), (contest.floor, contest.goal)
    if not all(contest.parts):
        skipped = "skipped", "", "", *(f"{limit}x" for limit in limits)
        row(*ours, *skipped, megabytes(contest.peak), "", contest.agreement or "")
        return not contest.agreement or contest.agreement.holds
    best = [min(rivals, key=lambda rival: rival.seconds) for rivals in contest.parts]
    answers = contest.agreement or reduce(and_, (rival.agreement for rival in best))
    holds, seconds = answers.holds, sum(rival.seconds for rival in best)
    ratio = seconds / contest.seconds
    row(
        *ours,
        ", ".join(dict.fromkeys(rival.name for rival in best)),
        duration(seconds),
        f"{figure(ratio)}x" if holds else f"({figure(ratio)}x does not count)",
        *(against(f"{limit}x", holds and ratio >= limit) for limit in limits),
        megabytes(contest.peak),
        megabytes(max(rival.peak for rival in best)),
        answers,
    )
    return holds


def _print_rivals(contests: list[Contest]) -> None:
    table("work", "peer", "measured", "scaled", "peak memory", "answers")
    printed = set()
    for contest in contests:
        for rival in (rival for part in contest.parts for rival in part):
            if id(rival) not in printed:
                printed.add(id(rival))
                figures = duration(rival.seconds), megabytes(rival.peak)
                row(contest.work, rival.name, rival.basis, *figures, rival.agreement)
