"""What a conda toolchain links runs outside the sandbox, and names no path of it."""

import os
import re
import subprocess
from pathlib import Path
from typing import Any

import pytest
from cli.commandline import Shell
from elftools.elf.elffile import ELFFile
from support.service import TOOLCHAIN, RunningService

from cukiln.client import Client, download

# manylinux_2_28's.
NEWEST = {"GLIBC": (2, 28), "GLIBCXX": (3, 4, 24), "CXXABI": (1, 3, 11), "GCC": (7, 0, 0)}
MODERN = Path(__file__).with_name("modern_cxx")
PLAIN = {
    "answer.c": "int answer(void) { return 42; }\n",
    "ask.c": "int answer(void);\nint main(void) { return answer(); }\n",
}
OPENMP = PLAIN | {
    "answer.c": "#include <omp.h>\nint answer(void) { return 42 + omp_get_thread_num(); }\n"
}
STREAMS = '#include <iostream>\nint main() { std::cout << "hello"; }\n'
LISTS = """
cmake_minimum_required(VERSION 3.24)
project(answer C)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
set(CMAKE_INSTALL_RPATH "${CMAKE_INSTALL_PREFIX}/deep/er;/usr/local/cuda/lib64;/opt/vendor/lib")
add_subdirectory(answer)
add_executable(ask ask.c)
target_link_libraries(ask answer)
add_custom_command(TARGET ask POST_BUILD COMMAND sh -c "./ask; test $? = 42" VERBATIM)
install(TARGETS answer ask LIBRARY DESTINATION libraries)
"""
INNER_LISTS = """
add_library(answer SHARED ../answer.c)
set_target_properties(answer PROPERTIES VERSION 1.2 SOVERSION 1)
target_link_libraries(answer PRIVATE /opt/toolchain/lib/libgomp.so)
"""
CMAKE = OPENMP | {"CMakeLists.txt": LISTS, "answer/CMakeLists.txt": INNER_LISTS}


def script(text: str, *artifacts: str) -> dict[str, Any]:
    return {"command": {"run": ["sh", "-ec", text], "artifacts": artifacts or ["out"]}}


def fetched(service: RunningService, build: dict[str, Any], folder: Path) -> Path:
    with Client(service.url, service.token) as client:
        download(client, build["id"], folder)
    return folder / "default"


def dynamic(file: Path, *kinds: str) -> list[str]:
    with file.open("rb") as stream:
        tags = ELFFile(stream).get_section_by_name(".dynamic").iter_tags()
        found = [tag for tag in tags if tag.entry.d_tag in kinds]
        return [getattr(tag, tag.entry.d_tag[3:].lower()) for tag in found]


def run_path(file: Path) -> list[str]:
    paths = dynamic(file, "DT_RPATH", "DT_RUNPATH")
    return [entry.rstrip("/") for path in paths for entry in path.split(":")]


def too_new(file: Path) -> list[str]:
    with file.open("rb") as stream:
        table = ELFFile(stream).get_section_by_name(".gnu.version_r")
        names = [each.name for _, versions in table.iter_versions() for each in versions]
    parts = (re.fullmatch(r"([A-Z]+)_([\d.]+)", name) for name in names)
    return [
        each[0]
        for each in parts
        if each and each[1] in NEWEST and tuple(map(int, each[2].split("."))) > NEWEST[each[1]]
    ]


def run(*command: Path | str, **variables: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, cwd="/", env=variables, capture_output=True, text=True)


def loaded(program: Path, name: str) -> Path:
    listed = run(program, LD_TRACE_LOADED_OBJECTS="1").stdout
    return Path(os.path.normpath(re.search(rf"{re.escape(name)} => (\S+)", listed)[1]))


def codes(build: dict[str, Any]) -> list[str]:
    return [problem["code"] for problem in build["problems"]]


def test_streams_need_no_new_libstdcxx_however_they_are_linked(service, tmp_path):
    text = """mkdir out; g++ -c main.cc
        g++ main.o -o out/usual
        g++ main.o -L/opt/toolchain/lib -o out/with-folder
        gcc -lstdc++ main.o -o out/library-first
        g++ -no-pie -fuse-ld=bfd main.o -o out/fixed
        gcc main.o -Wl,--whole-archive -lstdc++ -Wl,--no-whole-archive -o out/whole
        g++ main.o -static-libstdc++ -o out/static"""
    build = service.build({"main.cc": STREAMS}, recipe=script(text), archs=[])
    programs = list((fetched(service, build, tmp_path) / "out").iterdir())
    assert len(programs) == 6
    for program in programs:
        assert (run(program).stdout, too_new(program), run_path(program)) == ("hello", [], [])
    assert build["problems"] == []


