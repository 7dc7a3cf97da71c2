"""Version 1 of the sandbox must give the bytes of release 0.1.0 for good."""

import pytest
from support.forge import running_forge
from support.service import TOOLCHAIN, running_service

from cukiln.app.intake.resolve import resolve
from cukiln.app.service import Service
from cukiln.app.submission import submit
from cukiln.core.request import BuildRequest, Request
from cukiln.settings import Settings

FILES = {
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.24)
project(first CXX CUDA)
add_library(core SHARED core.cc)
add_executable(app main.cc tile.cu)
set_target_properties(app PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
target_link_libraries(app core)
install(TARGETS app core)
""",
    "core.cc": '#include <iostream>\nvoid greet() { std::cout << "hello"; }\n',
    "main.cc": "void greet();\nint main() { greet(); }\n",
    "tile.cu": "namespace { __global__ void k() {}\nstruct S { S() { k<<<1, 1>>>(); } } s; }\n",
}
RECIPE = {
    "cmake": {
        "targets": ["install"],
        "variables": {"CMAKE_INSTALL_PREFIX": "/src/stage"},
        "artifacts": ["stage/**"],
    }
}
# As release 0.1.0 built them, with cuda-13.0 for sm_80.
RELEASED = {
    "default/stage/bin/app": ("3dc0dd1831207b92aa0b5c4d8f5e7c4744d69fb7caa10c84feb256079fee6309"),
    "default/stage/lib/libcore.so": (
        "19b3de1d27878810e3b131a546e22af0b6047246f0ad34f58a925dd14d6069f4"
    ),
}


@pytest.mark.system
def test_a_cmake_program_has_its_released_bytes(service):
    assert service.hashes(service.build(FILES, recipe=RECIPE | {"sandbox": 1})) == RELEASED
    assert service.hashes(service.build(FILES, recipe=RECIPE)).items().isdisjoint(RELEASED.items())


def test_a_build_that_was_queued_before_its_fetch_keeps_the_first_sandbox(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with (
        running_forge(tmp_path_factory.mktemp("git")) as git_host,
        running_service(home, git_allow="http://127.0.0.1", keep_packages=False) as service,
    ):
        repository = git_host.repository({"k.cu": "__global__ void k() {}\n"})
        source = {"git": {"url": repository.url}}
        inside = Service.open(Settings(home=home))
        asked = BuildRequest(source=source, archs=["80"], toolchain=TOOLCHAIN)
        # Release 0.1.0 stored no version.
        stored = resolve(inside.blobs, asked).model_dump_json(exclude={"sandbox"})
        queued = submit.submit_resolved(inside, Request.model_validate_json(stored), None)
        build = service.finish({"id": queued})
        assert (build["status"], build["sandbox"]) == ("succeeded", 1)
        assert service.build(source=source)["sandbox"] == 2
