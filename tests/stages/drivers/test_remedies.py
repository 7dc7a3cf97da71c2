"""A failed build names its cause first, with a remedy. Each remedy is tested by following it."""

import re
import shlex

import pytest
from cli.commandline import BUILD
from support.service import kernel

CMAKE = "cmake_minimum_required(VERSION 3.24)\nproject(p {})\n"


def errors(service, files, **request):
    build = service.submit(files, wait=800, **request)
    assert build["status"] == "failed", build
    return build["problems"]


@pytest.mark.parametrize(
    "files",
    [
        {
            "CMakeLists.txt": CMAKE.format("NONE")
            + "execute_process(COMMAND nvcc -c /src/probe.cu)\nmessage(SEND_ERROR the_cause)\n"
            + "message(STATUS noise)\n" * 20
        },
        {"Makefile": "all:\n\t-nvcc -c probe.cu\n\t@echo error: the_cause; false\n"},
        {"Makefile": "X := $(shell nvcc -c probe.cu)\nall:\n\tgcc -c h.c\n", "h.c": "the_cause"},
    ],
)
def test_a_probe_that_the_project_ignored_is_not_blamed(service, files):
    (error,) = errors(service, files | {"probe.cu": kernel("nonesuch();")})
    assert "the_cause" in error["message"]
    assert "nonesuch" not in error["message"]


@pytest.mark.system
def test_folders_that_a_project_writes_to_and_does_not_make_are_made(service):
    commands = ["nvcc -arch=sm_80 -cubin k.cu -o cubins/k.cubin", "gcc -c h.c -o obj/host/h.o"]
    commands += ["nvcc -arch=sm_80 k.cu obj/host/h.o -o bin/p"]
    files = {"k.cu": kernel(), "h.c": "int main() {}", "Makefile": "\n\t".join(["all:", *commands])}
    build = service.build(files)
    assert [each["code"] for each in build["problems"]] == ["folder-added"] * 3
    assert "default/bin/p" in service.hashes(build)

    recipe = '[make]\nempty_folders = ["cubins", "obj/host"{}]\n'
    error = errors(service, files | {"cukiln.toml": recipe.format("")})[0]
    assert error["remedy"].startswith('Add "bin" to `empty_folders` in [make]')
    written = service.build(files | {"cukiln.toml": recipe.format(', "bin"')})
    assert (written["problems"], service.hashes(written)) == ([], service.hashes(build))


def test_a_program_that_a_folder_is_in_the_way_of_goes_elsewhere(service):
    lists = CMAKE.format("C") + "set(EXECUTABLE_OUTPUT_PATH /src)\nadd_executable(tool main.c)\n"
    files = {"CMakeLists.txt": lists, "main.c": "int main() {}", "tool/__init__.py": ""}
    build = service.build(files, archs=[])
    assert [each["code"] for each in build["problems"]] == ["programs-moved"]
    assert list(service.hashes(build)) == ["default/build/bin/tool"]
    (error,) = errors(
        service, files, archs=[], variables={"CMAKE_RUNTIME_OUTPUT_DIRECTORY": "/src"}
    )
    assert "where a folder of that name already exists" in error["message"]


@pytest.mark.system
def test_code_that_fails_for_an_older_arch_of_the_projects_is_told_to_force_them(service):
    source = kernel('asm volatile("cp.async.commit_group;");')
    files = {"k.cu": source, "Makefile": "k.o:\n\tnvcc -arch=sm_75 -c k.cu\n"}
    error = next(each for each in errors(service, files) if each["severity"] == "error")
    assert "--force-archs" in error["remedy"]
    service.build(files, force_archs=True)


def test_a_failed_compile_comes_before_the_build_that_it_stopped(service):
    files = {"Makefile": "k.o:\n\tnvcc -arch=sm_80 -c k.cu\n", "k.cu": kernel("nonesuch();")}
    compiler, driver = errors(service, files)
    assert (compiler["code"], driver["code"]) == ("compile-failed", "driver-failed")
    assert "nonesuch" in compiler["message"]
    assert "nonesuch" not in driver["message"]