@pytest.mark.system
def test_a_run_path_that_was_not_asked_for_yields_to_the_projects_variable(service):
    text = """mkdir -p out new; gcc -shared -fPIC answer.c -o new/libanswer.so
        echo 'int answer(void) { return 1; }' | gcc -shared -fPIC -xc - -o out/libanswer.so
        gcc ask.c -Lnew -lanswer -o out/ask; LD_LIBRARY_PATH=new out/ask || echo $? > out/status"""
    build = service.build(PLAIN, recipe=script(text), archs=[])
    assert service.read(build, "default/out/status") == b"42\n"


@pytest.mark.system
def test_libnvvm_is_found_in_the_sandbox_and_published(service):
    main = "int nvvmVersion(int*, int*);\nint main(void) { int a, b; return nvvmVersion(&a, &b); }"
    text = "mkdir out; gcc m.c -L/usr/local/cuda/nvvm/lib64 -lnvvm -o out/app; out/app"
    build = service.build({"m.c": main}, recipe=script(text), archs=[], with_libraries=True)
    assert "default/out/libnvvm.so.4" in service.hashes(build)


@pytest.mark.system
def test_a_tool_that_was_moved_from_its_library_gets_a_remedy(service):
    text = """mkdir -p lib a/b; gcc -shared -fPIC answer.c -o lib/libanswer.so
        gcc ask.c -Llib -lanswer -Wl,-rpath,/src/lib -o a/b/ask; cp a/b/ask .; ./ask"""
    (problem,) = service.submit(PLAIN, wait=800, recipe=script(text), archs=[])["problems"]
    assert "LD_LIBRARY_PATH" in problem["remedy"]


def test_run_paths_lead_from_the_file_itself(service, tmp_path):
    text = """mkdir -p out/bin 'out/my lib' out/lib /tmp/elsewhere
        gcc -shared -fPIC answer.c -o 'out/my lib/libanswer.so'; gcc -c ask.c
        cp 'out/my lib/libanswer.so' out/lib
        link() { name=$1; shift; gcc ask.o -o out/bin/$name "$@"; }
        use="-Lout/lib -lanswer"
        link absolute $use -Wl,-rpath,:/src/out/lib::/opt/toolchain/lib:/tmp/elsewhere:/opt/own
        link spelt $use -Wl,--rpath=/usr/local/cuda/lib64,-R/src/out/lib,-R,/usr/local/cuda/lib
        LD_RUN_PATH=/src/out/lib link variable $use
        link no-soname /src/out/lib/libanswer.so
        echo "'-Lout/my lib' -lanswer -rpath '/src/out/my lib'" > words; link filed -Wl,@words
        gcc ask.o $use -Wl,-rpath,/src/out/lib/../stage/lib -o moved; mv moved out/bin"""
    build = service.build(PLAIN, recipe=script(text), archs=[])
    programs = fetched(service, build, tmp_path) / "out/bin"
    usual = ["$ORIGIN/../lib", "$ORIGIN"]
    assert {each.name: run_path(each) for each in programs.iterdir()} == {
        "absolute": ["$ORIGIN/../lib", "/opt/own", "$ORIGIN"],
        "spelt": usual,
        "variable": usual,
        "no-soname": usual,
        "filed": ["$ORIGIN/../my lib", "$ORIGIN"],
        "moved": ["$ORIGIN/out/stage/lib", *usual],
    }
    assert {run(each).returncode for each in programs.iterdir()} == {42}
    assert "libanswer.so" in dynamic(programs / "no-soname", "DT_NEEDED")


def test_the_toolchains_libraries_are_named_and_published_when_asked(service, tmp_path):
    text = """mkdir -p out/bin out/lib
        gcc -fopenmp -shared -fPIC answer.c -o out/lib/libanswer.so
        gcc ask.c -Lout/lib -lanswer -Wl,-rpath,/src/out/lib -o out/bin/ask
        out/bin/ask || test $? = 42"""
    (warning,) = service.build(OPENMP, recipe=script(text), archs=[])["problems"]
    assert warning["code"] == "needs-libraries"
    assert "lacks libgomp.so.1, needed by default/out/lib/libanswer.so." in warning["message"]
    assert "--with-libraries" in warning["remedy"]

    shell = Shell(tmp_path, service.env | {"CUKILN_HOME": str(tmp_path / "home")})
    recipe = f"[command]\nrun = ['sh', '-ec', '''{text}''']\nartifacts = ['out']\n"
    shell.write(OPENMP | {"cukiln.toml": recipe})
    assert shell.json("build", "--toolchain", TOOLCHAIN, "--with-libraries")["problems"] == []
    out = tmp_path / "cukiln-out/default/out"
    assert shell.files() == ["ask", "libanswer.so", "libgomp.so.1", "libgomp.so.1"]
    assert (out / "lib/libgomp.so.1").readlink() == Path("../bin/libgomp.so.1")
    assert loaded(out / "bin/ask", "libgomp.so.1") == out / "lib/libgomp.so.1"
    assert run(out / "bin/ask").returncode == 42


