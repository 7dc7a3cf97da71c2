"""Times one Thrust source, cold, to an object for two archs: `nvcc --threads 0`, and cukiln."""

import argparse
import json
import os
import statistics
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.local_service import LocalService
from benchmarks.peer_sandbox import PeerSandbox
from benchmarks.toolchain import toolchain_for
from benchmarks.workload import Workload

SOURCE = """\
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

float ranked_total(thrust::device_vector<int>& keys, thrust::device_vector<float>& values) {
    thrust::sort_by_key(keys.begin(), keys.end(), values.begin());
    thrust::inclusive_scan(values.begin(), values.end(), values.begin());
    return thrust::reduce(values.begin(), values.end());
}
"""
OPTIONS = ["-O3", "--threads", "0"]
ARCHS = (80, 90)


def one_round(toolchain: str) -> tuple[float, float]:
    """The seconds of nvcc and of cukiln, whose objects must be equal."""
    with tempfile.TemporaryDirectory() as scratch:
        root, jobs = Path(scratch), len(os.sched_getaffinity(0))
        tree, theirs, ours = (root / name for name in ("tree", "theirs", "ours"))
        tree.mkdir()
        theirs.mkdir()
        (tree / "ranks.cu").write_text(SOURCE)
        (tree / "cukiln.toml").write_text(
            f'[kernels.k]\nsources = "ranks.cu"\noutputs = ["object"]\nnvcc = {json.dumps(OPTIONS)}'
        )
        archs = [f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in ARCHS]
        command = " ".join(["nvcc", *OPTIONS, *archs, "-c", "-o", "/out/ranks.o", "ranks.cu"])
        peer = PeerSandbox(toolchain_for(Workload.sample(toolchain)), tree, theirs, None)
        plain = peer.timed(command)
        shared = [f"--toolchain={toolchain}", f"--out={ours}"]
        with closing(LocalService(root, jobs, "bubblewrap")) as service:
            service.warm_up("", shared)
            seconds = service.run("build", *shared, *(f"--arch={arch}" for arch in ARCHS))
        if next(ours.rglob("ranks.o")).read_bytes() != (theirs / "ranks.o").read_bytes():
            raise SystemExit("The objects differ.")
        return plain, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--toolchain", default="cuda-13.0")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    rounds = [one_round(options.toolchain) for _ in range(options.rounds)]
    plain, ours = map(statistics.median, zip(*rounds, strict=True))
    each = ", ".join(f"{seconds / peer:.3f}" for peer, seconds in rounds)
    print(f"nvcc {plain:.2f} s, cukiln {ours:.2f} s: {ours / plain:.3f} ({each}); equal objects")


if __name__ == "__main__":
    main()
