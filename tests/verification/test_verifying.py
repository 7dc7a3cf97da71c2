import json
import sqlite3
import uuid
from contextlib import closing

import pytest
from support.service import eventually, kernel, running_service

from cukiln.store.blobs import BlobStore
from cukiln_worker.jobs.workspaces import Workspaces

GENERATED = """
[generate.stamp]
run = ["sh", "-c", '''mkdir made; echo "#define STAMP {stamp}" > made/stamp.h # {unique}''']
outputs = ["made"]

[kernels.k]
sources = ["k.cu"]
include = ["made"]
outputs = ["{output}"]
"""
RANDOM = "$(od -An -N4 -tu4 /dev/urandom)u"
STAMPED = """#include "stamp.h"
extern "C" __global__ void steady(unsigned* out) { *out = 1; }
extern "C" __global__ void stamped(unsigned* out) { *out = STAMP; }
"""


def stamped(stamp, output="cubin"):
    recipe = GENERATED.format(stamp=stamp, output=output, unique=uuid.uuid4().hex)
    return {"cukiln.toml": recipe, "k.cu": STAMPED}


@pytest.fixture
def own_service(tmp_path):
    with running_service(tmp_path / "own") as started:
        yield started


def verify(service, build, wait=800):
    response = service.http.post(f"/builds/{build['id']}/verifications", params={"wait": wait})
    assert response.status_code == 202, response.text
    return response.json()


def test_a_build_reproduces_with_no_cache_and_that_is_recorded(shell, service, built):
    report = shell.json("verify", built["id"])
    assert (report["outcome"], report["artifacts"], report["evicted"]) == ("reproduced", 1, 0)
    assert service.get({"id": report["rebuild"]})["compiles"] == {
        "total": 1,
        "done": 1,
        "reused": 0,
    }
    assert service.get(built)["verification"]["outcome"] == "reproduced"


def test_planted_randomness_is_caught_and_traced_to_its_member_arch_and_kernel(shell, service):
    build = service.build(stamped(RANDOM, "archive"))
    told = shell.run("verify", build["id"], status=1)
    (line,) = (line for line in told.stdout.splitlines() if "kernel stamped" in line)
    assert line.startswith("  member k")
    assert "section .nv_fatbin, cubin for sm_80, kernel stamped: other machine code" in line
    assert "steady" not in told.stdout
    assert "EVICTED" in told.stderr
    after = service.get(build)
    assert after["verification"]["outcome"] == "differs"
    assert "not-reproducible" in {problem["code"] for problem in after["problems"]}


def test_a_leaked_pid_shows_although_a_sandbox_numbers_its_own(service):
    build = service.build(stamped("$$"))
    verify(service, build, wait=0)
    # Nobody asks for this verification again.
    assert eventually(lambda: service.get(build)["verification"])["outcome"] == "differs"


def test_a_rebuild_gets_a_folder_that_no_earlier_build_used(tmp_path):
    def folder(apart):
        with workspaces.borrow(apart) as workspace:
            return workspace.root

    workspaces = Workspaces(tmp_path / "work", "worker")
    ordinary, first, first_again, second = map(folder, (None, 1, 1, 2))
    assert first == first_again
    assert len({ordinary, first, second}) == 3


def test_a_poisoned_cache_entry_is_evicted(service):
    files = {"k.cu": kernel()}
    honest = service.build(files)
    ((path, digest),) = service.hashes(honest).items()
    poison = BlobStore(service.home / "blobs").put(service.read(honest, path)[:-1] + b"\xff")
    with closing(sqlite3.connect(service.home / "cukiln.db", timeout=60)) as database, database:
        for table in ("action_cache", "compile_cache"):
            swap = f"UPDATE {table} SET result = replace(result, ?, ?) WHERE instr(result, ?)"
            database.execute(swap, (digest, poison.digest, digest))
    poisoned = service.build(files)
    assert service.hashes(poisoned) == {path: poison.digest}

    report = verify(service, poisoned)
    assert report["outcome"] == "differs"
    assert report["evicted"] >= 1
    assert "cache-evicted" in {problem["code"] for problem in service.get(poisoned)["problems"]}
    assert service.hashes(service.build(files)) == {path: digest}


