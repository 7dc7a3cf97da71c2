"""What counts as a pass, and what is published, through a real service."""

import subprocess
import sys

import pytest
from support.tested import KERNEL, LIBRARY, build_with, counts, junit, said, shell, summary

GOOD, BAD = '<testcase name="good"/>', '<testcase name="bad"><failure message="2 != 3"/></testcase>'
SKIPPED = '<testcase name="off"><skipped/></testcase>'


def writing(text, then="true", **table):
    return shell(f"echo '{text}' > r.xml; {then}", report="r.xml", **table)


FAILURES = {
    "status": (shell("echo the reason; exit 3"), "status 3.\nthe reason"),
    "case": (writing(junit(GOOD, BAD)), "1 of 2 cases failed.\nbad: 2 != 3"),
    "crash": (shell("kill -SEGV $$", report="r.xml"), "crashed with SIGSEGV"),
    "late_crash": (writing(junit(GOOD), "kill -ABRT $$"), "crashed with SIGABRT"),
    "empty": (writing(junit()), "contains no test case"),
    "all_skipped": (writing(junit(SKIPPED)), "Every case in its report was skipped"),
    "unreadable": (writing("<!DOCTYPE a>" + junit(GOOD)), "DOCTYPE"),
    "huge": (shell("truncate -s 1G r.xml", report="r.xml"), "limit of 32 MiB"),
    "stale": (shell("true", report="stale.xml"), "wrote no report stale.xml"),
    "pipe": (shell("mkfifo pipe.xml", report="pipe.xml"), "wrote no report pipe.xml"),
    "slow": (shell("echo so far > a.log; sleep 500", timeout=2, attach="*.log"), "limit of 2 s"),
    "absent": ({"run": ["no-such-runner"]}, "status 127"),
}


@pytest.fixture(scope="module")
def mixed(service):
    tests = {name: table for name, (table, _) in FAILURES.items()}
    tests["plain"] = shell('test -f "$CUKILN_ARTIFACTS/k/libk.a" -a "$A" = b', env={"A": "b"})
    tests["narrow"] = shell("test -f stale.xml -a ! -e k.cu", inputs=["*.xml"])
    tests["fine"] = writing(junit(GOOD, SKIPPED), "echo hi > a.log", attach="*.log", folder="new")
    files = {"stale.xml": junit(GOOD)}
    return build_with(service, tests, files), tests, files


@pytest.mark.parametrize("name", FAILURES)
def test_each_doubt_is_a_failure_that_says_why(service, mixed, name):
    test = summary(service, mixed[0])[name]
    assert (test["outcome"], test["failed"]) == ("failed", 1)
    (problem,) = [each for each in mixed[0]["problems"] if each["step"] == test["step"]]
    assert FAILURES[name][1] in problem["message"]


def test_failures_fail_the_build_and_stop_no_other_test(service, mixed):
    build = mixed[0]
    assert (build["status"], build["refused"]) == ("failed", False)
    assert counts(build["tests"]) == (5, len(FAILURES), 2, 0)
    assert "default/k/libk.a" in service.hashes(build)
    assert service.read(build, "test-reports/junit.xml").count(b"<failure") == len(FAILURES)


def test_attachments_are_published_even_after_a_timeout(service, mixed):
    assert service.read(mixed[0], "test-reports/default/fine/a.log") == b"hi\n"
    assert service.read(mixed[0], "test-reports/default/slow/a.log") == b"so far\n"


def test_a_pass_is_cached_and_says_so_and_a_failure_never_is(service, mixed):
    _, tests, files = mixed
    again = build_with(service, {name: tests[name] for name in ("case", "fine")}, files)
    assert {n: t["cached"] for n, t in summary(service, again).items()} == {
        "case": False,
        "fine": True,
    }
    assert again["tests"]["cached"] == 1
    assert service.steps(again)["default/test:case"]["worker"]
    assert service.read(again, "test-reports/default/fine/a.log") == b"hi\n"


def test_reports_are_no_part_of_what_is_verified(service):
    build = build_with(service, {"t": shell("date +%N > a.log", attach="a.log")})
    path = f"/builds/{build['id']}/verifications"
    rebuild = service.finish({"id": service.http.post(path).json()["rebuild"]})
    report = service.http.get(f"{path}/{rebuild['id']}").json()
    assert (report["outcome"], report["artifacts"]) == ("reproduced", 1)
    assert b"test-reports" not in service.http.get(f"/builds/{build['id']}/bundle").content


def test_with_only_the_tests_are_not_run(service):
    build = build_with(service, {"t": shell("false")}, only=["k.cu"])
    assert (build["status"], counts(build["tests"])) == ("succeeded", (0, 0, 0, 1))


def test_the_command_line_shows_the_counts_and_exits_with_1(service, mixed, tmp_path):
    _, tests, files = mixed
    build = build_with(service, {name: tests[name] for name in ("case", "fine")}, files)
    command = [sys.executable, "-m", "cukiln", "test", build["id"], "--out", tmp_path / "out"]
    ran = subprocess.run(command, env=service.env, capture_output=True, text=True)
    assert ran.returncode == 1, ran.stderr
    assert "Tests: 2 passed (1 cached), 1 FAILED, 1 skipped." in ran.stdout
    assert (tmp_path / "out/test-reports/junit.xml").is_file()


@pytest.mark.parametrize(
    ("table", "reason"),
    [
        ({}, "exactly one of"),
        ({"run": ["a"], "sources": ["k.cu"]}, "exactly one of"),
        ({"run": ["a"], "link": ["-lm"]}, "`link` goes with `sources`"),
        ({"run": ["a"], "sanitizer": "memcheck"}, "needs `gpu = true`"),
        ({"run": ["a"], "report": "../r.xml"}, "inside the sources"),
        ({"run": ["a"], "timeot": 3}, "timeout"),
        ({"sources": ["tests/*.cu"]}, "tests.t.sources matches no"),
    ],
)
def test_a_faulty_table_is_refused_before_anything_is_compiled(service, table, reason):
    recipe = {"kernels": LIBRARY, "tests": {"t": table}}
    assert reason in service.refusal({"k.cu": KERNEL}, recipe=recipe)["detail"]


def test_a_build_with_no_tests_has_none_to_run_later(service):
    build = build_with(service, {})
    response = service.http.post(f"/builds/{build['id']}/tests")
    assert (response.status_code, said(build)) == (409, "")
    assert "has no tests" in response.json()["detail"]
