import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from support.cable import Cable
from support.service import clean_environment, eventually, kernel, running_service

from cukiln.app.browsing import build_search
from cukiln.app.paging import Paging
from cukiln.app.service import Service
from cukiln.core.limits import MIB
from cukiln.core.problems import CukilnError
from cukiln.settings import Settings
from cukiln.store.blobs import BlobLostError
from cukiln.store.database import Database
from cukiln.store.outage import OutageError

system = pytest.mark.system


def refusal(joining=False, **settings):
    with pytest.raises(CukilnError) as caught:
        Service.open(Settings(**settings), joining=joining)
    return caught.value


@pytest.mark.parametrize(
    ("setting", "url", "said"),
    [
        ("store_url", "ftp://bucket", "s3://BUCKET"),
        ("store_url", "s3://key:hush@bucket?endpiont=x", "Did you mean endpoint?"),
        ("store_url", "s3://key:hush@bucket?endpoint=nowhere", "https://"),
        ("database_url", "mysql://user:hush@host/name", "postgresql://"),
    ],
)
def test_a_bad_url_is_refused_without_its_password(tmp_path, setting, url, said):
    error = refusal(home=tmp_path, **{setting: url})
    assert (error.code, said in str(error), "hush" in str(error)) == ("bad-setting", True, False)


