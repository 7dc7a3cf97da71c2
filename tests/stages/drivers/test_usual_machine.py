"""What projects take for granted on a developer's machine is there, or named when it is not."""

import pytest
from support.service import kernel


def test_a_host_program_finds_cuda_under_usr_and_links_to_the_driver(service):
    files = {
        "Makefile": "app: app.c k.cubin\n\tgcc -I/usr/include $< -o $@ -lcuda\n"
        "k.cubin: k.cu\n\tnvcc -arch=sm_80 -cubin $<\n",
        "app.c": "#include <cuda.h>\nint main(void) { return cuInit(0); }\n",
        "k.cu": kernel(),
    }
    assert b"libcuda.so.1" in service.read(service.build(files), "default/app")


@pytest.mark.parametrize("linker", ["g++", "nvcc -arch=sm_80"])
def test_a_link_finds_what_a_shared_library_of_the_project_needs(service, linker):
    files = {
        "Makefile": "app:\n\tgcc -fopenmp -shared -fPIC own.c -lcudart -o libown.so\n"
        f"\t{linker} app.cc -L. -lown -o app\n",
        "own.c": "int omp_get_num_procs(), cudaFree();\n"
        "int own() { return omp_get_num_procs() + cudaFree(0); }\n",
        "app.cc": 'extern "C" int own();\nint main() { return own(); }\n',
    }
    build = service.build(files, archs=[])
    assert "default/app" in service.hashes(build)
    assert build["plain_steps"] == 0


def test_an_old_cmake_project_configures_and_may_ask_for_the_distribution(service):
    lists = (
        "cmake_minimum_required(VERSION 2.8)\nproject(old NONE)\n"
        'file(READ /etc/os-release release)\nfile(WRITE "${CMAKE_BINARY_DIR}/os" "${release}")\n'
    )
    recipe = {"cmake": {"artifacts": ["os"]}}
    build = service.build({"CMakeLists.txt": lists}, recipe=recipe, archs=[])
    assert b"ID=" in service.read(build, "default/build/os")


@pytest.mark.parametrize(
    ("wanted", "named"), [("pybind11", '"pybind11"'), ("ZLIB", '"zlib"'), ("Own", "provides Own")]
)
def test_a_package_that_cmake_lacks_is_named(service, wanted, named):
    lists = (
        "cmake_minimum_required(VERSION 3.24)\nproject(p NONE)\n"
        f"find_package(Optional)\nfind_package({wanted} REQUIRED)\n"
    )
    (problem,) = service.submit({"CMakeLists.txt": lists}, wait=800, recipe={"packages": []})[
        "problems"
    ]
    assert problem["code"] == "missing-package"
    assert named in problem["remedy"]


@pytest.mark.parametrize(
    ("run", "named"),
    [
        (["python3", "-m", "pip", "wheel", "."], '"pip"'),
        (["python3", "-c", "import torch"], '"pytorch=*=cuda*"'),
        (["gcc", "-shared", "-lnvidia-ml"], '"cuda-nvml-dev"'),
    ],
)
def test_a_module_or_library_that_a_command_lacks_is_named(service, run, named):
    recipe = {"command": {"run": run}, "packages": []}
    (problem,) = service.submit({"k.cu": kernel()}, wait=800, recipe=recipe)["problems"]
    assert problem["code"] == "missing-package"
    assert named in problem["remedy"]


def test_a_pytorch_extension_with_no_recipe_is_shown_the_command(service):
    files = {"k.cu": "#include <torch/extension.h>\n" + kernel()}
    (problem,) = service.submit(files, wait=800)["problems"]
    assert "`cukiln wheel`" in problem["remedy"]


def test_a_commands_host_compiler_finds_the_cuda_headers(service):
    recipe = {"command": {"run": ["gcc", "-c", "host.c"]}}
    build = service.build({"host.c": "#include <cuda_runtime.h>\n"}, recipe=recipe, archs=[])
    assert list(service.hashes(build)) == ["default/host.o"]


def test_a_version_that_git_could_not_give_is_warned_of(service):
    makefile = "version:\n\techo v$(shell git describe) > $@\n"
    recipe = {"make": {"artifacts": ["version"]}}
    build = service.build({"Makefile": makefile}, recipe=recipe, archs=[])
    assert service.read(build, "default/version") == b"v\n"
    assert [problem["code"] for problem in build["problems"]] == ["no-history"]


def test_a_header_outside_the_include_folders_is_found(service):
    files = {"k.cu": "#include <lib/tile.h>\n" + kernel(), "vendor/lib/tile.h": ""}
    (problem,) = service.submit(files, wait=800)["problems"]
    assert 'add "vendor" to `include`' in problem["remedy"]
    service.build(files, recipe={"kernels": {"k": {"sources": ["k.cu"], "include": ["vendor"]}}})


def test_a_variable_that_a_flag_overrides_is_warned_of(service):
    files = {"Makefile": "seen:\n\techo [$(USE_FAST)] > $@\n"}
    recipe = {"make": {"artifacts": ["seen"]}, "flags": {"FAST": {"variable": "USE_FAST"}}}
    build = service.build(files, recipe=recipe, archs=[], variables={"USE_FAST": "1"})
    assert service.read(build, "default/seen") == b"[]\n"
    assert "variable-of-a-flag" in [problem["code"] for problem in build["problems"]]
