from support.forge import lfs_pointer
from support.service import kernel

MODULES = {".gitmodules": '[submodule "a"]\r\n\tpath = third/lib\r\n\turl = ../lib\r\n'}


def problems(build):
    return {problem["code"]: problem for problem in build["problems"]}


def test_an_empty_submodule_is_named_beside_the_missing_header(service):
    build = service.submit(MODULES | {"k.cu": '#include "third/lib/lib.h"\n'}, wait=800)
    gap = problems(build)["empty-submodule"]
    assert build["status"] == "failed" and gap["severity"] == "error"
    assert "third/lib" in gap["message"] and "git submodule update" in gap["remedy"]


def test_an_empty_submodule_is_named_when_it_leaves_nothing_to_build(service):
    recipe = {"kernels": {"k": {"sources": ["third/lib/*.cu"]}}}
    assert service.refusal(MODULES, recipe=recipe)["code"] == "empty-submodule"


def test_a_source_that_is_an_lfs_pointer_is_named(service):
    gap = problems(service.submit({"k.cu": lfs_pointer(b"a kernel")}, wait=800))["lfs-pointer"]
    assert gap["severity"] == "error" and "k.cu" in gap["message"] and "lfs pull" in gap["remedy"]


def test_a_gap_that_broke_nothing_is_only_a_warning(service):
    files = MODULES | {"k.cu": kernel("not code"), "weights.bin": lfs_pointer(b"weights")}
    found = problems(service.submit(files, wait=800))
    assert {found[code]["severity"] for code in ("empty-submodule", "lfs-pointer")} == {"warning"}
    filled = service.post(MODULES | {"third/lib/k.cu": ""}, dry_run=True).json()
    assert filled["problems"] == []
