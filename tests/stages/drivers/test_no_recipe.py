"""A project builds from the command line alone, and the build says what was chosen for it."""

import pytest
from cli.commandline import BUILD
from support.service import kernel

CMAKE = "cmake_minimum_required(VERSION 3.24)\nproject(p {languages})\n"
WRITES_WORD = (
    CMAKE.format(languages="C") + 'option(SAY_WORD "" OFF)\nset(FIXED theirs)\n'
    'file(WRITE ${CMAKE_BINARY_DIR}/w.c "char w[] = \\"${SAY_WORD}-${FIXED}\\";")\n'
    "add_library(w ${CMAKE_BINARY_DIR}/w.c)\nadd_library(other ${CMAKE_BINARY_DIR}/w.c)\n"
)


def codes(build):
    return [problem["code"] for problem in build["problems"]]


def test_the_options_choose_the_folder_the_system_the_variables_and_the_target(shell):
    shell.write({"p/CMakeLists.txt": WRITES_WORD, "p/Makefile": "all:\n\tfalse\n"})
    guessed = shell.run("build", "--folder", "p", "--dry-run")
    assert "Building with make. The project also has a build for cmake" in guessed.stderr
    failed = shell.run("build", "--folder", "p", "--toolchain", "13.0", status=1)
    assert "--build-system cmake" in failed.stderr

    options = ("--folder", "p", "--build-system", "cmake", "--target", "w", "--toolchain", "13.0")
    build = shell.json("build", *options, "--set", "SAY_WORD=hello", "--set", "FIXED:FORCE=ours")
    assert (build["build_system"], codes(build), shell.files()) == ("cmake", [], ["libw.a"])
    assert b"hello-ours" in (shell.folder / "cukiln-out/default/p/build/libw.a").read_bytes()
    assert "Did you mean SAY_WORD?" in shell.run("build", *options, "--set", "SAY_WORT=x").stderr


def test_init_writes_those_options_down(shell):
    shell.write({"p/CMakeLists.txt": WRITES_WORD})
    word = 'a "quoted" \\ wörd'
    shell.run("init", "--folder", "p", "--target", "w", "--set", f"UNUSED={word}")
    assert shell.json("build", "--toolchain", "13.0")["status"] == "succeeded"
    assert shell.files() == ["libw.a"]
    assert "UNUSED=" + word in shell.run("logs", shell.json("list")["items"][0]["id"]).stdout


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        ({"variables": {"A": "1"}}, "one of the builds in gpu"),
        ({"folder": "gpus"}, "Did you mean gpu?"),
        ({"folder": "../up"}, "inside the sources"),
        ({"build_system": "scons"}, "'meson'"),
        ({"build_system": "cmake", "folder": "gpu"}, "no gpu/CMakeLists.txt"),
        ({"build_system": "cmake", "recipe": {"make": {}}}, "[make]"),
        ({"folder": "gpu", "force_archs": True, "archs": []}, "--arch"),
        ({"folder": "gpu", "packages": ["fmt"], "toolchain": "host"}, "conda"),
    ],
)
def test_options_that_cannot_hold_are_refused(service, asked, said):
    assert said in service.refusal({"gpu/Makefile": "", "k.cu": ""}, **asked)["detail"]


def test_a_folder_with_no_build_system_gives_its_own_kernels_only(service):
    files = {"a/k.cu": '#include "h.h"\n' + kernel(), "a/include/h.h": "", "b/bad.cu": "?"}
    assert list(service.hashes(service.build(files, folder="a"))) == [
        "default/kernels/sm_80/a/k.cubin"
    ]


def test_a_makefile_that_only_points_to_cmake_gives_way(service):
    files = {"CMakeLists.txt": WRITES_WORD, "Makefile": "$(error Use CMake now)\n"}
    build = service.build(files, archs=[], targets=["w"])
    assert (build["build_system"], codes(build)) == ("cmake", ["build-system-changed"])
    assert {name.partition("@")[0] for name in service.steps(build)} == {"default/cmake"}
    assert list(service.hashes(build)) == ["default/build/libw.a"]
    chosen = service.submit(files, wait=800, archs=[], build_system="make")
    assert (chosen["status"], chosen["build_system"]) == ("failed", "make")


def test_init_writes_the_build_system_that_worked(shell):
    shell.write({"CMakeLists.txt": WRITES_WORD, "Makefile": "$(error Use CMake now)\n"})
    shell.run("build", "--toolchain", "13.0")
    assert "own cmake build" in shell.run("init").stdout


def test_init_keeps_loose_kernels_to_their_folder_and_refuses_what_it_cannot_write(shell):
    shell.write({"a/k.cu": kernel(), "b/bad.cu": "?"})
    assert "no folder c" in shell.run("init", "--folder", "c", status=2).stderr
    assert "--set" in shell.run("init", "--folder", "a", "--set", "A=1", status=2).stderr
    shell.run("init", "--folder", "a", "--arch", "80")
    assert shell.json("build", "--dry-run")["compiles"]["total"] == 1


