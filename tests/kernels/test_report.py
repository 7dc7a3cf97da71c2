import csv
import io
import re

import pytest
from kernels.workshop import SPILLING, VARIED, kernels_of, recipe
from support.service import kernel

FIGURES = ("registers", "spill_stores", "spill_loads", "stack_bytes")
NOTED = r"""
__device__ __noinline__ void callee(volatile float* data) {
  float held[48];
  for (int i = 0; i < 48; ++i) held[i] = data[i];
  for (int i = 0; i < 48; ++i) data[i] = held[47 - i];
}
extern "C" __global__ void __launch_bounds__(1024, 2) caller(float* data) { callee(data); }
extern "C" __global__ void serial(float* out, long a, long b) {
  float d[4] = {};
  asm volatile("wgmma.fence.sync.aligned;");
  for (int i = 0; i < out[9]; ++i) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0,%1,%2,%3},%4,%5,1,1,1,0,0;"
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"(a), "l"(b));
    d[0] += out[i];
  }
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;");
  out[0] = d[0] + d[1] + d[2] + d[3];
}
"""


@pytest.fixture(scope="module")
def quiet(service):
    """Device-linked, with PTX, and with no -Xptxas=-v."""
    table = recipe(nvcc=[], outputs=["object", "shared"], rdc=True)
    return service.build({"=k.cu": VARIED + SPILLING}, recipe=table, archs=["8.0+PTX"])


def test_the_report_has_each_kernel_for_each_arch_and_variant_as_ptxas_tells_it(service, matrix):
    rows = kernels_of(service, matrix)
    assert len(rows) == 10
    for row in rows:
        step = {"step": row["artifact"]}
        log = service.http.get(f"/builds/{matrix['id']}/log", params=step).text
        said = re.search(rf"for {row['symbol']}\n\D+(\d+)\D+(\d+)\D+(\d+)\D+(\d+) registers", log)
        assert [row[name] for name in FIGURES] == [int(said[n]) for n in (4, 2, 3, 1)]
    spilling = kernels_of(service, matrix, spilling=True, variant="heavy", arch="9.0")
    assert [row["name"] for row in spilling] == ["always(float*)", "sometimes(float*)"]


def test_a_cached_build_reports_the_same_spills(service, matrix):
    flags = {"HEAVY": [True, False]}
    again = service.build({"k.cu": SPILLING}, recipe=recipe(), archs=["80", "90"], flags=flags)
    assert again["compiles"]["reused"] == 4
    assert kernels_of(service, again) == kernels_of(service, matrix)


@pytest.mark.parametrize("sort", ["registers", "code_bytes", "occupancy"])
@pytest.mark.parametrize("descending", [False, True])
def test_pages_in_any_order_hold_each_kernel_once(service, matrix, sort, descending):
    everything = kernels_of(service, matrix)
    everything.sort(key=lambda row: (row[sort], row["number"]), reverse=descending)
    assert kernels_of(service, matrix, sort=sort, descending=descending, limit=3) == everything


def test_filters_take_text_as_text_and_bad_ones_are_refused(service, matrix):
    assert len(kernels_of(service, matrix, search="SOMETIMES(")) == 4
    assert kernels_of(service, matrix, search="%") == []
    url = f"/builds/{matrix['id']}/kernels"
    assert "heavy" in service.http.get(url, params={"variant": "havy"}).json()["remedy"]
    for bad in ({"cursor": "OTk5"}, {"sort": "name; --"}, {"arch": "pentium"}):
        assert service.http.get(url, params=bad).status_code == 422


def test_occupancy_is_for_the_launch_bound_or_the_launch_that_is_asked(service, matrix):
    def always(**launch):
        [row] = kernels_of(service, matrix, search="always", arch="80", variant="heavy", **launch)
        return row["block_size"], row["occupancy"], row["limited_by"]

    assert always()[:2] == (1024, 100)
    assert always(block_size=128, dynamic_shared=80_000) == (128, 12.5, ["shared memory"])


def test_spills_are_measured_on_demand_with_no_change_to_an_artifact(service, shell, quiet):
    hashes, listed = service.hashes(quiet), len(list(service.items("/builds")))
    before = shell.json("kernels", quiet["id"], "--arch", "80")
    assert [row["spill_stores"] for row in before["items"]] == [None] * 5
    assert before["summary"]["spills_unknown"] == 5
    after = shell.json("kernels", quiet["id"], "--measure-spills", "--arch", "80")
    assert {row["name"]: row["spill_stores"] > 0 for row in after["items"]} == {
        "(anonymous namespace)::hidden(double*)": False,
        "always(float*)": True,
        "plain": False,
        "sometimes(float*)": False,
        "void tiled<64>(float*)": False,
    }
    assert service.hashes(quiet) == hashes
    assert len(list(service.items("/builds"))) == listed