def test_a_rebuild_that_fails_is_not_a_difference(service):
    # Only the first process of a sandbox has so low a pid.
    build = service.build(stamped("$([ $$ -le 4 ] && echo 1 || echo undeclared)"))
    report = verify(service, build)
    assert (report["outcome"], report["differences"]) == ("could-not-build", [])
    assert "undeclared" in report["problems"][0]["message"]


def test_a_rebuild_of_a_bundle_is_never_signed(shell, service, bundle, key_file):
    (shell.folder / "b.tar").write_bytes(bundle)
    report = shell.json("verify", "b.tar", "--key", key_file, "--rebuild")
    assert report["outcome"] == "reproduced"
    refusal = service.http.get(f"/builds/{report['rebuild']}/provenance")
    assert (refusal.status_code, refusal.json()["code"]) == (409, "never-signed")
    unsigned = shell.json("get", report["rebuild"], "--bundle")["bundle"]
    assert shell.json("verify", unsigned, status=1)["code"] == "unsigned-bundle"

    lock = json.loads(BlobStore(service.home / "blobs").get(report["request"]["toolchain"]))
    request = report["request"] | {"variants": {"../up": {}}}
    assert (
        service.http.post("/rebuilds", json={"request": request, "lock": lock}).status_code == 422
    )


@pytest.mark.system
def test_a_bundle_rebuilds_on_a_service_that_never_saw_it(shell, service, key_file, tmp_path):
    sources = {"k.cu": kernel()}
    shell.write({"checkout/k.cu": sources["k.cu"]})
    shell.run("get", service.build(sources)["id"], "--bundle", "--out", "bare.tar")
    shell.run(
        "get", service.build(stamped(RANDOM))["id"], "--bundle", "--sources", "--out", "r.tar"
    )
    with running_service(tmp_path / "elsewhere") as other:
        asked = ("--key", key_file, "--rebuild")
        assert (
            shell.json("verify", "bare.tar", *asked, env=other.env, status=2)["code"] == "no-source"
        )
        told = shell.run("verify", "bare.tar", *asked, "--source", "checkout", env=other.env)
        assert "reproduced" in told.stdout
        told = shell.run("verify", "r.tar", *asked, env=other.env, status=1)
        assert "sm_80, kernel stamped: other machine code" in told.stdout


@pytest.mark.system
def test_a_rebuild_goes_to_another_worker_but_does_not_wait_for_a_dead_one(own_service):
    service, files = own_service, {f"k{n}.cu": kernel() for n in range(3)}
    service.build(files)
    cached, (first,) = service.build(files), service.items("/workers")
    with service.worker(jobs=1) as second:
        eventually(lambda: len(list(service.items("/workers"))) == 2)
        report = verify(service, cached)
        assert report["outcome"] == "reproduced"
        assert report["original_on"]["workers"] == [first["name"]]
        assert first["name"] not in report["rebuilt_on"]["workers"]
        second.kill()
    assert verify(service, cached)["rebuilt_on"]["workers"] == [first["name"]]


@pytest.mark.system
def test_a_make_build_reproduces_and_evicts_nothing(service):
    makefile = "k.cubin: k.cu\n\tnvcc -cubin -arch=sm_80 -o $@ $<\n"
    recipe = '[make]\nartifacts = ["k.cubin"]'
    build = service.build({"Makefile": makefile, "k.cu": kernel(), "cukiln.toml": recipe})
    report = verify(service, build)
    assert (report["outcome"], report["evicted"], report["problems"]) == ("reproduced", 0, [])
    assert service.get({"id": report["rebuild"]})["compiles"]["reused"] == 0


@pytest.mark.system
def test_the_attention_sample_verifies(service):
    build = service.build(recipe="attention", only=["attention_h32.cu"])
    report = verify(service, build)
    assert report["outcome"] == "reproduced"
    assert report["artifacts"] == len(service.hashes(build)) >= 2


@pytest.mark.system
def test_a_rebuild_prefers_another_executor(docker_host, tmp_path):
    settings = {"env": {"DOCKER_HOST": docker_host}, "executor": "bubblewrap"}
    with running_service(tmp_path / "own", **settings) as service:
        build = service.build(stamped("7", "archive"))
        with service.worker(executor="docker"), service.worker():
            eventually(lambda: len(list(service.items("/workers"))) == 3)
            report = verify(service, build)
    assert report["outcome"] == "reproduced"
    assert report["original_on"]["executors"] == ["bubblewrap"]
    assert report["rebuilt_on"]["executors"] == ["docker"]
