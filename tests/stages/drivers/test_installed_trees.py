"""A project's `install` target gives a tree that works where it is downloaded."""

import subprocess
from pathlib import Path

from cli.commandline import Shell
from support.service import TOOLCHAIN

SOURCES = {
    "answer.h": "int answer(void);\n",
    "answer.c": "int answer(void) { return 42; }\n",
    "ask.c": '#include "answer.h"\nint main(void) { return answer(); }\n',
}
LISTS = """
cmake_minimum_required(VERSION 3.24)
project(answer C)
add_library(answer SHARED answer.c)
set_target_properties(answer PROPERTIES VERSION 1.2 SOVERSION 1)
add_executable(ask ask.c)
target_link_libraries(ask answer)
install(TARGETS answer ask)
install(FILES answer.h TYPE INCLUDE)
"""
CMAKE_RECIPE = """
[cmake]
targets = ["install"]
variables = { CMAKE_INSTALL_PREFIX = "install", CMAKE_INSTALL_LIBDIR = "lib", CMAKE_INSTALL_RPATH = "$ORIGIN/../lib" }
artifacts = ["install"]
"""  # noqa: E501
MAKEFILE = """
PREFIX = /usr/local
ask:
\tgcc -shared -fPIC -Wl,-soname,libanswer.so.1 answer.c -o libanswer.so.1.2
\tgcc ask.c libanswer.so.1.2 '-Wl,-rpath,$$ORIGIN/../lib' -o ask
install: ask
\tinstall -D -t $(PREFIX)/bin ask
\tinstall -D -t $(PREFIX)/include -p -m 644 answer.h
\tinstall -D -t $(PREFIX)/lib libanswer.so.1.2
\tln -s $(PREFIX)/lib/libanswer.so.1.2 $(PREFIX)/lib/libanswer.so.1
\tln -s libanswer.so.1 $(PREFIX)/lib/libanswer.so
"""
MAKE_RECIPE = """
[make]
targets = ["install"]
variables = { PREFIX = "/src/dist" }
artifacts = ["dist"]
"""


def check(tree: Path) -> None:
    files = sorted(str(path.relative_to(tree)) for path in tree.glob("*/*"))
    libraries = [f"lib/libanswer.so{version}" for version in ("", ".1", ".1.2")]
    assert files == ["bin/ask", "include/answer.h", *libraries]
    assert [str((tree / path).readlink()) for path in libraries[:2]] == [
        "libanswer.so.1",
        "libanswer.so.1.2",
    ]
    assert subprocess.run([tree / "bin/ask"]).returncode == 42


def test_cmake_installs_into_its_build_folder(shell: Shell) -> None:
    shell.write(SOURCES | {"CMakeLists.txt": LISTS, "cukiln.toml": CMAKE_RECIPE})
    shell.run("build", "--toolchain", TOOLCHAIN)
    check(shell.folder / "cukiln-out/default/build/install")


def test_make_installs_under_the_sources(shell: Shell) -> None:
    left_over = {"dist/include/answer.h": "old"}
    shell.write(SOURCES | left_over | {"Makefile": MAKEFILE, "cukiln.toml": MAKE_RECIPE})
    shell.run("build", "--toolchain", TOOLCHAIN)
    check(shell.folder / "cukiln-out/default/dist")
