"""The readers and the timer's declarations, against the real tools."""

from pathlib import Path

import pytest
from support.timed import ending, timings

import cukiln_worker.timing
from cukiln import catalog
from cukiln.conda.tools import cupti_lock

pytestmark = pytest.mark.system
FIELDS = {
    "kind": "kind",
    "registers": "registersPerThread",
    "start": "start",
    "end": "end",
    "grid": "gridX",
    "block": "blockX",
    "dynamic_shared": "dynamicSharedMemory",
    "name": "name",
}
SPINNING = """#include <benchmark/benchmark.h>
static void spin(benchmark::State& state) {
  for (auto _ : state) state.SetIterationTime(state.range(0) * COST * 1e-6);
}
BENCHMARK(spin)->Arg(1)->Arg(8)->UseManualTime()->Iterations(5)->Repetitions(3);
BENCHMARK_MAIN();
"""


def test_each_bundled_toolchain_has_a_cupti_of_its_own_version():
    for lock in catalog.toolchains().values():
        (package,) = cupti_lock(lock.nvcc).packages
        assert package.version.split(".")[:2] == lock.nvcc.split(".")[:2]
    assert (cupti_lock("12.5.1").name, cupti_lock("11.8.0")) == ("cupti-12.4", None)


@pytest.mark.parametrize(("toolchain", "record"), [("cuda-12.9", 4), ("cuda-12.9", 9)])
def test_the_timer_declares_cuptis_record_as_its_header_does(service, toolchain, record):
    checks = [
        f"offsetof(kernel_record, {ours}) == offsetof(CUpti_ActivityKernel{record}, {theirs})"
        for ours, theirs in FIELDS.items()
    ]
    checks += [
        "int(CONCURRENT_KERNEL) == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL",
        "int(FLUSH_FORCED) == CUPTI_ACTIVITY_FLAG_FLUSH_FORCED",
    ]
    header = Path(cukiln_worker.timing.__file__).with_name("cupti_records.h")
    source = '#include <cupti.h>\n#include "ours.h"\n'
    source += "".join(f"static_assert({check});\n" for check in checks)
    files = {"k.cu": source, "ours.h": header.read_text()}
    service.build(files, toolchain=toolchain, packages=["cuda-cupti-dev"])


def test_an_unchanged_google_benchmark_is_compared(service):
    table = {"sources": ["b.cpp"], "link": ["-lbenchmark"], "report": "out.json", "gpu": False}
    recipe = {
        "packages": ["benchmark"],
        "kernels": {"k": {"sources": ["k.cu"]}},
        "benchmarks": {"b": table},
    }
    files = {"k.cu": "__global__ void k(int* p) { *p = COST; }", "b.cpp": SPINNING}
    build = service.build(files, recipe=recipe, flags=["COST=10,11"])
    compared = [
        (t["name"][:6], round(t["ratio"], 3)) for t in timings(service, build) if t["ratio"]
    ]
    assert compared == [("spin/1", 1.1), ("spin/8", 1.1)] and ending(build) == ("succeeded",)
