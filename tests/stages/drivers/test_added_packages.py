"""A known library that a project lacks is added, unless its recipe has taken charge of packages."""

import uuid

import pytest
from cli.commandline import BUILD
from support.service import kernel

PROFILED = {"a.cu": "#include <cuda_profiler_api.h>\n", "b/b.cu": "#include <nvtx3/nvToolsExt.h>\n"}
BOTH = ["cuda-nvtx-dev", "cuda-profiler-api"]
CMAKE = "cmake_minimum_required(VERSION 3.24)\nproject(p CXX)\n"


def named(files):
    return {"files": files, "name": uuid.uuid4().hex}


@pytest.mark.system
def test_all_that_the_sources_show_is_added_at_once_stored_and_written_down(shell, service):
    shell.write({name: text + kernel() for name, text in PROFILED.items()})
    shell.write({"Makefile": "k.a:\n\tnvcc -arch=sm_80 -c a.cu\n\tnvcc -arch=sm_80 -c b/b.cu\n"})
    build = shell.json(*BUILD)
    (warning,) = build["problems"]
    assert (warning["code"], build["added_packages"]) == ("package-added", BOTH)
    assert "cuda-nvtx-dev (for nvtx3/nvToolsExt.h in b/b.cu)" in warning["message"]
    assert (build["compiles"]["total"], build["compiles"]["done"]) == (2, 2)
    assert shell.json("verify", build["id"])["outcome"] == "reproduced"

    shell.write({"README": "An edit."})
    assert shell.json(*BUILD, "--dry-run")["added_packages"] == BOTH
    assert shell.json(*BUILD)["compiles"]["reused"] == 2

    shell.run("init")
    written = shell.json("build", "--arch", "80")
    assert (written["problems"], written["toolchain"]) == ([], build["toolchain"])


@pytest.mark.system
def test_a_package_that_the_sources_no_longer_name_is_not_kept(service):
    source = named({"k.cu": PROFILED["a.cu"] + kernel()})
    assert service.build(source=source)["added_packages"] == ["cuda-profiler-api"]
    build = service.build(source=source | {"files": {"k.cu": kernel()}})
    assert (build["added_packages"], build["problems"]) == ([], [])


def test_nothing_is_added_to_a_project_that_builds_without(service):
    files = {"Makefile": "k.o:\n\tnvcc -arch=sm_80 -c k.cu\n", "k.cu": kernel()} | PROFILED
    assert service.build(source=named(files))["added_packages"] == []


@pytest.mark.parametrize(
    "recipe", [{"recipe": {"packages": []}}, {"recipe": {}, "lock_text": '{"toolchains": []}'}]
)
def test_a_recipe_with_packages_or_a_lock_gets_advice_only(service, recipe):
    build = service.submit({"k.cu": PROFILED["a.cu"]}, wait=800, **recipe)
    (problem,) = build["problems"]
    assert (build["status"], build["added_packages"]) == ("failed", [])
    assert 'add "cuda-profiler-api" to `packages`' in problem["remedy"]
    service.build({"k.cu": PROFILED["a.cu"]}, recipe={"packages": ["cuda-profiler-api"]})


def test_the_content_of_an_empty_submodule_is_not_replaced_by_a_package(service):
    files = {"k.cu": "#include <cutlass/cutlass.h>\n", ".gitmodules": "path = third/cutlass\n"}
    build = service.submit(files, wait=800)
    assert build["added_packages"] == []
    assert "empty-submodule" in [p["code"] for p in build["problems"] if p["severity"] == "error"]


@pytest.mark.system
def test_a_library_of_a_newer_gcc_links_and_mpi_brings_its_compiler(service):
    files = {
        "Makefile": "app: m.o\n\tnvcc app.cc -lnccl -o app\nm.o:\n\tmpicxx -c m.cc\n",
        "app.cc": "#include <nccl.h>\n#include <iostream>\n"
        "int main() { int v; ncclGetVersion(&v); std::cout << v; }\n",
        "m.cc": "#include <mpi.h>\n",
    }
    build = service.build(source=named(files), archs=[], toolchain="cuda-12.9")
    assert build["added_packages"] == ["nccl", "openmpi"]


@pytest.mark.system
def test_a_project_that_can_link_either_kind_gets_the_one_that_there_is(service):
    lists = (
        "set(name z_static)\nif(WITH_SHARED_ZLIB)\nset(name z)\nendif()\n"
        "find_library(found ${name})\ninclude(FindPackageHandleStandardArgs)\n"
        "find_package_handle_standard_args(ZLIB DEFAULT_MSG found)\n"
    )
    files = {
        "FindZLIB.cmake": lists,
        "CMakeLists.txt": CMAKE + "set(CMAKE_MODULE_PATH /src)\nfind_package(ZLIB REQUIRED)\n"
        "add_library(h h.cc)\n",
        "h.cc": "int h;\n",
    }
    build = service.build(source=named(files), archs=[], packages=["zlib"])
    (warning,) = build["problems"]
    assert warning["code"] == "linkage-changed"
    assert "--set WITH_SHARED_ZLIB=ON" in warning["message"]


@pytest.mark.system
def test_static_boost_has_a_remedy_that_works(service):
    files = {
        "CMakeLists.txt": CMAKE + "set(Boost_USE_STATIC_LIBS ON)\n"
        "find_package(Boost REQUIRED COMPONENTS program_options)\n"
        "add_executable(app app.cc)\ntarget_link_libraries(app Boost::program_options)\n",
        "app.cc": "#include <boost/program_options.hpp>\n"
        'int main() { boost::program_options::options_description("x"); }\n',
    }
    error = service.submit(files, wait=800, archs=[])["problems"][0]
    assert "--set Boost_USE_STATIC_LIBS:FORCE=OFF" in error["remedy"]
    service.build(files, archs=[], variables={"Boost_USE_STATIC_LIBS:FORCE": "OFF"})


@pytest.mark.system
def test_the_nvtx_library_that_cuda_dropped_comes_with_an_older_toolchain(service):
    lists = "find_package(CUDAToolkit)\nadd_executable(app app.cc)\n"
    lists += "target_link_libraries(app CUDA::nvToolsExt)\n"
    files = {"CMakeLists.txt": CMAKE + lists, "app.cc": "int main() {}\n"}
    (error,) = service.submit(files, wait=800)["problems"]
    assert "--toolchain cuda-12.8 --package cuda-nvtx-dev" in error["remedy"]
    followed = service.build(files, toolchain="cuda-12.8", packages=["cuda-nvtx-dev"])
    assert service.build(files, toolchain=None)["toolchain"] == followed["toolchain"]
