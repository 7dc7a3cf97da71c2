"""On a real GPU, through the service and its sandbox, with the machine's own toolkit."""

import ctypes
import os

import pytest
from support.service import eventually, running_service
from support.tested import build_with, counts, run_later, said, shell, summary

from cukiln.binaries.runs_on import Machine, runs_on
from cukiln.folders import recipes_folder
from cukiln_worker.roots.gpus import list_gpus

GPUS = list_gpus()
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not GPUS, reason="there is no GPU")]
ON_IT = {"toolchain": "host", "archs": [gpu.capability for gpu in GPUS[:1]]}
MATRIX = {"STORE_P": [True, False], "HALF_ACCUMULATION": [True, False]}
FILES = {
    "t.cpp": """#include <cstdlib>
int run_fill(int);
int main(int, char** words) { return run_fill(std::atoi(words[1])) != 42; }"""
}


def program(at, **table):
    return {"sources": ["t.cpp"], "args": [str(at)], "gpu": True, "required": True, **table}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    jobs = len(os.sched_getaffinity(0))
    with running_service(tmp_path_factory.mktemp("home"), jobs=jobs) as started:
        yield started


def test_the_sample_passes_in_every_variant(service):
    archs = ["80", "90a"] if GPUS[0].capability == "9.0" else ON_IT["archs"]
    build = service.build(recipe="attention", flags=MATRIX, toolchain="host", archs=archs)
    assert counts(build["tests"]) == (4 * (72 + 19), 0, 0, 0), said(build)
    assert summary(service, build)["store_p/numerics"]["gpu"]["driver"] == GPUS[0].driver


def test_a_planted_wrong_kernel_fails(service):
    folder = recipes_folder() / "attention"
    files = {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}
    right, wrong = "exp2f(earlier_peak - peak_)", "exp2f(0.99f * (earlier_peak - peak_))"
    assert right in files["src/softmax.cuh"]
    files["src/softmax.cuh"] = files["src/softmax.cuh"].replace(right, wrong)
    build = service.submit(files, wait=800, **ON_IT)
    tests = summary(service, build)
    assert (build["status"], tests["host"]["outcome"]) == ("failed", "passed")
    assert 0 < tests["numerics"]["failed"] < 72 == len(tests["numerics"]["cases"]), said(build)


def test_the_sanitizer_fails_a_stray_write_that_passes_without_it(service):
    tests = {
        "unwatched": program(3),
        "watched": program(3, sanitizer="memcheck"),
        "clean": program(0, sanitizer="memcheck"),
    }
    build = build_with(service, tests, FILES, **ON_IT)
    failed = [name for name, test in summary(service, build).items() if test["outcome"] != "passed"]
    assert failed == ["watched"], said(build)
    assert "Invalid __global__ write" in service.log(build)


def test_a_gpu_test_sees_one_device_and_any_other_none(service):
    devices = "test $(ls /dev | grep -c 'nvidia[0-9]') ="
    tests = {"one": shell(f"{devices} 1", gpu=True), "none": shell(f"{devices} 0")}
    assert counts(build_with(service, tests, **ON_IT)["tests"]) == (2, 0, 0, 0)


def test_a_worker_with_no_toolchain_runs_later_what_another_built(tmp_path):
    with running_service(tmp_path / "home", env={"CUDA_VISIBLE_DEVICES": ""}) as service:
        # As PTX, so that the driver's compiler is needed in the bare sandbox too.
        asked = ON_IT | {"archs": [f"{GPUS[0].capability}-virtual"]}
        build = build_with(service, {"a": program(0), "b": program(1)}, FILES, **asked)
        assert (build["status"], counts(build["tests"])) == ("failed", (0, 0, 0, 2))
        service.settings["CUDA_VISIBLE_DEVICES"] = GPUS[0].uuid
        with service.worker(gpu_only=1, cache=tmp_path / "cache"):
            eventually(lambda: any(worker["gpus"] for worker in service.items("/workers")))
            later = run_later(service, build)
        assert (later["status"], counts(later["tests"])) == ("succeeded", (2, 0, 0, 0)), said(later)
        ran = sorted(
            (step["started_at"], step["finished_at"])
            for step in service.steps(later).values()
            if step["worker"]
        )
    assert len(ran) == 2 and ran[0][1] <= ran[1][0]
    assert not list((tmp_path / "cache").rglob("nvcc"))


def test_runs_on_agrees_with_what_the_driver_loads(service):
    real = ("75", "80", "86", "89", "90", "90a", "100", "100f", "120", "120a")
    source = 'extern "C" __global__ void k(float* out) { *out = 1; }'
    files = {}
    for outputs, archs in [
        (["cubin", "ptx"], real),
        (["fatbin"], ["80", "100"]),
        (["fatbin"], ["80", "90a"]),
        (["fatbin"], ["80+PTX"]),
        (["fatbin"], ["86", "100+PTX"]),
    ]:
        recipe = {"kernels": {"k": {"sources": ["k.cu"], "outputs": outputs}}}
        build = service.build({"k.cu": source}, recipe=recipe, archs=archs, toolchain="host")
        files |= {f"{archs}/{path}": service.read(build, path) for path in service.hashes(build)}
    machine = Machine(gpu=GPUS[0].capability, driver=GPUS[0].driver)
    foretold = {name: runs_on(content, machine).will_run for name, content in files.items()}
    assert foretold == loaded_by_the_driver(files)
    assert len(foretold) == 24 and set(foretold.values()) == {True, False}


def loaded_by_the_driver(files):
    cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    assert cuda.cuInit(0) == 0
    assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert cuda.cuCtxSetCurrent(context) == 0

    def loads(content):
        module, function = ctypes.c_void_p(), ctypes.c_void_p()
        status = cuda.cuModuleLoadData(ctypes.byref(module), content + b"\0")
        return not (status or cuda.cuModuleGetFunction(ctypes.byref(function), module, b"k"))

    try:
        return {name: loads(content) for name, content in files.items()}
    finally:
        cuda.cuDevicePrimaryCtxRelease_v2(0)
