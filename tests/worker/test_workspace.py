import os
import time

import pytest

from cukiln.core.limits import SandboxLimits
from cukiln.core.sandbox import EPOCH
from cukiln.core.sources.tree import Entry, Tree
from cukiln.store.blobs import BlobLostError, BlobStore
from cukiln_worker.jobs.log import Log
from cukiln_worker.jobs.memory import available_memory
from cukiln_worker.jobs.outputs import BadOutputError, collect
from cukiln_worker.jobs.workspace import Workspace


@pytest.fixture
def blobs(tmp_path):
    return BlobStore(tmp_path / "blobs")


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "workspace")


def test_nothing_that_one_action_did_is_seen_by_the_next(workspace, blobs, tmp_path):
    entry = Entry("file", *blobs.put(b"good"))
    tree = Tree({"d/a.h": entry, "e/b.h": entry})
    workspace.reset(tree, blobs)
    sources = workspace.root / "src"
    time.sleep(0.02)
    (sources / "d/a.h").write_bytes(b"evil")
    os.utime(sources / "d/a.h", (EPOCH, EPOCH))
    (sources / "d/extra.h").touch()
    (sources / "e").rename(tmp_path / "outside")
    (sources / "e").symlink_to(tmp_path / "outside")
    (workspace.root / "tmp/locked").mkdir(mode=0)

    workspace.reset(tree, blobs)

    assert sorted(str(p.relative_to(sources)) for p in workspace.root.glob("*/**/*")) == [
        "d",
        "d/a.h",
        "e",
        "e/b.h",
    ]
    assert (sources / "d/a.h").read_bytes() == b"good"
    assert (tmp_path / "outside/b.h").exists()
    assert {path.lstat().st_mtime for path in sources.rglob("*")} == {EPOCH}


def test_an_output_link_is_followed_in_the_sandbox_and_never_on_the_host(
    workspace, blobs, tmp_path
):
    (workspace.root / "src/real").write_bytes(b"ours")
    (workspace.root / "out/inside").symlink_to("/src/real")
    (tmp_path / "secret").write_bytes(b"the host's")
    (workspace.root / "out/outside").symlink_to("../../secret")
    taken = collect(workspace, ["/out/inside"], blobs, SandboxLimits())
    assert blobs.get(taken["/out/inside"].content) == b"ours"
    with pytest.raises(BadOutputError, match="leaves"):
        collect(workspace, ["/out/outside"], blobs, SandboxLimits())


def test_a_damaged_blob_is_never_served_and_can_be_stored_again(blobs):
    digest = blobs.put(b"right").digest
    file = blobs.path(digest)
    time.sleep(0.02)
    file.chmod(0o644)
    file.write_bytes(b"wrong")
    with pytest.raises(BlobLostError):
        blobs.get(digest)
    assert blobs.get(blobs.put(b"right").digest) == b"right"


def test_a_long_log_is_cut_visibly_and_keeps_its_end(blobs):
    log = Log(blobs, limit=10)
    log.write(b"start\n" + b"x" * 200_000 + b"the end")
    content = blobs.get(log.store())
    assert content.startswith(b"start\n")
    assert b"bytes cut" in content
    assert content.endswith(b"the end")
    assert len(content) < 70_000


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/a/b", "a/memory.max"), ("4:memory:/a/b", "memory/a/memory.limit_in_bytes")],
)
def test_a_worker_keeps_under_its_control_groups_limit(tmp_path, line, file):
    (tmp_path / "cgroup").write_text(line)
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f"{1 << 30}\n")
    assert available_memory(tmp_path / "cgroup", tmp_path) == 768 << 20


def test_a_source_whose_change_time_alone_moved_is_no_output(workspace, blobs):
    entry = Entry("file", *blobs.put(b"same"))
    workspace.reset(Tree({"k.h": entry, "k.cubin": entry}), blobs)
    time.sleep(0.02)
    os.chown(workspace.root / "src/k.h", os.getuid(), os.getgid())
    (workspace.root / "src/k.cubin").write_bytes(b"same")
    (workspace.root / "src/k.d").touch()
    assert workspace.changes() == ["/src/k.cubin", "/src/k.d"]


def test_a_change_of_owner_alone_does_not_lay_a_file_down_again(tmp_path):
    blobs, workspace = BlobStore(tmp_path / "blobs"), Workspace(tmp_path / "work")
    tree, file = Tree({"k.h": Entry("file", *blobs.put(b"same"))}), tmp_path / "work/src/k.h"
    workspace.reset(tree, blobs)
    time.sleep(0.02)
    os.chown(file, os.getuid(), os.getgid())
    changed = file.stat().st_ctime_ns
    time.sleep(0.02)
    workspace.reset(tree, blobs)
    assert file.stat().st_ctime_ns == changed
