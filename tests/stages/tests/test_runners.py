"""Real gtest, ctest, pytest and make: passing, failing, crashing and empty."""

import pytest
from support.tested import build_with, counts, said, summary

CMAKE = """
cmake_minimum_required(VERSION 3.20)
project(p C)
add_executable(check check.c)
enable_testing()
add_test(NAME pass_one COMMAND check 0)
add_test(NAME pass_skipped COMMAND check 77)
set_tests_properties(pass_skipped PROPERTIES SKIP_RETURN_CODE 77)
add_test(NAME pass_disabled COMMAND check 1)
set_tests_properties(pass_disabled PROPERTIES DISABLED ON)
add_test(NAME fail COMMAND check 1)
add_test(NAME crash COMMAND check)
add_test(NAME missing COMMAND never_built)
"""
CHECK = """#include <stdio.h>
#include <stdlib.h>
int main(int n, char** words) { if (n < 2) abort(); puts("its words"); return atoi(words[1]); }"""
MAKEFILE = """
check: check.c
\tgcc -o $@ $< && echo built >> builds
test: check
\t./check $(STATUS) && test "$$(cat builds)" = built
"""
GTEST = """
#include <gtest/gtest.h>
int answer();
TEST(Pass, Answer) { EXPECT_EQ(answer(), 42); }
TEST(Pass, Skipped) { GTEST_SKIP() << "later"; }
TEST(Pass, DISABLED_Off) { FAIL(); }
TEST(Fail, Twice) { EXPECT_EQ(answer(), 1) << "<&>"; EXPECT_EQ(answer(), 2); }
TEST(Crash, Aborts) { abort(); }
"""
PYTEST = """
import os, pytest
@pytest.fixture
def untidy():
    yield
    raise OSError("teardown")
@pytest.fixture
def unready():
    raise OSError("setup")
def test_good(): assert os.path.exists("cukiln-out/k/libk.a")
@pytest.mark.xfail
def test_good_expected(): assert False
def test_good_skipped(): pytest.skip()
def test_bad(): assert 1 == 2, "\\x1b[31m<red>"
def test_bad_twice(untidy): assert False
def test_bad_teardown(untidy): pass
def test_bad_setup(unready): pass
def test_crash(): os.abort()
"""


def outcomes(service, build):
    return {name: counts(test) for name, test in summary(service, build).items()}


def test_ctest_runs_in_the_build_folder_and_a_missing_binary_fails(service):
    tests = {
        name: {"run": ["ctest", "-R", name, "--output-junit", "r.xml"], "report": "r.xml"}
        for name in ("pass", "fail", "crash", "missing", "empty")
    }
    hidden = "ctest -R 'missing|one' --output-junit r.xml; true"
    tests["hidden"] = {"run": ["sh", "-c", hidden], "report": "r.xml"}
    tests["unreported"] = {"run": ["ctest", "-R", "nothing"]}
    files = {"CMakeLists.txt": CMAKE, "check.c": CHECK}
    build = service.submit(files, wait=800, archs=[], recipe={"cmake": {}, "tests": tests})
    assert outcomes(service, build) == {
        "pass": (1, 0, 2, 0),
        "hidden": (1, 1, 0, 0),
        **dict.fromkeys(("fail", "crash", "missing", "empty", "unreported"), (0, 1, 0, 0)),
    }, said(build)
    assert "its words" in summary(service, build)["fail"]["cases"][0]["detail"]


@pytest.mark.parametrize(("status", "expected"), [("0", (1, 0, 0, 0)), ("1", (0, 1, 0, 0))])
def test_make_test_gets_the_builds_variables_and_builds_nothing_again(service, status, expected):
    recipe = {"make": {"variables": {"STATUS": status}}, "tests": {"t": {"run": ["make", "test"]}}}
    files = {"Makefile": MAKEFILE, "check.c": CHECK}
    build = service.submit(files, wait=800, archs=[], recipe=recipe)
    assert counts(build["tests"]) == expected, said(build)
    assert "gcc" not in service.log(build).rpartition("test:t")[2]


@pytest.mark.system
def test_gtest_and_pytest_are_read_correctly(service):
    gtest = {"sources": ["g.cpp"], "link": ["-lgtest", "-lgtest_main"], "report": "r.xml"}
    tests = {
        f"gtest_{name}": gtest | {"args": [f"--gtest_filter={name}.*"], "bare": name != "Fail"}
        for name in ("Pass", "Fail", "Crash", "None")
    }
    tests |= {
        f"pytest_{name}": {"run": ["pytest", "-k", name, "--junitxml=r.xml"], "report": "r.xml"}
        for name in ("good", "bad", "crash", "none")
    }
    files = {"g.cpp": GTEST, "test_it.py": PYTEST}
    build = build_with(service, tests, files, recipe={"packages": ["gtest", "pytest"]})
    assert outcomes(service, build) == {
        "gtest_Pass": (1, 0, 2, 0),
        "pytest_good": (1, 0, 2, 0),
        "pytest_bad": (0, 4, 0, 0),
        **dict.fromkeys(("gtest_Fail", "gtest_Crash", "gtest_None"), (0, 1, 0, 0)),
        **dict.fromkeys(("pytest_crash", "pytest_none"), (0, 1, 0, 0)),
    }, said(build)
    assert "Fail.Twice: g.cpp:7" in said(build)
    assert said(build).count("crashed with SIGABRT") == 2
