import json
import os
import subprocess
import sys

import pytest
from support.service import kernel, running_service

SOURCE = """
#include <cassert>
namespace {{
__device__ int hidden{n};
__global__ void inner(int* out) {{ assert(out); *out = hidden{n} + {n}; }}
}}
// No external definition, so that nvcc takes the module's id from the pid and the mtime.
template <int N> const char* launch(int* out) {{
  inner<<<1, 1>>>(out);
  return __DATE__ __TIME__ __TIMESTAMP__;
}}
template const char* launch<{n}>(int*);
"""
RECIPE = """
archs = ["80"]
[kernels.k]
sources = ["*.cu"]
nvcc = ["-g", "-lineinfo"]
outputs = ["object", "archive"]
"""


def built_hashes(root, name, toolchain, *, files, mtime, env=None, **settings):
    """Builds with the CLI, in a new home and from a new folder."""
    folder, home = root / name / "sources", root / name / "home"
    folder.mkdir(parents=True)
    (folder / "cukiln.toml").write_text(RECIPE)
    for n in range(files):
        (folder / f"k{n}.cu").write_text(SOURCE.format(n=n))
        os.utime(folder / f"k{n}.cu", (mtime, mtime))
    with running_service(home, env=env, **settings) as service:
        command = [sys.executable, "-m", "cukiln", "build", "--toolchain", toolchain, "--json"]
        done = subprocess.run(command, cwd=folder, env=service.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        build = json.loads(done.stdout)
        assert build["compiles"]["reused"] == 0
        executors = {step["executor"] for step in service.steps(build).values()}
        assert executors == {settings.get("executor", next(iter(executors)))}
        assert b"Jan  1 2024" in service.read(build, "default/k/libk.a")
        return service.hashes(build)


@pytest.mark.system
def test_home_folder_mtime_time_zone_and_job_count_change_no_byte(tmp_path):
    one = built_hashes(tmp_path, "a", "cuda-13.0", files=2, mtime=1e9, jobs=1)
    two = built_hashes(
        tmp_path, "b é", "cuda-13.0", files=2, mtime=1.5e9, jobs=2, env={"TZ": "JST-9"}
    )
    assert len(one) == 3
    assert one == two


@pytest.mark.system
@pytest.mark.parametrize(("toolchain", "files"), [("cuda-12.8", 2), ("cuda-13.0", 8)])
def test_both_executors_give_the_same_bytes(tmp_path, docker_host, toolchain, files):
    common = {"toolchain": toolchain, "files": files}
    one = built_hashes(tmp_path, "a", **common, mtime=1e9, jobs=1, executor="bubblewrap")
    docker = {"DOCKER_HOST": docker_host}
    two = built_hashes(tmp_path, "b", **common, mtime=1.5e9, jobs=8, executor="docker", env=docker)
    assert len(one) == files + 1
    assert one == two


@pytest.mark.parametrize(
    "toolchain", ["cuda-13.0", pytest.param("cuda-12.8", marks=pytest.mark.system)]
)
def test_the_pid_changes_no_byte(service, toolchain):
    # A pid namespace would repeat the same pid, so the second compile is given another.
    compile_as = "nvcc -g -lineinfo -c k.cu -o k.o; mv k.o made/{}.o"
    use_pids = "for n in $(seq 40); do env true; done"
    script = f"mkdir made; {compile_as.format('a')}; {use_pids}; {compile_as.format('b')}"
    generator = {
        "run": ["sh", "-ec", script],
        "inputs": ["k.cu"],
        "outputs": ["made"],
        "artifacts": ["made"],
    }
    recipe = {"generate": {"twice": generator}}
    hashes = service.hashes(
        service.build({"k.cu": SOURCE.format(n=0)}, recipe=recipe, toolchain=toolchain)
    )
    assert hashes["default/made/a.o"] == hashes["default/made/b.o"]


@pytest.mark.parametrize("no_cache", [False, True])
def test_ciccs_allocator_has_no_timer(service, no_cache):
    """With one, some kernels' code depends on the machine's load. jemalloc prints its settings."""
    printing = {"env": "MALLOC_CONF", "default": "stats_print:true"}
    recipe = {"kernels": {"k": {"sources": ["k.cu"]}}, "flags": {"PRINTING": printing}}
    build = service.build({"k.cu": kernel()}, recipe=recipe, no_cache=no_cache)
    log = service.http.get(f"/builds/{build['id']}/log").text
    assert "opt.dirty_decay_ms: -1" in log
    assert "opt.muzzy_decay_ms: -1" in log
