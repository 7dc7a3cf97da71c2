"""Benchmarks through the service, with reports in place of a GPU's launches."""

import re

import pytest
from support.tested import run_later, said, shell
from support.timed import (
    BENCHMARK,
    LIBRARY,
    PROGRAM,
    build_timed,
    ending,
    files,
    runs,
    time_again,
    timings,
)

GATED = {"gates": {"slower": "2%"}}


@pytest.fixture(scope="module")
def base(service):
    return build_timed(service, 100)


def gate(service, build):
    (found,) = service.http.get(f"/builds/{build['id']}/gates").json()["gates"]
    return found["status"], found["checked"], found["not_checked"]


def test_a_build_with_no_baseline_is_timed_and_compared_with_nothing(service, base):
    assert ending(base) == ("succeeded",)
    assert base["benchmarks"] == {"measured": 1, "not_run": 0, "same_bytes": 0, "failed": 0}
    (timing,) = timings(service, base, "fill")
    assert (round(timing["nanoseconds"]), timing["verdict"], timing["runs"]) == (100_000, None, 4)


def test_a_slower_kernel_fails_the_gate_after_running_in_turn_with_the_baseline(service, base):
    build = build_timed(service, 103, recipe=GATED, baseline=base["id"])
    assert ending(build) == ("failed", "gate-slower")
    assert "fill (b, default) takes 103.0 µs, and the baseline's 100.0 µs: +3.0%" in said(build)
    assert [each["verdict"] for each in timings(service, build)] == ["slower", "same"]
    sides = re.findall(r"^== (\w+)", service.log(build), re.MULTILINE)
    assert sides == [base["id"], "default", "default", base["id"]] * 2
    assert gate(service, build) == ("failed", 2, 0)


@pytest.mark.parametrize(
    ("cost", "gates", "expected"),
    [
        (101.5, {"slower": "2%"}, ("succeeded",)),
        (90, {"slower": "2%"}, ("succeeded",)),
        (103, {"slower": {"limit": "2 %", "action": "warn"}}, ("succeeded", "gate-slower")),
        (103, {"slower": 2, "waive": [{"kernels": "fi*", "reason": "exact"}]}, ("succeeded",)),
        (103, {"slower": 2, "waive": [{"kernels": "b", "gates": "slower"}]}, ("succeeded",)),
        (103, {"slower": 2, "waive": [{"kernels": "other"}]}, ("failed", "gate-slower")),
    ],
)
def test_the_gate_has_its_limit_action_and_waivers(service, base, cost, gates, expected):
    build = build_timed(service, cost, recipe={"gates": gates}, baseline=base["id"])
    assert ending(build) == expected


def test_a_time_that_is_unsure_is_no_pass(service):
    case = """{"name": "k", "real_time": '$((SRANDOM % 1000 + 1))', "time_unit": "us"}"""
    script = f"""echo '{{"benchmarks": [{case}]}}' > out.json"""
    table = {"run": ["bash", "-c", script], "sources": [], "seconds": 0.01}
    recipe = {"gates": {"slower": "0.001%"}}
    first = build_timed(service, 100, table=table)
    # Four pairs of random times look like a change about once in forty tries.
    for _ in range(6):
        build = build_timed(service, 103, table=table, recipe=recipe, baseline=first["id"])
        if timings(service, build)[0]["verdict"] == "unsure":
            break
    assert ending(build) == ("succeeded", "gate-incomplete")
    assert gate(service, build) == ("not-run", 0, 1) and "`seconds`" in said(build)


def test_the_same_bytes_are_not_run_and_pass_the_gate(service, base):
    edits = {"README.md": "new", "unused.cuh": "// new"}
    build = build_timed(service, 100, edits, recipe=GATED, baseline=base["id"])
    assert (ending(build), build["benchmarks"]["same_bytes"]) == (("succeeded",), 1)
    assert not any(
        step["worker"] for step in service.steps(build).values() if step["kind"] == "benchmark"
    )
    assert timings(service, build) == [] and gate(service, build) == ("passed", 1, 0)


@pytest.mark.parametrize(("edit", "table"), [("sizes.json", {}), ("jit.cu", {"inputs": "*.cu"})])
def test_a_file_that_it_may_read_makes_the_sides_differ(service, base, edit, table):
    build = build_timed(service, 100, {edit: "1"}, table=table, baseline=base["id"])
    assert build["benchmarks"]["measured"] == 1


def test_a_time_is_never_taken_from_an_earlier_run(service, base):
    tested = build_timed(service, 100, recipe={"tests": {"t": shell("true")}})
    for build in (build_timed(service, 100), time_again(service, base), run_later(service, tested)):
        ran = [step for step in service.steps(build).values() if step["worker"]]
        assert [(step["kind"], step["reuse"]) for step in ran] == [("benchmark", None)]
        assert ran[0]["started_at"] > build["created_at"]


def test_variants_with_no_baseline_are_compared_with_the_default_or_as_asked(service):
    flags = {"COST": {"default": "100"}}
    build = build_timed(service, 1, recipe={"flags": flags}, flags={"COST": ["150", "100"]})
    compared = [
        (t["variant"], t["against"]["variant"]) for t in timings(service, build) if t["ratio"]
    ]
    assert compared == [("cost_150", "default")] * 2
    again = time_again(service, build, variant="default", against=f"{build['id']}:cost_150")
    (timing,) = timings(service, again, "fill")
    assert (timing["verdict"], round(timing["ratio"], 3)) == ("faster", 0.667)


