"""What a driver's compiles see of a changing /src, and what its snapshots leave in the store."""

import io
import tarfile

import pytest
from support.service import eventually, kernel, running_service

from cukiln.app.service import Service
from cukiln.core.digest import digest_of
from cukiln.core.sources.tree import Entry, Tree
from cukiln.settings import Settings

READS_VALUE = '*(int*)out =\n#include "value.h"\n;'
MAPPING = """\
import ctypes, mmap, os, subprocess

def compile(name):
    subprocess.run(["nvcc", "-arch=sm_80", "-ptx", "k.cu", "-o", name], check=True)

compile("1111.ptx")
file = os.open("value.h", os.O_RDWR)
with mmap.mmap(file, 4) as view:
    view[:] = b"2222"
compile("2222.ptx")
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
address = libc.mmap(None, 4, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED, file, 0)
os.close(file)
ctypes.memmove(address, b"3333", 4)
compile("3333.ptx")
"""


@pytest.fixture(scope="module")
def settings(collectable):
    return collectable | {"action_output_mb": 20}


@pytest.fixture(scope="module")
def own(settings):
    with running_service(**settings) as started:
        yield started


def shell_recipe(script, *artifacts):
    return {"command": {"run": ["sh", "-c", script], "artifacts": artifacts}}


def collect_until_gone(own, blobs, content):
    # S3 tells time in whole seconds, so a new blob may outlive the first collection.
    eventually(lambda: own.http.post("/store/gc", json={}) and blobs.missing([digest_of(content)]))


def check_mapped_writes(service):
    files = {"run.py": MAPPING, "value.h": "1111", "k.cu": kernel(READS_VALUE)}
    recipe = shell_recipe("python3 run.py", "*.ptx")
    build = service.build(files, recipe=recipe, archs=[])
    for value in ("1111", "2222", "3333"):
        assert value.encode() + b";" in service.read(build, f"default/{value}.ptx")


def test_a_compile_sees_what_was_written_through_a_memory_map(service):
    check_mapped_writes(service)


@pytest.mark.system
def test_it_sees_that_under_docker_too(docker_host, tmp_path):
    with running_service(tmp_path, env={"DOCKER_HOST": docker_host}, executor="docker") as other:
        check_mapped_writes(other)


def test_snapshots_count_towards_the_output_limit(own, settings):
    blobs = Service.open(Settings(**settings)).blobs
    script = "head -c 8M /dev/zero > big; for n in 1 2 3 4 5 6; do nvcc -c h.c; echo >> big; done"
    build = own.submit({"h.c": "int x;"}, wait=800, recipe=shell_recipe(script, "h.o"), archs=[])
    (problem,) = build["problems"]
    assert (build["status"], problem["code"]) == ("failed", "too-much-output")
    assert "CUKILN_ACTION_OUTPUT_MB" in problem["remedy"]
    assert 16 << 20 < sum(blob.size for blob in blobs.listing().values()) < 20 << 20
    collect_until_gone(own, blobs, bytes(8 << 20) + b"\n")
    assert sum(blob.size for blob in blobs.listing().values()) < 1 << 20


def test_collection_leaves_a_large_build_its_sources_and_what_its_compiles_read(own, settings):
    blobs = Service.open(Settings(**settings)).blobs
    files = {f"docs/{n}.txt": f"{n}" for n in range(300)} | {"k.cu": kernel(READS_VALUE)}
    script = (
        "mkdir made; echo 4242 > made/value.h; ln -s made include; echo unread > made/other; "
        "nvcc -arch=sm_80 -Iinclude -cubin k.cu"
    )
    build = own.build(files, recipe=shell_recipe(script, "k.cubin"))
    collect_until_gone(own, blobs, b"unread\n")
    checked = own.http.post("/store/check").json()
    assert (checked["damaged"], checked["harmed"]) == ([], [])

    url = f"/builds/{build['id']}"
    (row,) = own.items(f"{url}/kernels")
    listing = f"{url}/kernels/{row['number']}/ptx"
    assert "4242" in eventually(lambda: own.http.get(listing).raise_for_status().json()["text"])
    eventually(lambda: own.http.post(f"{url}/kernels/spills").json()["status"] == "ready")
    assert next(own.items(f"{url}/kernels"))["spill_stores"] == 0

    flat = Tree({p: Entry("file", digest_of(t.encode()), len(t)) for p, t in files.items()})
    assert build["source"]["digest"] == digest_of(flat.encode())
    bundle = own.http.get(f"{url}/bundle").raise_for_status().content
    with tarfile.open(fileobj=io.BytesIO(bundle)) as tar:
        assert flat.encode() in [tar.extractfile(each).read() for each in tar if each.isfile()]


def test_a_listing_of_an_untraced_compile_says_that_its_files_were_collected(own, settings):
    blobs = Service.open(Settings(**settings)).blobs
    # Not named as a header, since those are kept for editors.
    script = "echo 777 > value.txt; nvcc -arch=sm_80 -cubin k.cu"
    recipe, source = shell_recipe(script, "k.cubin"), kernel(READS_VALUE.replace(".h", ".txt"))
    build = own.build({"k.cu": source}, recipe=recipe, no_cache=True)
    collect_until_gone(own, blobs, b"777\n")
    (row,) = own.items(f"/builds/{build['id']}/kernels")
    answer = own.http.get(f"/builds/{build['id']}/kernels/{row['number']}/ptx")
    assert answer.status_code == 404
    assert "no longer stored" in answer.text
