"""Run a command on given cores, and print its time, peak memory and output as JSON.

Linux starts a child's peak memory at its parent's, so the parent must be as small as this one.
"""

import json
import os
import resource
import subprocess
import sys
import time


def main(cores: str, timeout: str, *command: str) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-int(cores) :])
    started, output, failure = time.perf_counter(), "", None
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=float(timeout))
    except subprocess.TimeoutExpired:
        failure = f"stopped after {float(timeout):g} s"
    else:
        output = done.stdout
        if done.returncode:
            sys.stderr.write(done.stderr[-3000:])
            failure = f"exit status {done.returncode}"
    seconds = time.perf_counter() - started
    peak = 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(json.dumps({"seconds": seconds, "peak": peak, "value": output, "failure": failure}))


if __name__ == "__main__":
    main(*sys.argv[1:])
