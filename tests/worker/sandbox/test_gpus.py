"""A sandbox sees the one GPU that it was given, and otherwise none."""

import pytest
from worker.sandbox.bench import Bench, run

from cukiln.core.limits import SandboxLimits
from cukiln_worker.executors.base import Command, Exit
from cukiln_worker.roots.gpus import list_gpus

COUNT = """
import ctypes
cuda, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
print(cuda.cuInit(0), cuda.cuDeviceGetCount(ctypes.byref(count)), count.value)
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
