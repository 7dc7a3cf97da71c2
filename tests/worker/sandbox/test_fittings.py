"""An nvcc shim and mapped paths change what they name, and nothing else."""

from dataclasses import replace
from pathlib import Path

import pytest
from worker.sandbox.bench import Bench

from cukiln.core.problems import RefusedError
from cukiln.core.recipe.paths import links_of
from cukiln.settings import Settings
from cukiln_worker.roots.provide import provide
from cukiln_worker.roots.root import LOCAL_NVCC

SHIM = '#include <stdio.h>\nint main(void) { return puts("shim for " LOCAL_NVCC) < 0; }\n'
PATHS = {
    "/usr/local/cuda-11.4": "/usr/local/cuda",
    "gcc-11": "gcc",
    "/opt/conda310/bin/python": "python3",
}
NAMES = ("nvcc", "/usr/bin/nvcc", "/usr/local/cuda-11.4/bin/nvcc", "/opt/toolchain/bin/nvcc")


def test_a_shim_takes_every_name_and_the_local_nvcc_gives_the_same_bytes(
    bench: Bench, tmp_path: Path
) -> None:
    (tmp_path / "shim.c").write_text(SHIM)
    toolchain = provide(
        bench.toolchain.lock, Settings(), print, shim=tmp_path / "shim.c", paths=PATHS
    )
    fitted = replace(bench, toolchain=toolchain)
    assert fitted.output(";".join(NAMES)) == f"shim for {LOCAL_NVCC}\n" * len(NAMES)
    programs = "gcc-11 -dumpversion; /opt/conda310/bin/python -c 'print(6 * 7)'"
    assert fitted.output(programs) == bench.output("gcc -dumpversion") + "42\n"

    bench.add("k.cu", "namespace { __global__ void k() {} } void* p = (void*)k;")
    compile_it = " -lineinfo -c k.cu -o /out/k.o && sha256sum /out/k.o"
    assert fitted.output(LOCAL_NVCC + compile_it) == bench.output("nvcc" + compile_it)


@pytest.mark.parametrize(
    "paths",
    [
        {"/src/cuda": "/usr/local/cuda"},
        {"/usr": "/src"},
        {"/etc/ld.so.preload": "/src/list"},
        {"/opt/../tmp/x": "gcc"},
        {"tools/gcc": "gcc"},
        {"gcc-11": "../gcc"},
        {"nvcc": "gcc"},
        {"/opt/a": "/usr/local", "/opt/a/b": "gcc"},
        {"/bin/gcc": "gcc"},
    ],
)
def test_a_map_that_would_break_the_sandbox_is_refused(paths: dict[str, str]) -> None:
    with pytest.raises(ValueError, match=r"mapped|neither"):
        links_of(paths)


def test_a_path_below_one_of_the_toolchains_links_is_refused(bench: Bench) -> None:
    with pytest.raises(RefusedError, match="/usr/bin/gcc is a link"):
        provide(bench.toolchain.lock, Settings(), print, paths={"/usr/bin/gcc/x": "gcc"})
