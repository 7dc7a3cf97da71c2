"""Times a cold build on one worker process and on several, each of which runs one job."""

import argparse
import os
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.contenders import Cukiln, Timing
from benchmarks.workload import Workload, add_workload_options


def measure(workload: Workload, workers: int) -> Timing:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        cukiln = Cukiln(workload, Path(scratch), 1)
        stack.enter_context(closing(cukiln))
        stack.enter_context(cukiln.service.more_workers(workers - 1))
        return cukiln.build([], 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_workload_options(parser)
    parser.add_argument("--workers", default="1,4", help="the counts to compare")
    options = parser.parse_args()
    workload, timings = Workload.chosen(options), []
    print(
        f"On {len(os.sched_getaffinity(0))} CPUs.\n\n| Workers | Seconds | Speed |\n|---|---|---|"
    )
    for workers in map(int, options.workers.split(",")):
        timings.append(timing := measure(workload, workers))
        speed = timings[0].seconds / timing.seconds
        print(f"| {workers} | {timing.seconds:.2f} | {speed:.2f} |", flush=True)
    if any(timing.hashes != timings[0].hashes for timing in timings):
        raise SystemExit("The outputs differ.")
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
