import json
import subprocess
import sys
import time
import uuid

import pytest
from sqlalchemy import func, select
from support.service import eventually, kernel, running_service

from cukiln.app.retention import roots
from cukiln.app.retention.collect import Collector
from cukiln.app.retention.documents import CollectionRequest
from cukiln.app.service import Service
from cukiln.core.digest import digest_of
from cukiln.core.sources.tree import Entry, Tree
from cukiln.settings import Settings
from cukiln.store.tables import metadata

EVERYTHING = {"keep_days": 1e-9}


@pytest.fixture(scope="module")
def settings(collectable):
    return collectable


@pytest.fixture(scope="module")
def own(settings):
    with running_service(**settings) as started:
        yield started


@pytest.fixture(scope="module")
def inside(own, settings):
    return Service.open(Settings(**settings))


def copying(text=None, pause=0):
    """A build with no compiler in it, whose artifact is its one source."""
    recipe = {"command": {"run": ["sh", "-c", f"sleep {pause}; cp in out"], "artifacts": ["out"]}}
    return {"files": {"in": text or str(uuid.uuid4())}, "recipe": recipe, "archs": []}


def gc(service, **asked):
    return service.http.post("/store/gc", json=asked).raise_for_status().json()


def kept(service):
    return {build["id"] for build in service.items("/builds")}


def cukiln(service, *arguments):
    command = [sys.executable, "-m", "cukiln", *arguments]
    return subprocess.run(command, env=service.env, capture_output=True, text=True)


def test_every_table_is_a_builds_or_is_pruned_or_names_no_blob():
    assert [table.name for table in roots.unplaced_tables()] == []
    assert metadata.tables.keys() >= roots.PRUNED | roots.NAME_NO_BLOB


def test_a_pinned_build_outlives_the_rest_and_still_rebuilds(own, inside):
    files = {"k.cu": f'#include "k.h"\n{kernel()}', "k.h": "// pinned\n"}
    pinned, loose = own.build(files), own.build(**copying())
    hashes, (dropped,) = own.hashes(pinned), own.hashes(loose).values()
    assert cukiln(own, "pin", pinned["id"], "--note", "v1.0").returncode == 0
    assert cukiln(own, "pin").stdout.split() == [pinned["id"], "v1.0"]

    assert gc(own)["removed_builds"] == 0
    preview = json.loads(cukiln(own, "gc", "--keep-days", "1e-9", "--dry-run", "--json").stdout)
    assert (preview["removed_builds"], len(kept(own))) == (1, 2)
    assert "Removed 1 build" in cukiln(own, "gc", "--keep-days", "1e-9").stdout
    assert kept(own) == {pinned["id"]}
    assert inside.blobs.missing([dropped, *hashes.values()]) == {dropped}
    assert cukiln(own, "store", "check").returncode == 0
    assert own.build(files)["compiles"]["reused"] == 1
    source = {"digest": pinned["source"]["digest"]}
    assert own.hashes(own.build(source=source, no_cache=True)) == hashes

    assert cukiln(own, "pin", pinned["id"], "--remove").returncode == 0
    gc(own, **EVERYTHING)
    assert len(inside.blobs.listing()) == 1, "only the store's mark"
    with inside.database.read() as connection:
        for name in roots.PRUNED:
            assert connection.scalar(select(func.count()).select_from(metadata.tables[name])) == 0


def test_a_limit_on_size_drops_the_oldest(own):
    old, new = (own.build(**copying(str(uuid.uuid4()) * 20_000)) for _ in range(2))
    assert gc(own, keep_mb=1)["kept_bytes"] < 1 << 20
    assert kept(own) == {new["id"]}
    assert own.http.get(f"/builds/{old['id']}").status_code == 404
    assert len(own.read(new, *own.hashes(new))) == 720_000


def test_what_comes_into_use_during_a_collection_is_spared(own, inside):
    request = copying()
    first, second = own.build(**request), own.build(**copying())
    hashes = own.hashes(first)
    collector = Collector(inside, CollectionRequest(**EVERYTHING))
    collector.choose()
    assert collector.preview().kept_builds == 0
    # By digest and from the cache, so that it stores neither its sources nor its artifact anew.
    again = own.build(**request | {"files": None, "source": {"digest": first["source"]["digest"]}})
    own.http.put(f"/builds/{second['id']}/pin").raise_for_status()
    collector.remove()
    assert kept(own) == {again["id"], second["id"]}
    assert own.hashes(again) == hashes
    assert own.http.post("/store/check").json()["harmed"] == []
    own.http.delete(f"/builds/{second['id']}/pin")


def test_a_build_under_way_loses_nothing_to_collection(own):
    build = own.submit(**copying("under way", pause=1))
    own.http.put(f"/builds/{build['id']}/pin").raise_for_status()
    eventually(lambda: gc(own, **EVERYTHING) and own.get(build)["finished_at"])
    assert own.read(build, *own.hashes(build)) == b"under way"
    own.http.delete(f"/builds/{build['id']}/pin")


def test_a_new_upload_keeps_the_old_files_that_it_names(inside, settings):
    wanted, unwanted = (inside.blobs.put(uuid.uuid4().bytes) for _ in range(2))
    time.sleep(1.1)
    since = time.time()
    # S3 tells time in whole seconds.
    time.sleep(1.1)
    inside.blobs.put_tree(Tree({"file": Entry("file", *wanted)}))
    lenient = Service.open(Settings(**settings))
    lenient.settings.gc_grace_seconds = time.time() - since
    collector = Collector(lenient, CollectionRequest())
    collector.choose()
    collector.remove()
    assert inside.blobs.missing([wanted.digest, unwanted.digest]) == {unwanted.digest}


def test_the_check_names_the_build_that_damage_harmed_and_a_build_mends_it(own, inside):
    request = copying()
    build, digest = own.build(**request), digest_of(request["files"]["in"].encode())
    file = inside.blobs.path(digest)
    file.chmod(0o644)
    file.write_bytes(b"rot")
    if inside.settings.store_url:
        inside.blobs._upload(digest)
    checked = cukiln(own, "store", "check", "--json")
    found = json.loads(checked.stdout)
    assert (checked.returncode, found["damaged"]) == (1, [digest])
    assert found["harmed"] == [{"build": build["id"], "lost": [*own.hashes(build), "sources"]}]
    own.build(**request)
    assert own.http.post("/store/check").json()["harmed"] == []


def test_only_an_admin_collects_and_limits_are_checked(own):
    token = own.http.post("/tokens", json={"name": "ci", "role": "builder"}).json()["secret"]
    headers = {"Authorization": f"Bearer {token}"}
    assert own.http.post("/store/gc", headers=headers).status_code == 403
    assert own.http.post("/store/gc", json={"keep_days": -1}).status_code == 422
