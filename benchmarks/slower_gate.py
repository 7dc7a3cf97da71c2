"""How often the gate `slower` is right on this machine's GPU, and how much GPU time it takes.

Every candidate is another build than the baseline. All are submitted at once, so the CPUs compile
while the GPU measures.
"""

import argparse
import os
import statistics
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.local_service import LocalService
from cukiln.client import Build, Client

_KERNELS = """#include <cuda_runtime.h>
extern const char build_name[] = "%(name)s";
__global__ void arithmetic(float* out) {
  float x = threadIdx.x;
  for (int i = 0; i < %(arithmetic)d * 128; ++i) x = x * 1.0001f + 0.5f;
  out[blockIdx.x * blockDim.x + threadIdx.x] = x;
}
__global__ void copying(const float4* from, float4* to) {
  const int step = gridDim.x * blockDim.x;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < %(copying)d * 120000; i += step) {
    to[i] = from[i];
  }
}
__global__ void tiny(float* out) { *out = 1; }
int run() {
  float4 *from, *to;
  cudaMalloc(&from, 1 << 28);
  cudaMalloc(&to, 1 << 28);
  for (int n = 0; n < 50; ++n) {
    arithmetic<<<1056, 256>>>(&to->x);
    copying<<<1056, 256>>>(from, to);
    tiny<<<1, 1>>>(&to->x);
  }
  return cudaDeviceSynchronize();
}
"""
_RECIPE = """
[kernels.k]
sources = ["k.cu"]
outputs = ["archive"]
[benchmarks.b]
sources = ["main.cpp"]
[gates]
slower = "2%"
"""
_PLANTED = (None, "arithmetic", "copying")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", default="90")
    parser.add_argument("--toolchain", default="host")
    parser.add_argument("--comparisons", type=int, default=20)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "tree").mkdir()
        service = LocalService(Path(scratch), len(os.sched_getaffinity(0)), "bubblewrap")
        service.run("list")
        try:
            with service.client() as client:
                _measure(client, options)
        finally:
            service.close()


def _measure(client: Client, options: argparse.Namespace) -> None:
    def submit(name: str, planted: str | None, baseline: str | None) -> Build:
        work = {kernel: 103 if kernel == planted else 100 for kernel in _PLANTED[1:]}
        files = {"k.cu": _KERNELS % {"name": name, **work}, "cukiln.toml": _RECIPE}
        files["main.cpp"] = "int run(); int main() { return run(); }"
        asked = {"archs": [options.arch], "toolchain": options.toolchain, "baseline": baseline}
        return client.submit(source={"files": files}, **asked)

    baseline = client.wait(submit("baseline", None, None).id)
    if not baseline.benchmarks.measured:
        raise SystemExit("\n".join(each.message for each in baseline.problems))
    started = {
        planted: [submit(f"build {n}", planted, baseline.id) for n in range(options.comparisons)]
        for planted in _PLANTED
    }
    for planted, builds in started.items():
        _report(client, planted, [client.wait(each.id) for each in builds])


def _report(client: Client, planted: str | None, builds: list[Build]) -> None:
    failed = sum(any(p.code == "gate-slower" for p in each.problems) for each in builds)
    runs = [client.request("GET", f"/builds/{each.id}/benchmarks")["runs"][0] for each in builds]
    seconds = [run["seconds"] for run in runs]
    print(f"\n3% more work in {planted}" if planted else "\nUnchanged kernels", end=": ")
    print(f"the gate failed {failed} of {len(builds)}, on {runs[0]['gpu']}")
    print(f"  GPU seconds: median {statistics.median(seconds):.1f}, most {max(seconds):.1f}")
    timings = [timing for each in builds for timing in client.timings(each.id)]
    for name in sorted({each.name for each in timings}):
        own = [each for each in timings if each.name == name]
        ratios, time = [each.ratio or 0 for each in own], own[0].nanoseconds / 1000
        verdicts = dict(Counter(each.verdict for each in own))
        print(f"  {name}: {time:.1f} µs, {min(ratios):.4f} to {max(ratios):.4f}, {verdicts}")


if __name__ == "__main__":
    main()
