import threading

import pytest
from sqlalchemy import insert
from worker.sandbox.mirror import Mirror

from cukiln import stored_packages
from cukiln.app.retention.collect import collect
from cukiln.app.retention.documents import CollectionRequest
from cukiln.app.retention.housekeeping import PackageSaver
from cukiln.app.service import Service
from cukiln.conda.download import archive_path
from cukiln.core.problems import ServiceError
from cukiln.core.toolchains.lock import Lock
from cukiln.settings import Settings
from cukiln.store.tables.builds import builds


@pytest.fixture
def channel():
    with Mirror() as mirror:
        threading.Thread(target=mirror.serve_forever, daemon=True).start()
        yield mirror
        mirror.shutdown()


def machine(tmp_path, name, mirror):
    farm = {"database_url": f"sqlite:///{tmp_path}/db", "store_url": (tmp_path / "store").as_uri()}
    own = {"home": tmp_path / name, "cache": tmp_path / name / "cache"}
    return Service.open(Settings(conda_mirror=mirror, gc_grace_seconds=0, **farm, **own))


def supply(worker, lock):
    stored_packages.restore_packages(
        worker.settings, worker.blobs, lock, lambda done, total: None, threading.Event()
    )
    return [archive_path(package, worker.settings.cache).read_bytes() for package in lock.packages]


def test_a_kept_builds_packages_outlive_their_channel(tmp_path, channel):
    lock = Lock(name="tools", packages=(channel.publish("a"), channel.publish("b")))
    unused = Lock(name="unused", packages=(channel.publish("c"),))
    api, archives = machine(tmp_path, "api", channel.url), list(channel.archives.values())
    request = f'{{"toolchain": "{api.blobs.put(lock.encode()).digest}"}}'
    with api.database.write() as connection:
        row = {"id": "kept", "status": "running", "request": request, "created_at": 0}
        connection.execute(insert(builds), row)
    PackageSaver(api)()
    stored_packages.store_packages(api.settings, api.blobs, unused)
    channel.archives.clear()
    assert collect(api, CollectionRequest(keep_days=1e-9)).removed_blobs == 1
    assert supply(machine(tmp_path, "worker", channel.url), lock) == archives[:2]


def test_a_worker_with_no_channel_waits_for_the_api_but_not_for_ever(
    tmp_path, channel, monkeypatch
):
    lock, gone = (Lock(name=name, packages=(channel.publish(name),)) for name in "ab")
    api, worker = machine(tmp_path, "api", channel.url), machine(tmp_path, "w", f"{channel.url}/no")
    later = threading.Timer(0.5, stored_packages.store_packages, (api.settings, api.blobs, lock))
    later.start()
    assert supply(worker, lock) == [channel.archives[lock.packages[0].file]]
    monkeypatch.setattr(stored_packages, "STALLED_SECONDS", 0)
    with pytest.raises(ServiceError, match="Could not download"):
        supply(worker, gone)


def test_a_worker_stores_what_it_had_to_download(tmp_path, channel):
    lock = Lock(name="tools", packages=(channel.publish("a"),))
    first, second = (machine(tmp_path, name, channel.url) for name in "ab")
    assert supply(first, lock) == supply(second, lock)
    assert len(channel.downloads) == 1
