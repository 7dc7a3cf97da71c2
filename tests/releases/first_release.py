"""Release 0.1.0's own code, taken from git's history, and small sources that it can build."""

import os
import subprocess
from pathlib import Path

from releases.interface import ROOT

COMMIT = "8779859"
KERNEL = """\
template <int N> __global__ void scale(float* out) {
#ifdef STORE_P
  out[N] = *out;
#endif
  *out *= N;
}
template __global__ void scale<2>(float*);
"""
RECIPE = """\
archs = ["80"]
toolchain = "cuda-13.0"
[flags.STORE_P]
[kernels.scale]
sources = ["*.cu"]
nvcc = ["-Xptxas=-v"]
outputs = ["cubin", "archive"]
[tests.has_cubin]
run = ["sh", "-c", "test -s cukiln-out/scale/sm_80/scale.cubin"]
[gates]
new_spills = "fail"
max_registers = { action = "warn", limit = 1 }
"""
KERNELS = {"scale.cu": KERNEL, "cukiln.toml": RECIPE}
MAKE = {"scale.cu": KERNEL, "Makefile": "scale.o: scale.cu\n\tnvcc -arch=sm_80 -c -o $@ $<\n"}
BROKEN = {"broken.cu": "int x = missing;\n"}


def unpack(folder: Path) -> dict[str, str]:
    """Returns the variables with which this Python runs that release in place of the checkout."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", COMMIT], capture_output=True)
    assert archive.returncode == 0, "This needs git's history: run `git fetch --unshallow`."
    subprocess.run(["tar", "-xC", folder], input=archive.stdout, check=True)
    return {"PYTHONPATH": os.pathsep.join(str(folder / part) for part in ("service", "workers"))}
