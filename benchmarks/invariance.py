"""python -m benchmarks.invariance [COUNT [FIRST]]

Checks generated models whose answers are planted, in one process, and counts the wrong findings.
Ctrl-C gives the counts so far. The exit status is 1 if a finding is wrong.
"""

import argparse
import sys
import time
from collections import Counter
from contextlib import suppress

import estimable
from tests.planted import STEPS, planted


def _outcome(seed: int) -> str:
    case = planted(seed)
    horizon = estimable.check(case.model, T=STEPS, quick=True)[STEPS]
    if faults := case.faults(horizon):
        print(f"seed {seed} ({' + '.join(case.kinds)}): {'; '.join(faults)}", flush=True)
    if horizon.verdict != case.verdict:
        return f"wrongly {horizon.verdict}"
    return "right verdict, with a fault in its details" if faults else "right"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.invariance", description=__doc__)
    parser.add_argument("count", nargs="?", type=int, default=200, help="default: 200")
    parser.add_argument("first", nargs="?", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    counts: Counter[str] = Counter()
    with suppress(KeyboardInterrupt):
        for seed in range(options.first, options.first + options.count):
            counts[_outcome(seed)] += 1
    for outcome, count in counts.most_common():
        print(f"{count:6} {outcome}")
    print(f"{time.process_time() / max(counts.total(), 1):.2f} CPU seconds a model")
    return int(counts["right"] < options.count)


if __name__ == "__main__":
    sys.exit(main())
