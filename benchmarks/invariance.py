"""python -m benchmarks.invariance [COUNT [FIRST]]

Checks generated models whose answers are planted, in one process, and counts the wrong findings.
The exit status is 1 if there is one.
"""

import argparse
import sys
import time
from collections import Counter

import estimable
from tests.planted import STEPS, planted


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.invariance", description=__doc__)
    parser.add_argument("count", nargs="?", type=int, default=200, help="default: 200")
    parser.add_argument("first", nargs="?", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    counts: Counter[str] = Counter()
    for seed in range(options.first, options.first + options.count):
        case = planted(seed)
        horizon = estimable.check(case.model, T=STEPS, quick=True)[STEPS]
        faults = case.faults(horizon)
        if horizon.verdict == case.verdict:
            counts["right verdict, with a fault in its details" if faults else "right"] += 1
        else:
            counts[f"wrongly {horizon.verdict}"] += 1
        if faults:
            print(f"seed {seed} ({' + '.join(case.kinds)}): {'; '.join(faults)}", flush=True)
    for outcome, count in counts.most_common():
        print(f"{count:6} {outcome}")
    print(f"{time.process_time() / options.count:.2f} CPU seconds a model")
    return int(counts["right"] < options.count)


if __name__ == "__main__":
    sys.exit(main())