def test_an_object_of_a_newer_gcc_links_and_is_named(service):
    # std::basic_filebuf::native_handle calls this since gcc 14.
    name = "_ZNKSt12__basic_fileIcE13native_handleEv"
    files = {"main.cc": f'extern "C" int {name}(); int main() {{ return {name}(); }}'}
    build = service.build(files, recipe=script("g++ main.cc -o out"), archs=[])
    assert "lacks a new enough libstdc++.so.6, needed by" in build["problems"][0]["message"]


def test_what_cannot_be_mended_is_named(service):
    text = """mkdir out; gcc -shared -fPIC answer.c -o libanswer.so
        gcc ask.c -L. -lanswer -Wl,-rpath,/abc/lib -o out/ask; sed -i s,/abc/,/src/, out/ask"""
    build = service.build(PLAIN, recipe=script(text) | {"with_libraries": True}, archs=[])
    assert codes(build) == ["needs-libraries", "bad-run-path"]
    assert "nor the toolchain has libanswer.so" in build["problems"][0]["message"]
    assert "/src/lib" in build["problems"][1]["message"]
    assert list(service.hashes(build)) == ["default/out/ask"]


@pytest.mark.parametrize(
    ("recipe", "toolchain"), [({"sandbox": 1}, TOOLCHAIN), ({}, "host")], ids=["old", "host"]
)
def test_libraries_that_would_not_be_found_are_refused(service, recipe, toolchain):
    asked = {"recipe": script(":") | recipe, "toolchain": toolchain, "with_libraries": True}
    assert "--with-libraries" in service.refusal(PLAIN, **asked)["cause"]


def check_cmake_trees(out: Path) -> None:
    assert run_path(out / "build/ask") == ["$ORIGIN/answer", "$ORIGIN"]
    assert run_path(out / "build/answer/libanswer.so") == ["$ORIGIN"]
    own = ["$ORIGIN/../deep/er", "/opt/vendor/lib"]
    assert run_path(out / "stage/bin/ask") == [*own, "$ORIGIN/../libraries", "$ORIGIN"]
    assert run_path(out / "stage/libraries/libanswer.so") == [*own, "$ORIGIN"]
    for program in (out / "build/ask", out / "stage/bin/ask"):
        assert loaded(program, "libgomp.so.1").is_relative_to(out)
        assert run(program).returncode == 42


@pytest.mark.parametrize("generator", ["ninja", pytest.param("make", marks=pytest.mark.system)])
def test_cmakes_build_tree_and_installed_tree_run(service, tmp_path, generator):
    cmake = {
        "generator": generator,
        "targets": ["install"],
        "variables": {"CMAKE_INSTALL_PREFIX": "/src/stage"},
        "artifacts": ["stage", "build/ask", "build/answer/*.so*"],
    }
    build = service.build(CMAKE, recipe={"cmake": cmake}, archs=[], with_libraries=True)
    assert build["problems"] == []
    check_cmake_trees(fetched(service, build, tmp_path))


@pytest.mark.system
@pytest.mark.parametrize(
    "install",
    [
        "touch build/CMakeFiles/cukiln-run-path-half.json; cmake --install build",
        "ninja -C build install",
        "echo 'include(${AT}/cmake_install.cmake)' > deploy; cmake -DAT=/src/build -P deploy",
    ],
)
def test_cmake_installs_after_it_has_configured_again(service, tmp_path, install):
    text = f"""cmake -G Ninja -B build -DCMAKE_INSTALL_PREFIX=/src/first; cmake --build build
        cmake -B build -DCMAKE_INSTALL_PREFIX=/src/stage; {install}"""
    recipe = script(text, "stage", "build/ask", "build/answer/*.so*")
    build = service.build(CMAKE, recipe=recipe, archs=[], with_libraries=True)
    check_cmake_trees(fetched(service, build, tmp_path))


