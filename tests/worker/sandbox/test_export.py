"""A sceptic gets a build's bytes from `docker run` and plain nvcc, by the manual's own words."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.service import RunningService

MANUAL = Path(__file__).parents[3] / "docs/reproducibility.md"
# All that plain nvcc would stamp with its pid, folder and mtimes.
SOURCE = "#include <cassert>\nnamespace { __global__ void k(int* p) { assert(p); } }\nauto f = k;\n"
RECIPE = '[kernels.k]\nsources = ["k.cu"]\nnvcc = ["-lineinfo"]\noutputs = ["object"]\n'


@pytest.mark.system
def test_the_manuals_docker_run_gives_the_builds_bytes(
    service: RunningService, docker_host: str, tmp_path: Path
) -> None:
    (script,) = re.findall(r"```sh\n(cukiln toolchain export .*?)```", MANUAL.read_text(), re.S)
    build = service.build({"k.cu": SOURCE, "cukiln.toml": RECIPE})
    ((path, step),) = service.steps(build).items()
    assert " ".join(step["command"]) in script

    (tmp_path / "sources").mkdir()
    (tmp_path / "sources/k.cu").write_text(SOURCE)
    search = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = service.env | {"DOCKER_HOST": docker_host, "PATH": search}
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "k.o").read_bytes() == service.read(build, path)
