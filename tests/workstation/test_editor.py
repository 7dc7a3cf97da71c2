import json
import shutil
from pathlib import Path

import pytest
from cli.commandline import BUILD
from support.service import kernel
from workstation.clangd import editing

from cukiln.folders import recipes_folder

pytestmark = pytest.mark.system
CMAKE = {
    "CMakeLists.txt": """
cmake_minimum_required(VERSION 3.24)
project(p C CXX CUDA)
set(TILE 32)
configure_file(config.h.in made/config.h)
add_custom_command(OUTPUT table.lut COMMAND echo "1,2,3" > table.lut)
file(WRITE ${CMAKE_BINARY_DIR}/made.cpp
  "#include \\"../include/api.h\\"\\nint made() { return api(); }")
add_library(p src/k.cu src/host.cpp src/plain.c table.lut ${CMAKE_BINARY_DIR}/made.cpp)
target_include_directories(p PRIVATE include ${CMAKE_BINARY_DIR}/made ${CMAKE_BINARY_DIR})
target_compile_definitions(p PRIVATE NAME="a b")
target_compile_options(p PRIVATE $<IF:$<COMPILE_LANGUAGE:CUDA>,--extended-lambda,-fopenmp>)
""",
    "config.h.in": "constexpr int tile_size = @TILE@;\n",
    "include/api.h": "inline int api() { return 1; }\n",
    "src/k.cu": """#include <cuda_fp16.h>
#include <cuda/std/array>
#include <cub/block/block_reduce.cuh>
#include <complex>
#include "config.h"
static_assert(tile_size == 32 && sizeof(NAME) == 4);
template <class F> __global__ void each(F f) { f(); }
__global__ void sum(float* out) {
  __shared__ cub::BlockReduce<float, 32>::TempStorage room;
  *out = cub::BlockReduce<float, 32>(room).Sum(__half2float(__float2half(out[threadIdx.x])));
#if __CUDA_ARCH__ >= 800
  *out += __reduce_add_sync(~0u, 1);
#endif
}
using namespace std;
float on_host(size_t n, int i) { return max(n, n) + min(i, 2u) + max(i, i) + rsqrtf(2); }
void launch(float* out) { each<<<1, 32>>>([=] __device__() { *out = 1; }); sum<<<1, 32>>>(out); }
""",
    "src/host.cpp": """#include <omp.h>
#include <vector>
#include "api.h"
#include "../build/made/config.h"
std::vector<int> table = {
#include "table.lut"
};
int host() { return api() + tile_size + omp_get_max_threads(); }
""",
    "src/plain.c": "#include <stdatomic.h>\n"
    "atomic_int n;\nint new(void) { return atomic_load(&n); }\n",
}


def write_commands(user, build, *options):
    text = user.run("compile-commands", build["id"], *options).stdout
    (user.folder / "compile_commands.json").write_text(text)
    return {Path(each["file"]): each["arguments"] for each in json.loads(text)}


@pytest.mark.parametrize("toolchain", ["cuda-12.9", "cuda-13.0"])
def test_clangd_reads_the_attention_sample(user, toolchain):
    shutil.copytree(recipes_folder() / "attention", user.folder, dirs_exist_ok=True)
    build = user.json("build", "--arch", "80", "--toolchain", toolchain)
    source = user.folder / "src/attention_h64.cu"
    for options in ((), ("--arch", "80")):
        files = write_commands(user, build, *options)
        assert {source, user.folder / "tests/host.cu"} <= files.keys()
        with editing(user.folder) as editor:
            for file in (*files, *user.folder.glob("src/*.cuh")):
                assert editor.errors(file) == [], file
            found, line = editor.definition(source, "Forward<")
    assert found == user.folder / "src/forward.cuh"
    assert "Forward" in line


def test_clangd_reads_a_cmake_project_with_its_generated_files(user):
    user.write(CMAKE)
    user.json(*BUILD)
    user.write({"src/k.cu": CMAKE["src/k.cu"] + kernel()})
    build = user.json(*BUILD)
    assert build["host_compiles"] == {"total": 3, "done": 3, "reused": 3}

    files = write_commands(user, build)
    assert sorted(file.name for file in files) == ["host.cpp", "k.cu", "made.cpp", "plain.c"]
    assert not (user.folder / "build").exists()
    with editing(user.folder) as editor:
        for file in files:
            assert editor.errors(file) == [], file
        assert (
            editor.definition(user.folder / "src/host.cpp", "api()")[0]
            == user.folder / "include/api.h"
        )
        header, line = editor.definition(user.folder / "src/k.cu", "tile_size")
        assert (header.name, line) == ("config.h", "constexpr int tile_size = 32;")

    user.write({"src/k.cu": CMAKE["src/k.cu"].replace("__reduce_add_sync", "__no_such")})
    for options, count in (((), 0), (("--arch", "80"), 1)):
        write_commands(user, build, *options)
        with editing(user.folder) as editor:
            assert len(editor.errors(user.folder / "src/k.cu")) == count


def test_a_failed_make_has_its_commands_and_the_header_that_it_wrote_beside_the_sources(user):
    rules = (
        "all:\n\techo 'int made;' > lib/made.h\n"
        "\tnvcc -arch=sm_80 -c k.cu -DA=1,B=2 -Xcompiler -Wall,-DC=3\n"
    )
    source = '#include "lib/a.h"\nstatic_assert(A + B == C);\nint f() { return made + typo; }\n'
    user.write({"Makefile": rules, "k.cu": source, "lib/a.h": '#include "made.h"\n'})
    write_commands(user, user.json(*BUILD, status=1))
    with editing(user.folder) as editor:
        assert editor.errors(user.folder / "k.cu") == ["Use of undeclared identifier 'typo'"]


def test_two_projects_of_one_repository_keep_their_own_generated_files(user):
    headers = []
    for name in ("one", "two"):
        rules = f"all:\n\ttouch {name}.h; nvcc -arch=sm_80 -include {name}.h -c k.cu\n"
        user.write({f"{name}/Makefile": rules, f"{name}/k.cu": kernel()})
        build = user.json(*BUILD, "--folder", name)
        (entry,) = json.loads(user.run("compile-commands", build["id"], cwd=name).stdout)
        assert entry["file"] == str(user.folder / name / "k.cu")
        headers += [Path(word) for word in entry["arguments"] if word.endswith(f"/{name}.h")]
    assert [header.exists() for header in headers] == [True, True]


def test_a_variant_is_chosen_and_the_sources_are_found_or_copied(service, user, tmp_path):
    build = service.build({"k.cu": kernel()}, flags={"WIDE": [True, False]})
    arguments = ("compile-commands", build["id"])
    assert (
        "has none of the build's sources" in user.run(*arguments, "--source", ".", status=2).stderr
    )
    assert "Did you mean wide?" in user.run(*arguments, "--variant", "wid", status=2).stderr
    ((copy, wide),) = write_commands(user, build, "--variant", "wide").items()
    assert "__global__" in copy.read_text()

    (own := tmp_path / "my sources").mkdir()
    (own / "k.cu").write_text("edited")
    plain = write_commands(user, build, "--variant", "default", "--source", own)[own / "k.cu"]
    assert [any(w.startswith("-DWIDE") for w in each) for each in (wide, plain)] == [True, False]