def test_a_source_named_like_a_formula_stays_text_in_the_csv(service, shell, quiet):
    text = shell.run("kernels", quiet["id"], "--csv").stdout
    rows = list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))
    assert [row["name"] for row in rows] == [row["name"] for row in kernels_of(service, quiet)]
    assert {row["source"] for row in rows} == {"'=k.cu"}


def test_bytes_are_told_by_arch_and_by_kernel(service, quiet):
    summary = service.http.get(f"/builds/{quiet['id']}/kernels/summary").json()
    library = summary["largest_artifacts"][0]
    assert library["path"] == "default/k/libk.so"
    assert 0 < sum(library["bytes_by_arch"].values()) < library["size"]
    assert [total["arch"] for total in summary["totals"]] == ["sm_80", "compute_80"]
    for total in summary["totals"]:
        rows = kernels_of(service, quiet, arch=total["arch"])
        assert total["code_bytes"] == sum(row["code_bytes"] for row in rows)


def test_a_kernels_sass_and_ptx_are_listed_on_demand(service, shell, matrix):
    [row] = kernels_of(service, matrix, search="always", arch="90", variant="default")
    sass = shell.run("kernels", matrix["id"], "--sass", row["number"]).stdout
    assert len(re.findall(r"/\*[0-9a-f]{4}\*/", sass)) == row["code_bytes"] // 16
    assert "STL" in sass
    url = f"/builds/{matrix['id']}/kernels/{row['number']}/ptx"
    ptx = service.http.get(url, params={"wait": 120}).json()["text"]
    assert ptx.startswith(f".entry {row['symbol']}(")


def test_a_makefiles_program_is_reported_from_its_compiles(service):
    makefile = "app: k.o\n\tnvcc k.o -o app\nk.o: k.cu\n\tnvcc -arch=sm_80 -Xptxas=-v -c k.cu\n"
    files = {"Makefile": makefile, "k.cu": SPILLING + "int main() {}"}
    build = service.build(files, recipe={"make": {"artifacts": ["app"]}}, archs=[])
    [row] = kernels_of(service, build, spilling=True)
    assert (row["name"], row["source"], row["artifact"]) == (
        "always(float*)",
        "k.cu",
        "default/app",
    )


def test_ptxas_notes_and_a_callees_spills_reach_their_kernel(service):
    build = service.build({"k.cu": NOTED}, recipe=recipe(), archs=["90a"])
    caller, serial = kernels_of(service, build)
    assert (caller["spill_stores"] == 0, caller["callee_spill_stores"] > 0) == (True, True)
    assert [row["name"] for row in kernels_of(service, build, spilling=True)] == ["caller"]
    assert any("warpgroup.wait is injected" in note for note in serial["notes"])


def test_thousands_of_kernels_are_paged_and_a_damaged_artifact_is_named(service):
    entries = "".join(f".entry k{n}() {{ {'ret; ' * (n % 7 + 1)}}}\n" for n in range(5000))
    text = f".version 8.0\n.target sm_80\n{entries}"
    files = {"k.cu": SPILLING, "many.ptx": text, "short.ptx": text[:-9]}
    copy = {"run": ["sh", "-c", "mkdir ptx; cp *.ptx ptx"], "inputs": ["*.ptx"]}
    generate = {"copy": copy | {"outputs": ["ptx"], "artifacts": ["ptx"]}}
    build = service.build(files, recipe=recipe() | {"generate": generate})
    rows = kernels_of(service, build, arch="compute_80", sort="code_bytes", limit=1000)
    assert sorted(row["name"] for row in rows) == sorted(f"k{n}" for n in range(5000))
    assert [row["code_bytes"] for row in rows] == sorted(row["code_bytes"] for row in rows)
    [problem] = service.http.get(f"/builds/{build['id']}/kernels/summary").json()["problems"]
    assert "short.ptx is left out" in problem["message"]


def test_a_build_that_has_not_ended_has_no_report(service):
    slow = recipe() | {"generate": {"slow": {"run": ["sleep", "600"], "outputs": ["x"]}}}
    build = service.submit({"k.cu": kernel()}, recipe=slow)
    try:
        assert service.http.get(f"/builds/{build['id']}/kernels").status_code == 409
    finally:
        service.http.post(f"/builds/{build['id']}/cancel")
    assert kernels_of(service, build) == []