def test_with_no_default_variant_the_plainest_is_the_reference(service):
    build = build_timed(service, 100, flags=["A", "COST=150,off"])
    assert {t["against"]["variant"] for t in timings(service, build) if t["ratio"]} == {"a"}


def test_a_benchmark_that_fails_fails_the_build_but_a_baselines_only_warns(service, base):
    broken = build_timed(service, -1, baseline=base["id"])
    assert ending(broken) == ("failed", "benchmark-failed") and "no such size" in said(broken)
    build = build_timed(service, 100, recipe=GATED, baseline=broken["id"])
    assert ending(build) == ("succeeded", "benchmark-not-compared", "gate-incomplete")
    assert gate(service, build) == ("not-run", 0, 1) and build["benchmarks"]["measured"] == 1


@pytest.mark.parametrize(
    ("table", "code"),
    [
        ({"run": ["true"]}, "no-report"),
        ({"run": ["sh", "-c", "echo '{' > out.json"]}, "bad-report"),
        ({"run": ["sleep", "60"], "timeout": 0.3}, "timed-out"),
    ],
)
def test_a_run_that_gives_no_times_says_why(service, table, code):
    assert ending(build_timed(service, 100, table=table | {"sources": []})) == ("failed", code)


def test_a_baseline_that_lacks_the_benchmark_is_named(service, base):
    recipe = GATED | {"benchmarks": {"new": BENCHMARK}}
    build = build_timed(service, 103, recipe=recipe, baseline=base["id"])
    assert ending(build) == ("succeeded", "benchmark-not-compared", "gate-incomplete")


@pytest.mark.parametrize(("table", "status"), [({}, "succeeded"), ({"required": True}, "failed")])
def test_a_case_that_the_baseline_lacks_is_not_passed_in_silence(service, base, table, status):
    renamed = {"bench.cpp": PROGRAM.replace("fill", "fill2")}
    build = build_timed(service, 300, renamed, table=table, recipe=GATED, baseline=base["id"])
    assert ending(build) == (status, "gate-incomplete") and "fill2 (b, default) has no" in said(
        build
    )
    assert gate(service, build)[1:] == (1, 1) and runs(service, build)[0]["is_edited"]


def test_missing_baseline_also_covers_one_that_lacks_the_benchmark(service, base):
    recipe = {"gates": {"slower": 2, "missing_baseline": "fail"}, "benchmarks": {"new": BENCHMARK}}
    assert build_timed(service, 103, recipe=recipe, baseline=base["id"])["status"] == "failed"


def test_a_variant_that_fails_a_test_is_not_timed(service):
    build = build_timed(service, 100, recipe={"tests": {"t": shell("false")}})
    assert [run["outcome"] for run in runs(service, build)] == ["rejected"]


def test_attachments_are_published_and_a_rebuild_still_verifies(service):
    build = build_timed(service, 100, table={"attach": "*.json"})
    assert b"fill" in service.read(build, "test-reports/default/benchmarks/b/out.json")
    check = service.http.post(f"/builds/{build['id']}/verifications", params={"wait": 800}).json()
    assert check["outcome"] == "reproduced", check


def test_history_has_each_build_of_the_project_that_timed_the_kernel(service):
    recipe = {"kernels": LIBRARY, "benchmarks": {"b": BENCHMARK}}
    for name, cost in (("ours", 100), ("theirs", 90), ("ours", 103), ("ours", 100), ("ours", 150)):
        build = service.build(source={"files": files(cost), "name": name}, recipe=recipe)
    (timing,) = timings(service, build, "fill")
    past = service.items(f"/builds/{build['id']}/timings/{timing['number']}/history")
    assert [round(each["timing"]["nanoseconds"] / 1000) for each in past] == [100, 103, 150]


def test_a_percentage_with_no_quotes_gets_its_remedy(service):
    refused = service.refusal(files(1), recipe_text="[gates]\nslower = 2.5%\n")
    assert refused["remedy"] == 'Put it in quotes: "2.5%".'


def test_a_narrowed_build_times_nothing(service):
    build = build_timed(service, 100, only=["k.cu"])
    assert (build["benchmarks"]["not_run"], build["status"]) == (1, "succeeded")
    assert service.http.post(f"/builds/{build['id']}/benchmarks", json={}).status_code == 409


@pytest.mark.parametrize(
    ("recipe", "words"),
    [
        ({"gates": {"slower": "3%"}, "benchmarks": {}}, "no benchmark"),
        ({"gates": {"slower": "3 percent"}}, 'such as "3%"'),
        ({"benchmarks": {"b": {"run": ["x"], "gpu": False}}}, "needs a `report`"),
        ({"benchmarks": {"b": {"sources": ["absent.cu"]}}}, "benchmarks.b.sources"),
        ({"benchmarks": {"b": {"run": ["x"], "when": "NONE"}}}, "'NONE', which is not a flag"),
    ],
)
def test_a_recipe_that_cannot_work_is_refused(service, recipe, words):
    whole = {"kernels": LIBRARY, "benchmarks": {"b": BENCHMARK}} | recipe
    assert words in service.refusal(files(1), recipe=whole)["detail"]
