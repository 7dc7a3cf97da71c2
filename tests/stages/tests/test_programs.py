"""Test programs: linked with each variant's outputs, and run in the toolchain or bare."""

import pytest
from support.service import running_service
from support.tested import LIBRARY, build_with, counts, said, summary

MAIN = """
#include <unistd.h>
#include <string>
int answer();
int main(int, char** words) {
#ifdef WRONG
  return 1;
#endif
  bool has_compiler = access("/usr/local/cuda/bin/nvcc", F_OK) == 0;
  return answer() != 42 || has_compiler != (std::string(words[1]) == "whole");
}
"""
TESTS = {
    "whole": {"sources": ["main.cpp"], "args": ["whole"]},
    "bare": {"sources": ["main.cpp"], "args": ["bare"], "bare": True},
}


def test_a_program_gets_the_variants_defines_and_is_not_counted_as_a_compile(service):
    build = build_with(service, TESTS, {"main.cpp": MAIN}, flags={"WRONG": [False, True]})
    assert {name: test["outcome"] for name, test in summary(service, build).items()} == {
        "whole": "passed",
        "bare": "passed",
        "wrong/whole": "failed",
        "wrong/bare": "failed",
    }, said(build)
    assert build["compiles"]["total"] == 2
    assert {path.partition("/")[2] for path in service.hashes(build)} == {
        *("k/libk.a", "junit.xml", "summary.json")
    }


@pytest.mark.parametrize("more", [{"outputs": ["shared"]}, {"outputs": ["object"]}, {"rdc": True}])
def test_a_bare_program_links_with_any_form_of_library(service, more):
    recipe = {"kernels": {"k": LIBRARY["k"] | more}}
    build = build_with(service, {"bare": TESTS["bare"]}, {"main.cpp": MAIN}, recipe=recipe)
    assert counts(build["tests"]) == (1, 0, 0, 0), said(build)


def test_a_program_that_does_not_compile_fails_the_build(service):
    build = build_with(service, {"t": {"sources": ["t.c"]}}, {"t.c": "int main() { oops; }"})
    assert (build["status"], build["tests"]["passed"]) == ("failed", 0)
    assert "oops" in said(build)


@pytest.mark.system
def test_docker_runs_programs_in_the_toolchain_and_bare(docker_host, tmp_path):
    with running_service(tmp_path, env={"DOCKER_HOST": docker_host}, executor="docker") as service:
        build = build_with(service, TESTS, {"main.cpp": MAIN})
        assert counts(build["tests"]) == (2, 0, 0, 0), said(build)
        assert service.steps(build)["default/test:bare"]["executor"] == "docker"


@pytest.mark.system
def test_the_sample_passes_its_host_test(service):
    build = service.build(recipe="attention")
    assert counts(summary(service, build)["host"]) == (19, 0, 0, 0)
    assert (build["compiles"]["total"], build["plain_steps"]) == (3, 0)