@pytest.mark.parametrize(
    "makefile",
    [
        "include ../../rules.mk\n",
        "k.cubin:\n\tnvcc -arch=sm_80 -I../../include -cubin k.cu\n",
    ],
)
def test_a_folder_that_needs_its_parents_is_given_the_command(shell, makefile):
    rules = "k.cubin:\n\tnvcc -arch=sm_80 -I../../include -cubin k.cu\n"
    shell.write({"top/LICENSE": "", "top/rules.mk": rules, "top/include/shared.h": ""})
    source = '#include "shared.h"\n' + kernel()
    shell.write({"top/my kernels/one/Makefile": makefile, "top/my kernels/one/k.cu": source})
    told = shell.run(*BUILD, cwd="top/my kernels/one", status=1).stderr
    command = re.search("`cukiln build (.*)`", told)[1]
    assert command == "../.. --folder 'my kernels/one'"
    shell.run(*BUILD, *shlex.split(command), cwd="top/my kernels/one")


@pytest.mark.parametrize(
    "recipe", ["nvcc -arch=sm_80 -cubin k.cu\ninstall:\n\tcp k.cubin ../bin/", "grep -r x docs/"]
)
def test_a_missing_file_is_not_put_down_to_a_parent_or_a_package(service, recipe):
    problems = errors(service, {"Makefile": f"all:\n\t{recipe}\n", "k.cu": '#include "typo.h"\n'})
    assert {problem["severity"] for problem in problems} == {"error"}
    assert "--folder" not in problems[0]["remedy"]


@pytest.mark.system
def test_a_project_whose_cuda_is_off_is_shown_its_switch(service):
    lists = CMAKE.format("C") + (
        'option(P_CUDA_GRAPHS "" OFF)\noption(P_CUDA "" OFF)\nadd_library(h h.c)\n'
        "if(P_CUDA)\nenable_language(CUDA)\ntarget_sources(h PRIVATE k.cu)\nendif()\n"
    )
    files = {"CMakeLists.txt": lists, "h.c": "int h;\n", "k.cu": kernel()}
    (error,) = errors(service, files)
    assert "never ran nvcc on a source" in error["message"]
    assert "--set P_CUDA=ON" in error["remedy"]
    service.build(files, variables={"P_CUDA": "ON"})


def test_a_makefile_whose_cuda_is_off_is_also_told_to_force_the_archs(service):
    makefile = "all:\n\tgcc -c h.c\nifeq ($(USE_CUDA),1)\n\tnvcc -arch=sm_30 -c k.cu\nendif\n"
    files = {"Makefile": makefile, "h.c": "int h;\n", "k.cu": kernel()}
    assert "--set USE_CUDA=1 --force-archs" in errors(service, files)[0]["remedy"]
    service.build(files, variables={"USE_CUDA": "1"}, force_archs=True)


@pytest.mark.parametrize(("own", "is_told"), [("35 90a", True), ("80", False)])
def test_a_build_that_fails_early_says_if_its_archs_will_differ(service, own, is_told):
    lists = CMAKE.format("NONE") + f"set(OWN_ARCHS {own})\nfind_package(Own 11.4 REQUIRED)\n"
    (error,) = errors(service, {"CMakeLists.txt": lists})
    assert ("--force-archs" in error["message"]) == is_told


def test_a_list_of_archs_that_nvcc_refuses_can_be_replaced(service):
    archs = "-gencode=arch=compute_100,code=sm_100 -gencode=arch=compute_100f,code=sm_100f"
    files = {"Makefile": f"all:\n\tnvcc {archs} -c k.cu\n", "k.cu": kernel()}
    assert "--force-archs" in errors(service, files)[0]["remedy"]
    service.build(files, force_archs=True)


