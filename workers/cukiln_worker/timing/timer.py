"""The `timer` step: compiles timer.c, and puts CUPTI beside it.

Both then reach a GPU worker through the blob store, so that it needs no toolchain of its own.
"""

import shlex
import shutil
from pathlib import Path

from cukiln.conda.install import install_lock
from cukiln.conda.tools import cupti_lock
from cukiln.core.actions.action import Result
from cukiln.core.problems import RefusedError
from cukiln.core.sandbox import CUDA, OUTPUTS, SOURCES, TOOLCHAIN
from cukiln.core.timing.results import TIMER
from cukiln.core.timing.samples import MOST_LAUNCHES
from cukiln_worker.executors.base import Command
from cukiln_worker.jobs.job import Job
from cukiln_worker.jobs.results import result_with_outputs
from cukiln_worker.jobs.sandbox import open_sandbox

INJECTED = {"CUDA_INJECTION64_PATH": f"{SOURCES}/{TIMER}/timer.so"}
_MADE = f"{OUTPUTS}/{TIMER}"
_FOLDERS = (f"{CUDA}/lib64", f"{CUDA}/extras/CUPTI/lib64", f"{TOOLCHAIN}/lib", "/usr/lib/*-gnu")
_COPY_CUPTI = f"""mkdir {_MADE}; for folder in {" ".join(_FOLDERS)}; do
  for file in $folder/libcupti.so*; do test -f $file && exec cp -L $file {_MADE}/libcupti.so; done
done; false"""
_DEFINES = {
    "TIMES": f'"{OUTPUTS}"',
    "LIBRARIES": f'"{SOURCES}/{TIMER}"',
    "MOST_LAUNCHES": MOST_LAUNCHES,
}
_GCC = (
    *("gcc", "-O2", "-s", "-Wall", "-Wextra", "-D_GNU_SOURCE", "-shared", "-fPIC"),
    *(f"-D{name}={value}" for name, value in _DEFINES.items()),
    *("/tmp/timer.c", "-o", f"{_MADE}/timer.so", "-ldl", "-lpthread"),
)
_COMPILE = f"""set -e; {shlex.join(_GCC)}
test -f {_MADE}/libcupti.so || cp /tmp/libcupti.so {_MADE}
for file in {TOOLCHAIN}/lib/libgcc_s.so.1 $(gcc -print-file-name=libgcc_s.so.1); do
  if test -f $file; then exec cp -L $file {_MADE}; fi
done"""


def build_timer(job: Job) -> Result:
    with open_sandbox(job) as session:
        scratch = job.workspace.root / "tmp"
        for name in ("timer.c", "cupti_records.h"):
            shutil.copyfile(Path(__file__).with_name(name), scratch / name)
        if session.run(Command(["sh", "-c", _COPY_CUPTI]), job.log.write).status:
            shutil.copyfile(_pinned_cupti(job), scratch / "libcupti.so")
        ended = session.run(Command(["sh", "-c", _COMPILE]), job.log.write)
    return result_with_outputs(job, ended)


def _pinned_cupti(job: Job) -> Path:
    """It is no part of the toolchain's lock, or adding a benchmark would recompile everything."""
    if (lock := cupti_lock(job.lock.nvcc)) is None:
        raise RefusedError(
            "no-cupti",
            f"{job.lock.name} has no CUPTI, which times kernels, and none is pinned for its CUDA.",
            "Install the toolkit's CUPTI there, or name the benchmark's own JSON in `report`.",
        )
    job.meter.show("Installing CUPTI")
    prefix = install_lock(
        lock,
        job.settings.cache,
        mirror=job.settings.conda_mirror,
        target_prefix=None,
        progress=lambda done, total: None,
    )
    return min(prefix.glob("targets/*/lib/libcupti.so.*"))
