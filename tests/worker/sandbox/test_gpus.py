"""A sandbox sees the one GPU that it was given, and otherwise none."""

import shutil
from pathlib import Path

import pytest
from worker.sandbox.bench import Bench, installed, run

from cukiln.core.limits import SandboxLimits
from cukiln.settings import Settings
from cukiln_worker.executors.base import Command, Exit
from cukiln_worker.executors.choose import choose_executor
from cukiln_worker.roots.gpus import list_gpus
from cukiln_worker.roots.root import DRIVER

COUNT = """
import ctypes
cuda, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
print(cuda.cuInit(0), cuda.cuDeviceGetCount(ctypes.byref(count)), count.value)
"""
WSL_NVML = """
int nvmlInit_v2(void) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned* count) { *count = 1; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void** device) { return 0; }
int nvmlDeviceGetMinorNumber(void* device, unsigned* minor) { return 3; }
int nvmlDeviceGetCudaComputeCapability(void* d, int* x, int* y) { *x = 8; *y = 9; return 0; }
int nvmlDeviceGetUUID(void* device, char* text, unsigned size) { *text = 'U'; return 0; }
int nvmlDeviceGetName(void* device, char* text, unsigned size) { *text = 'N'; return 0; }
int nvmlSystemGetDriverVersion(char* text, unsigned size) { *text = '1'; return 0; }
"""


@pytest.mark.gpu
def test_a_session_sees_only_the_gpu_that_it_was_given(bench: Bench) -> None:
    if not (gpus := list_gpus()):
        pytest.skip("no GPU")
    with bench.executor.session(
        bench.toolchain, bench.workspace, SandboxLimits(), bench.cancelled, gpus[-1]
    ) as session:
        assert run(session, Command(["python3", "-c", COUNT])) == (Exit(0), "0 0 1\n")
    assert "nvidia" not in bench.output("ls /dev")


def test_on_wsl2_a_gpu_is_offered_with_windows_drivers(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    executor = choose_executor(Settings(executor="bubblewrap"))
    bench, wsl = Bench(executor, installed("cuda-13.0"), tmp_path), tmp_path / "wsl"
    bench.add("nvml.c", WSL_NVML)
    bench.output("gcc -shared -fPIC -nostdlib nvml.c -o /out/libnvidia-ml.so.1")
    shutil.copytree(tmp_path / "out", wsl / "lib")
    for name in ("lib/libdxcore.so", "drivers/nv/libcuda.so.1.1"):
        (wsl / name).parent.mkdir(parents=True, exist_ok=True)
        (wsl / name).touch()
    monkeypatch.setattr("cukiln_worker.roots.gpus.NVML", str(wsl / "lib/libnvidia-ml.so.1"))
    monkeypatch.setattr("cukiln_worker.roots.gpus.WSL", wsl)
    (gpu,) = list_gpus()
    assert (gpu.capability, gpu.minor) == ("8.9", None)
    script = f"ls {DRIVER}/libdxcore.so /usr/lib/wsl/drivers/nv/libcuda.so.1.1 && gcc -E nvml.c"
    with executor.session(
        bench.toolchain, tmp_path, SandboxLimits(), bench.cancelled, gpu
    ) as session:
        ended, said = run(session, Command(["bash", "-c", f"{script} && ! touch /usr/new"]))
    assert ended == Exit(0), said