@pytest.mark.parametrize(
    "nvcc", ["nvcc -ccbin /usr/bin/gcc-6", "nvcc -ccbin g++-7", "/usr/local/cuda-11.4/bin/nvcc"]
)
def test_a_tool_that_is_named_by_its_version_is_mapped(service, nvcc):
    files = {"Makefile": f"k.o:\n\t{nvcc} -arch=sm_80 -c k.cu\n", "k.cu": kernel()}
    assert [problem["code"] for problem in service.build(files)["problems"]] == ["path-mapped"]
    remedy = errors(service, files, recipe={"paths": {"other": "gcc"}})[0]["remedy"]
    followed = service.build(files | {"cukiln.toml": remedy.partition("\n")[2]})
    assert (followed["problems"], followed["plain_steps"]) == ([], 0)


def test_a_link_that_outgrows_2_gb_shows_its_relocations(service):
    # Each arch reserves 1.2 GB here, with no use of the disk.
    makefile = (
        "app:\n\tfor a in $$(echo $$CUDAARCHS | tr ';' ' '); do"
        " printf '.bss\\n.skip 1200000000\\n'; done > room.s\n"
        "\tnvcc -arch=sm_80 -c k.cu && gcc -c room.s && nvcc room.o k.o -o app\n"
    )
    files = {"Makefile": makefile, "k.cu": kernel() + "static int n;\nint main() { return n++; }\n"}
    (error,) = errors(service, files, archs=["80", "90"], force_archs=True)
    assert error["code"] == "link-too-large"
    assert "relocation truncated" in error["message"]
    assert "fewer archs" in error["remedy"]
    service.build(files, archs=["80"], force_archs=True)


def test_an_install_into_the_toolchain_is_given_a_prefix(service):
    lists = CMAKE.format("C") + "add_library(h h.c)\ninstall(TARGETS h)\n"
    files = {"CMakeLists.txt": lists, "h.c": "int h;\n"}
    (error,) = errors(service, files, archs=[], targets=["install"])
    assert "--set CMAKE_INSTALL_PREFIX=install" in error["remedy"]
    variables = {"CMAKE_INSTALL_PREFIX": "install"}
    build = service.build(files, archs=[], targets=["install"], variables=variables)
    assert any("/install/" in path for path in service.hashes(build))


@pytest.mark.system
def test_a_version_from_git_can_be_given(service):
    files = {"setup.py": "import setuptools\nsetuptools.setup(name='p', use_scm_version=True)\n"}
    run = ["python3", "-m", "pip", "wheel", "--no-build-isolation", "--no-deps", "-w", "dist", "."]
    recipe = {"packages": ["pip", "setuptools", "setuptools-scm"], "command": {"run": run}}
    (error,) = errors(service, files, archs=[], recipe=recipe)
    assert "unable to detect version" in error["message"].splitlines()[1]
    name, value = re.search(r"--set (\w+)=([\d.]+\d)", error["remedy"]).groups()
    build = service.build(files, archs=[], recipe=recipe, variables={name: value})
    assert f"default/dist/p-{value}-py3-none-any.whl" in service.hashes(build)


@pytest.mark.system
def test_a_meson_project_that_forbids_warnings_can_allow_them(service):
    files = {
        "meson.build": "project('p', 'c', default_options: ['werror=true'])\nlibrary('h', 'h.c')\n",
        "h.c": "static int unused;\n",
    }
    assert "--set werror=false" in errors(service, files, archs=[])[0]["remedy"]
    service.build(files, archs=[], variables={"werror": "false"})


@pytest.mark.system
def test_a_meson_project_gets_its_fallback_as_a_package_and_an_older_standard(service):
    files = {
        "meson.build": "project('p', 'cpp', 'cuda', default_options: ['cpp_std=c++23'])\n"
        "gtest = dependency('gtest', fallback: ['gtest', 'gtest_dep'])\n"
        "executable('app', 'k.cu', dependencies: gtest)\n",
        "k.cu": kernel() + "int main() {}\n",
    }
    variables = dict(re.findall(r"--set (\w+)=(c\+\+\d+)", errors(service, files)[0]["remedy"]))
    assert service.build(files, variables=variables)["added_packages"] == ["gtest"]