@pytest.mark.system
def test_mesons_build_tree_and_installed_tree_run(service, tmp_path):
    text = """project('answer', 'c')
own = '/opt/vendor:/opt/toolchain/lib:' + get_option('prefix') / 'plugins'
omp = meson.get_compiler('c').find_library('gomp', dirs: '/opt/toolchain/lib')
answer = shared_library('answer', 'answer.c', dependencies: omp, install: true)
executable('ask', 'ask.c', link_with: answer, install: true)
executable('own', 'ask.c', link_with: answer, install: true, install_rpath: own)
"""
    meson = {
        "targets": ["install"],
        "variables": {"prefix": "/src/stage", "libdir": "lib"},
        "artifacts": ["stage", "build/ask", "build/libanswer.so"],
    }
    files = OPENMP | {"meson.build": text}
    build = service.build(files, recipe={"meson": meson}, archs=[], with_libraries=True)
    assert build["problems"] == []
    out = fetched(service, build, tmp_path)
    assert run_path(out / "stage/bin/own")[:2] == ["/opt/vendor", "$ORIGIN/../plugins"]
    for program in ("build/ask", "stage/bin/ask", "stage/bin/own"):
        assert loaded(out / program, "libgomp.so.1").is_relative_to(out)
        assert run(out / program).returncode == 42


@pytest.mark.system
@pytest.mark.parametrize(
    ("compiler", "asked"),
    [
        ("g++", {}),
        ("clang++", {"toolchain": "cuda-12.9", "packages": ["clangxx=19"]}),
    ],
    ids=["gcc", "clang"],
)
def test_new_parts_of_the_library_share_the_systems_state(service, tmp_path, compiler, asked):
    text = f"""mkdir out; cxx="{compiler} -std=c++20 -pthread"
        $cxx -shared -fPIC library.cc -o out/libmodern.so
        $cxx main.cc -Lout -lmodern -o out/modern; out/modern"""
    files = {file.name: file.read_text() for file in MODERN.iterdir()}
    out = fetched(service, service.build(files, recipe=script(text), archs=[], **asked), tmp_path)
    assert too_new(out / "out/modern") == too_new(out / "out/libmodern.so") == []
    ran = run(out / "out/modern")
    assert (ran.returncode, ran.stdout) == (0, (MODERN / "expected.txt").read_text()), ran.stderr


@pytest.mark.system
def test_a_package_that_needs_a_newer_libstdcxx_brings_it_along(service, tmp_path):
    main = """#include <spdlog/spdlog.h>
        int main() { spdlog::set_pattern("%v"); spdlog::info("{}", 1.5); }"""
    text = """mkdir out; options="-DSPDLOG_COMPILED_LIB -DSPDLOG_FMT_EXTERNAL"
        g++ $options main.cc -lspdlog -lfmt -o out/log; out/log"""
    recipe = script(text) | {"packages": ["spdlog"], "with_libraries": True}
    build = service.build({"main.cc": main}, recipe=recipe, archs=[])
    program = fetched(service, build, tmp_path) / "out/log"
    assert (too_new(program), build["problems"]) == ([], [])
    assert loaded(program, "libstdc++.so.6") == program.with_name("libstdc++.so.6")
    assert run(program).stdout == "1.5\n"


@pytest.mark.system
def test_cudas_libraries_come_whole_and_are_not_the_projects_kernels(service, tmp_path):
    source = """#include <iostream>
        #include <nvrtc.h>
        __global__ void own() {}
        int main() {
          nvrtcProgram program;
          nvrtcCreateProgram(&program, "__global__ void k() {}", "k.cu", 0, nullptr, nullptr);
          std::cout << nvrtcGetErrorString(nvrtcCompileProgram(program, 0, nullptr));
        }"""
    makefile = "app:\n\tnvcc -arch=sm_80 -cudart=shared app.cu -lnvrtc -lnvjpeg -o app\n"
    packages = ["cuda-nvrtc-dev", "libnvjpeg-dev"]
    files = {"Makefile": makefile, "app.cu": source}
    build = service.build(files, packages=packages, with_libraries=True)
    program = fetched(service, build, tmp_path) / "app"
    assert (too_new(program), run_path(program)) == ([], ["$ORIGIN"])
    assert run(program).stdout == "NVRTC_SUCCESS"
    names = sorted(path.partition(".so")[0] for path in service.hashes(build))
    libraries = ("cudart", "nvjpeg", "nvrtc", "nvrtc-builtins")
    assert names == ["default/app", *(f"default/lib{name}" for name in libraries)]
    assert {each["name"] for each in service.items(f"/builds/{build['id']}/kernels")} == {"own()"}
    shell = Shell(tmp_path, service.env | {"CUKILN_HOME": str(tmp_path / "home")})
    assert shell.json("verify", build["id"])["outcome"] == "reproduced"
