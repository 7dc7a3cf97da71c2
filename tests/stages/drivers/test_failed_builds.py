"""A driver that fails still publishes the files that its recipe names."""

from cli.commandline import Shell
from support.service import TOOLCHAIN, RunningService

LISTS = """
cmake_minimum_required(VERSION 3.24)
project(broken NONE)
file(WRITE ${CMAKE_BINARY_DIR}/reasons.txt "the long story")
message(FATAL_ERROR "the short story")
"""


def test_named_files_are_downloaded_and_the_failure_stays_the_error(shell: Shell) -> None:
    recipe = '[cmake]\nartifacts = ["reasons.txt", "*.so"]\n'
    shell.write({"CMakeLists.txt": LISTS, "cukiln.toml": recipe})
    for _ in range(2):
        (problem,) = shell.json("build", "--toolchain", TOOLCHAIN, status=1)["problems"]
        assert "the short story" in problem["message"]
        assert shell.files() == ["reasons.txt"]
    assert (shell.folder / "cukiln-out/default/build/reasons.txt").read_text() == "the long story"


def test_with_no_patterns_nothing_is_published(service: RunningService) -> None:
    files = {"Makefile": "all:\n\tgcc -c f.c\n\tfalse\n", "f.c": "int f;\n"}
    build = service.submit(files, archs=[], wait=800)
    assert (build["status"], service.hashes(build)) == ("failed", {})


def test_one_pattern_that_matches_nothing_does_not_cost_the_others(service: RunningService) -> None:
    recipe = {"command": {"run": ["cp", "in", "made"], "artifacts": ["absent", "made"]}}
    build = service.submit({"in": "text"}, recipe=recipe, archs=[], wait=800)
    assert [problem["code"] for problem in build["problems"]] == ["no-artifacts"]
    assert service.read(build, "default/made") == b"text"