def test_a_product_that_ninja_is_not_told_of_is_made_with_make(service):
    lists = CMAKE.format(languages="C") + (
        "include(ExternalProject)\nExternalProject_Add(inner SOURCE_DIR ${CMAKE_SOURCE_DIR}/inner"
        ' BINARY_DIR inner INSTALL_COMMAND "")\nadd_executable(app app.c)\n'
        "add_dependencies(app inner)\ntarget_link_libraries(app ${CMAKE_BINARY_DIR}/inner/libw.a)\n"
    )
    files = {"CMakeLists.txt": lists, "inner/CMakeLists.txt": WRITES_WORD}
    files["app.c"] = "extern char w[];\nint main(void) { return *w; }\n"
    build = service.build(files, archs=[])
    assert codes(build) == ["generator-changed"]
    assert "default/build/app" in service.hashes(build)
    again = service.http.post(f"/builds/{build['id']}/verifications", params={"wait": 800})
    assert again.json()["outcome"] == "reproduced"


def test_a_setup_py_is_said_not_to_have_run(shell):
    shell.write(
        {"k.cu": kernel(), "setup.py": 'import torch\nenv("MINE_FORCE_BUILD", "FORCE_CUDA")\n'}
    )
    assert "`cukiln wheel`" in shell.run(*BUILD).stderr
    assert shell.files() == ["k.cubin"]
    shell.run("init", "--wheel")
    resolved = shell.json("build", "--dry-run")
    assert (resolved["build_system"], resolved["wheel"]["requires"][-1]) == ("wheel", "torch")


@pytest.mark.system
def test_meson_builds_for_the_archs_and_its_probes_are_no_artifacts(service):
    files = {
        "meson.build": "project('p', 'cpp', 'cuda')\nadd_project_arguments("
        "'-DN=' + get_option('count').to_string(), language: 'cuda')\n"
        "cuda = dependency('cuda', version: '>=12')\n"
        "executable('app', 'k.cu', dependencies: cuda, install: true)\n",
        "meson.options": "option('count', type: 'integer', value: 0)\n",
        "k.cu": kernel("static_assert(N == 3); *out = N;") + "int main() {}\n",
    }
    build = service.build(files, archs=["80", "90"], variables={"count": "3"})
    assert (build["built_archs"], codes(build)) == (["sm_80", "sm_90"], [])
    assert list(service.hashes(build)) == ["default/build/app"]
    assert (build["compiles"]["total"], build["plain_steps"]) == (2, 0)
    variables = {"count": "3", "prefix": "/src/install"}
    installed = service.build(files, variables=variables, targets=["install"])
    assert "default/install/bin/app" in service.hashes(installed)


@pytest.mark.system
def test_clang_finds_cuda(service):
    files = {"Makefile": "k.o:\n\tclang++ --cuda-gpu-arch=sm_80 -c k.cu\n", "k.cu": kernel()}
    build = service.build(files, packages=["clangxx=19"], toolchain="cuda-12.9")
    assert "sm_80" in build["built_archs"]


@pytest.mark.system
@pytest.mark.parametrize("is_own", [True, False])
def test_bazel_gets_a_stand_in_only_for_rules_that_the_workspace_lacks(service, is_own):
    module, name = ("own", "OWN") if is_own else ("cc_info", "CcInfo")
    files = {
        "WORKSPACE": 'local_repository(name = "rules_cc", path = "theirs")\n' if is_own else "",
        "BUILD": f'load("@rules_cc//cc/common:{module}.bzl", "{name}")\n'
        'genrule(name = "g", outs = ["made.txt"], cmd = "touch $@")\n',
        **dict.fromkeys(("theirs/WORKSPACE", "theirs/cc/common/BUILD"), ""),
        "theirs/cc/common/own.bzl": "OWN = 1\n",
    }
    recipe = {"bazel": {"targets": ["//:g"], "artifacts": ["made.txt"]}}
    build = service.build(files, recipe=recipe, archs=[])
    assert list(service.hashes(build)) == ["default/bazel-bin/made.txt"]


def test_a_build_that_lies_only_in_a_subfolder_is_named(service):
    files = {"gpu/Makefile": "k.o:\n\tnvcc -arch=sm_80 -c k.cu\n", "gpu/k.cu": kernel()}
    (warning,) = service.build(files)["problems"]
    assert warning["code"] == "build-in-subfolder"
    assert "builds in gpu, name its folder with --folder" in warning["remedy"]
    assert list(service.hashes(service.build(files, folder="gpu"))) == ["default/gpu/k.o"]
