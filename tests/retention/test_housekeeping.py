import os
import time

from filelock import FileLock

from cukiln.app.retention.housekeeping import collect_if_due
from cukiln.app.service import Service
from cukiln.settings import Settings
from cukiln.store.fetched import prune_fetched


def test_collection_comes_due_across_restarts(tmp_path):
    def visit(period):
        service = Service.open(Settings(home=tmp_path, gc_seconds=period, gc_grace_seconds=0))
        collect_if_due(service)
        return service.blobs

    blobs = visit(3600)
    orphan = blobs.put(b"orphan").digest
    assert visit(3600).is_intact(orphan)
    assert not visit(1e-6).is_intact(orphan)


def test_storing_an_old_blob_again_reserves_it(tmp_path):
    blobs = Service.open(Settings(home=tmp_path)).blobs
    again, idle = blobs.put(b"again").digest, blobs.put(b"idle").digest
    for digest in (again, idle):
        os.utime(blobs.path(digest), (1, 1))
    blobs.put(b"again")
    assert set(blobs.remove([again, idle], time.time() - 60)) == {idle}


def test_mirrors_long_unused_are_pruned_unless_they_are_in_use(tmp_path):
    folder = tmp_path / "fetched"
    for name in ("old.git", "busy.git", "new.git", "tmpabandoned"):
        (folder / name / "objects").mkdir(parents=True)
    (folder / "old.tree").touch()
    for name in ("old.git", "busy.git", "tmpabandoned", "old.tree"):
        os.utime(folder / name, (1, 1))
    with FileLock(folder / "busy.lock"):
        prune_fetched(tmp_path, time.time() - 60)
    assert {p.name for p in folder.iterdir() if p.suffix != ".lock"} == {"busy.git", "new.git"}