def test_a_bucket_without_keys_is_refused_before_a_client_is_made(tmp_path, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID", raising=False)
    # So that no client could look for keys, even if the guard failed.
    monkeypatch.setattr("cukiln.store.bucket.S3Store", None)
    assert "credentials=machine" in refusal(home=tmp_path, store_url="s3://bucket").remedy


def test_a_local_service_loads_neither_driver(tmp_path):
    script = """import sys, cukiln.api.application, cukiln.app.service as s, cukiln.settings as t
s.Service.open(t.Settings(home=sys.argv[1])); print({"obstore", "psycopg"} & sys.modules.keys())"""
    command = [sys.executable, "-c", script, tmp_path]
    assert subprocess.check_output(command, env=clean_environment(), text=True) == "set()\n"


@system
def test_two_apis_and_a_worker_that_share_no_disk_give_the_local_bytes(
    tmp_path, service, postgres, seaweed, redis_server
):
    farm = {"database_url": postgres.new_database(), "store_url": seaweed.new_store()}
    farm |= {"broker_url": redis_server.url, "keep_packages": False}
    files = {"k.cu": kernel(), "notes.txt": "a\0b"}
    with (
        running_service(tmp_path / "one", "--no-worker", **farm) as one,
        running_service(tmp_path / "two", "--no-worker", **farm) as two,
        one.worker(home=tmp_path / "worker"),
    ):
        build = two.finish(one.submit(files))
        assert two.hashes(build) == service.hashes(service.build(files)) != {}
        (path,) = two.hashes(build)
        assert one.read(build, path) == two.read(build, path)
        assert two.submit(files)["status"] == "succeeded"
        assert two.submit(files | {"other.txt": ""})["status"] == "succeeded"
        assert len(list(one.items(f"/builds/{build['id']}/kernels"))) == 1
        assert one.http.get(f"/builds/{build['id']}/bundle").is_success
        broken = one.submit({"k.cu": "#error \0 no"}, wait=300)
        assert broken["status"] == "failed"


@system
def test_a_worker_joins_only_a_farm_of_its_own_schema_and_store(tmp_path, postgres, seaweed):
    url = postgres.new_database()
    farm = {"home": tmp_path, "database_url": url, "store_url": seaweed.new_store()}
    assert refusal(joining=True, **farm).code == "empty-database"
    Service.open(Settings(**farm))
    Service.open(Settings(**farm), joining=True)
    assert refusal(joining=True, home=tmp_path, database_url=url).code == "another-store"
    for schema, code in (("9999", "newer-database"), ("0000", "older-database")):
        with psycopg.connect(url) as connection:
            connection.execute("UPDATE alembic_version SET version_num = %s", [schema])
        assert refusal(joining=True, **farm).code == code
    env = clean_environment() | {f"CUKILN_{key.upper()}": str(farm[key]) for key in farm}
    worker = subprocess.run(
        [sys.executable, "-m", "cukiln", "worker"], env=env, capture_output=True, timeout=120
    )
    assert (worker.returncode, b"has schema 0000" in worker.stderr) == (3, True)


@system
def test_a_frozen_writer_loses_its_lock(postgres):
    url = postgres.new_database()
    script = """import os, sys, signal
from cukiln.store import database, postgres
postgres.SILENT_SECONDS = 1
try:
    with database.Database(sys.argv[1]).write("name"):
        print(flush=True)
        os.kill(os.getpid(), signal.SIGSTOP)
except database.DatabaseDownError:
    sys.exit(7)"""
    with subprocess.Popen([sys.executable, "-c", script, url], stdout=subprocess.PIPE) as frozen:
        try:
            frozen.stdout.readline()
            with Database(url).write("name"):
                assert frozen.poll() is None
        finally:
            frozen.send_signal(signal.SIGCONT)
    assert frozen.returncode == 7


@system
def test_the_cache_is_bounded_and_the_bucket_keeps_what_it_drops(tmp_path, seaweed, monkeypatch):
    monkeypatch.setattr("cukiln.store.bucket_blobs.IN_USE_SECONDS", 0.5)
    settings = Settings(home=tmp_path, store_url=seaweed.new_store(), blob_cache_mb=1)
    blobs, contents = Service.open(settings).blobs, [os.urandom(MIB // 3) for _ in range(5)]
    digests = []
    for content in contents:
        time.sleep(0.3)
        digests.append(blobs.put(content).digest)
    assert sum(file.stat().st_size for file in blobs.root.glob("??/*")) <= MIB
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(blobs.get, digests)) == contents


@system
def test_damage_in_the_bucket_is_a_loss_and_an_outage_is_not(tmp_path, seaweed):
    with Cable(seaweed.port) as cable:
        url = seaweed.new_store(cable.url)
        writer, reader = (
            Service.open(Settings(home=tmp_path / name, store_url=url)).blobs for name in "ab"
        )
        with writer.batch():
            good, *bad = (writer.put(bytes([number]) * 99).digest for number in range(3))
        for digest in bad:
            file = writer.path(digest)
            file.chmod(0o644)
            file.write_bytes(b"x" * 99)
            writer._upload(digest)
        cable.cut()
        with pytest.raises(OutageError):
            reader.lost([good])
        cable.mend()

        def lost():
            try:
                return reader.lost([good, bad[0]])
            except OutageError:
                return None

        assert eventually(lost) == {bad[0]}
        with pytest.raises(BlobLostError):
            reader.get(bad[1])
        assert reader.missing([good, *bad]) == set(bad)


@system
def test_a_slow_link_to_the_bucket_is_no_outage_and_a_silent_one_is(tmp_path, seaweed, monkeypatch):
    # A new server may take seconds over its first upload.
    Service.open(Settings(home=tmp_path / "first", store_url=seaweed.new_store()))
    monkeypatch.setattr("cukiln.store.bucket.SILENCE_SECONDS", 1)
    monkeypatch.setattr("cukiln.store.bucket._PART_BYTES", 5 * MIB)
    with Cable(seaweed.port, bytes_per_second=3 * MIB) as cable:
        url, content = seaweed.new_store(cable.url), os.urandom(7 * MIB)
        writer, reader = (
            Service.open(Settings(home=tmp_path / name, store_url=url)).blobs for name in "ab"
        )
        digest = writer.put(content).digest
        # As when a firewall has forgotten the open connections: the retry makes a new one.
        cable.silent = set(cable.ends)
        assert reader.get(digest) == content
        writer.put(content[: MIB // 8])
        cable.is_silent = True
        with pytest.raises(OutageError):
            writer.put(content[:MIB])


def test_a_stored_nul_breaks_no_search(tmp_path, new_database):
    settings = new_database()
    with running_service(tmp_path, "--no-worker", git_allow="file:///none", **settings) as api:
        # A request for git is stored as it was asked. The second name only looks like a NUL.
        api.submit(source={"git": {"url": "/none"}}, lock_text="\0")
        wanted = api.submit(source={"files": {"k.cu": ""}, "name": r"a\u0000b"})
        service = Service.open(Settings(home=tmp_path, **settings))
        found = build_search.search(service, build_search.Filter(words=r"a\u0000b"), Paging())
    assert [each.build.id for each in found.items] == [wanted["id"]]
