"""`tune`, and the recipe keys that a matrix of flags needs."""

import pytest
from support.tested import said, shell
from support.timed import LIBRARY, build_timed, ending, files, runs, timings

from cukiln.core.flags.variants import resolve_flags
from cukiln.core.limits import MAX_TUNED_VARIANTS

REJECTS_50 = {"tests": {"t": shell('test "$CUKILN_FLAG_COST" != 50')}}
HUNGRY = """extern "C" __global__ void hungry(float* p) {
  float kept[64];
  for (int i = 0; i < 64; ++i) kept[i] = ((volatile float*)p)[i];
  for (int i = 0; i < 64; ++i) ((volatile float*)p)[i] = kept[63 - i];
}"""
REGISTERS = {"flags": {"REGS": {"nvcc": "-maxrregcount={}"}}}


def test_variants_that_fail_are_dropped_and_the_rest_ranked_with_ties(service):
    costs = ["150", "100", "100.0", "100.1", "50", "-1", "1+"]
    build = build_timed(service, 1, recipe=REJECTS_50, flags={"COST": costs}, tune=True)
    assert ending(build) == ("succeeded", "benchmark-failed", "test-failed", "variant-dropped")
    assert "cost_1+ does not build" in said(build) and "expected an expression" in said(build)
    ranked = [
        (t["flags"]["COST"], t["rank"], t["is_tied"]) for t in timings(service, build, "fill")
    ]
    assert ranked == [("100", 1, True), ("100.0", 1, True), ("100.1", 1, True), ("150", 4, False)]
    outcomes = {run["variant"]: run["outcome"] for run in runs(service, build)}
    assert (outcomes["cost_50"], outcomes["cost_-1"]) == ("rejected", "failed")
    check = service.http.post(f"/builds/{build['id']}/verifications", params={"wait": 800}).json()
    assert check["outcome"] == "reproduced", check


@pytest.mark.parametrize(
    ("costs", "code"), [(["1+", "2+"], "compile-failed"), (["50", "-1"], "nothing-ranked")]
)
def test_tuning_fails_if_no_variant_is_left(service, costs, code):
    status, *codes = ending(
        build_timed(service, 1, recipe=REJECTS_50, flags={"COST": costs}, tune=True)
    )
    assert status == "failed" and code in codes


def test_the_flags_to_copy_include_those_that_all_the_ranked_share(service):
    build = build_timed(service, 1, flags={"COST": ["100", "1+"], "STAGES": "2"}, tune=True)
    assert timings(service, build)[0]["flags"] == {"COST": "100", "STAGES": "2"}


def test_without_tuning_one_broken_variant_fails_the_build(service):
    assert build_timed(service, 1, flags={"COST": ["100", "1+"]})["status"] == "failed"


def test_tuning_takes_hundreds_of_variants_and_a_build_does_not(service):
    asked = {"recipe": {"kernels": LIBRARY, "benchmarks": {"b": {"run": ["x"]}}}, "dry_run": True}
    asked["flags"] = {"A": list(range(20)), "B": list(range(20))}
    assert len(service.post(files(1), tune=True, **asked).json()["variants"]) == 400
    assert "cukiln tune" in service.refusal(files(1), **asked)["cause"]
    assert len(resolve_flags({"A": range(512)}, {}, [], MAX_TUNED_VARIANTS).variants) == 512


@pytest.mark.parametrize(
    "build_by",
    [
        {"kernels": {"k": {"sources": ["k.cu"]}}},
        {"command": {"run": ["nvcc", "-cubin", "-arch=sm_80", "k.cu"], "artifacts": ["k.cubin"]}},
    ],
)
def test_a_flag_may_stand_for_options_of_nvcc(service, build_by):
    build = service.build({"k.cu": HUNGRY}, recipe=REGISTERS | build_by, flags=["REGS=32,off"])
    used = {k["variant"]: k["registers"] for k in service.items(f"/builds/{build['id']}/kernels")}
    assert used["regs_32"] == 32 and used["default"] > 64 and ending(build) == ("succeeded",)


def test_such_a_flag_may_not_name_an_arch(service):
    recipe = {"flags": {"X": {"nvcc": "{}"}}, "kernels": LIBRARY}
    refused = service.refusal(files(1), recipe=recipe, flags=["X=-O3 -arch=sm_90"])
    assert "--arch" in refused["remedy"]


def test_a_table_with_when_is_only_for_the_variants_that_have_the_flag(service):
    program = {"when": "CHECK", "sources": ["k.cu", "main.cpp"], "outputs": ["program"]}
    recipe = {
        "flags": {"CHECK": {}},
        "kernels": LIBRARY | {"check.exe": program},
        "tests": {"t": {"when": "CHECK", "run": ["cukiln-out/check.exe/check.exe"]}},
    }
    sources = files(7) | {"main.cpp": "double cost(); int main() { return cost() != 7; }"}
    both = service.build(sources, recipe=recipe, flags=["CHECK=on,off"])
    assert [path for path in service.hashes(both) if "exe" in path] == ["check/check.exe/check.exe"]
    assert (both["tests"]["passed"], ending(both)) == (1, ("succeeded",))
    assert list(service.hashes(service.build(sources, recipe=recipe))) == ["default/k/libk.a"]
