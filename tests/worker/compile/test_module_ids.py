"""One source with no external definition, as several relocatable objects of one program."""

import uuid

import pytest
from support.service import kernel

from cukiln_worker.roots.root import LOCAL_NVCC

NO_EXTERNAL = """\
namespace {
__global__ void tile(int* p) { *p = TILE; }
struct Start { Start() { tile<<<1, 1>>>(0); } } start;
}
"""
SCRIPT = """\
compile() { $0 -arch=sm_80 -dc tile.cu "$@"; }
compile -DTILE=16 -o 16.o
compile -DTILE=16 -o again.o
compile -DTILE=32; mv tile.o 32.o
compile -DTILE=64; mv tile.o 64.o
$0 -arch=sm_80 -dlink 16.o again.o 32.o 64.o -o linked.o
"""


def recipe(script, nvcc="nvcc", **more):
    return {"command": {"run": ["sh", "-ec", script, nvcc], "artifacts": ["*.o"]}, **more}


def unseen(text):
    return f"namespace unseen_{uuid.uuid4().hex} {{}}\n{text}"


@pytest.mark.system
def test_they_link_and_have_the_same_bytes_in_place_cold_and_from_cached_phases(service):
    files = {"tile.cu": unseen(NO_EXTERNAL)}
    in_place = service.hashes(service.build(files, recipe=recipe(SCRIPT, LOCAL_NVCC)))
    assert len(set(in_place.values())) == 5
    assert service.hashes(service.build(files, recipe=recipe(SCRIPT))) == in_place
    warm = service.build({"tile.cu": files["tile.cu"] + "// More.\n"}, recipe=recipe(SCRIPT))
    assert service.hashes(warm) == in_place
    assert [s["reuse"] for s in service.steps(warm).values() if s["source"]] == ["steps"] * 4


def test_two_tables_of_kernels_get_two_ids(service):
    table = {"sources": "tile.cu", "rdc": True, "outputs": "ptx"}
    kernels = {name: table | {"nvcc": [f"-DTILE=1,UNUSED_{name}"]} for name in "ab"}
    for version, ids in ((1, 1), (2, 2)):
        asked = {"kernels": kernels, "sandbox": version}
        build = service.build({"tile.cu": unseen(NO_EXTERNAL)}, recipe=asked)
        assert len(set(service.hashes(build).values())) == ids


@pytest.mark.system
def test_other_sources_keep_their_bytes_and_share_their_phases(service):
    script = "for n in 1 2; do nvcc -arch=sm_80 -dc k.cu -o $n.o; done"
    files = {"k.cu": kernel()}
    first, newest = (service.build(files, recipe=recipe(script, sandbox=n)) for n in (1, 2))
    assert service.hashes(first) == service.hashes(newest)
    assert service.steps(newest)["default/command@2.o"]["reuse"] == "steps"
