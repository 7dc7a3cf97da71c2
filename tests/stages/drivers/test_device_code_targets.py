"""CMake's OptiX IR and PTX targets are published, and count for the archs that were asked for."""

import json

import pytest
from cli.commandline import Shell
from sqlalchemy import delete, select, update
from support.service import RunningService, kernel

from cukiln.core.drivers.cmake_targets import is_target_code, newly_published
from cukiln.settings import Settings
from cukiln.store.database import Database
from cukiln.store.tables.builds import artifacts, builds, steps

PROJECT = "cmake_minimum_required(VERSION 3.27)\nproject(rays CUDA)\n"
LIBRARY = "add_library(host STATIC trace.cu)\n"
FOLDER = "default/build/CMakeFiles"


def target(name: str, kind: str) -> str:
    return (
        f"add_library({name} OBJECT trace.cu)\n"
        f"set_target_properties({name} PROPERTIES CUDA_{kind}_COMPILATION ON)\n"
    )


def project(*parts: str) -> dict[str, str]:
    return {"CMakeLists.txt": PROJECT + "".join(parts), "trace.cu": kernel(name="__raygen__")}


@pytest.mark.system
def test_optix_and_ptx_targets_are_published_but_no_probe_or_object(
    service: RunningService,
) -> None:
    files = project(target("hits", "OPTIX"), target("text", "PTX"), LIBRARY)
    assert set(service.hashes(service.build(files, archs=["80-virtual"]))) == {
        f"{FOLDER}/hits.dir/trace.optixir",
        f"{FOLDER}/text.dir/trace.ptx",
        "default/build/libhost.a",
    }


@pytest.mark.system
def test_a_project_of_optix_ir_alone_has_its_arch(service: RunningService) -> None:
    recipe = {"cmake": {"artifacts": ["**/*.optixir"]}}
    build = service.build(project(target("hits", "OPTIX")), archs=["80-virtual"], recipe=recipe)
    assert list(service.hashes(build)) == [f"{FOLDER}/hits.dir/trace.optixir"]


@pytest.mark.parametrize(("asked", "codes"), [("80", []), ("86", ["arch-not-built"])])
def test_optix_ir_counts_only_for_its_own_arch(
    service: RunningService, asked: str, codes: list[str]
) -> None:
    # nvcc links an empty unit for its default arch into the program.
    makefile = (
        "all: trace.optixir viewer\n"
        "trace.optixir: trace.cu\n\tnvcc -arch=sm_80 --optix-ir $< -o $@\n"
        "viewer: viewer.cpp\n\tg++ -c $<\n\tnvcc viewer.o -o $@\n"
    )
    files = {"Makefile": makefile, "trace.cu": kernel(), "viewer.cpp": "int main() {}\n"}
    build = service.submit(files, archs=[asked], wait=800)
    assert [problem["code"] for problem in build["problems"]] == codes


@pytest.mark.parametrize(
    "path",
    [
        "build/CMakeFiles/4.1.0/CompilerIdCUDA/tmp/CMakeCUDACompilerId.ptx",
        "build/probe/CMakeFiles/cmTC_0a1b2.dir/probe.ptx",
        "build/CMakeFiles/hits.dir/trace.cu.o",
        "build/CMakeFiles/hits.dir/trace.optixir.d",
    ],
)
def test_cmakes_other_files_are_no_targets_code(path: str) -> None:
    assert not is_target_code(path)


@pytest.mark.system
def test_a_build_that_published_no_such_target_still_reproduces(
    service: RunningService, shell: Shell
) -> None:
    build = service.build(project(target("text", "PTX"), LIBRARY), archs=["80-virtual"])
    # The build becomes what release 0.1.0 would have stored.
    location = service.settings.get("CUKILN_DATABASE_URL") or Settings(home=service.home).database
    with Database(location).write() as connection:
        seq = connection.scalar(select(builds.c.seq).filter_by(id=build["id"]))
        ptx = artifacts.c.path.endswith(".ptx")
        connection.execute(delete(artifacts).where(artifacts.c.build == seq, ptx))
        driver = (steps.c.build == seq) & (steps.c.name == "default/cmake")
        result = json.loads(connection.scalar(select(steps.c.result).where(driver)))
        del result["outputs"]["/src/build/CMakeFiles/text.dir/trace.ptx"]
        connection.execute(update(steps).where(driver), {"result": json.dumps(result)})
    report = shell.json("verify", build["id"])
    assert (report["outcome"], report["evicted"]) == ("reproduced", 0)


def test_a_target_that_only_the_rebuild_adds_to_others_is_a_difference() -> None:
    first, second = (f"{FOLDER}/{name}.dir/trace.ptx" for name in "ab")
    assert newly_published([], [first]) == {first}
    assert newly_published([first], [first, second]) == set()
