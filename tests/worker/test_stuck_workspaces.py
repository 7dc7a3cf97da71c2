"""Whatever a build leaves in its workspace, the next build and the next worker are unharmed."""

import os
from pathlib import Path

import pytest
from support.service import kernel

from cukiln.core.limits import SandboxLimits
from cukiln.core.sources.tree import Entry, Tree
from cukiln.store.blobs import BlobStore
from cukiln_worker.doctor import check_workspaces
from cukiln_worker.jobs.outputs import BadOutputError, collect
from cukiln_worker.jobs.workspaces import Workspaces


@pytest.fixture
def blobs(tmp_path):
    return BlobStore(tmp_path / "blobs")


@pytest.fixture
def tree(blobs):
    return Tree({"k.cu": Entry("file", *blobs.put(b"source"))})


def nest(top, name, depth):
    folder = os.open(top, os.O_RDONLY)
    for _ in range(depth):
        os.mkdir(name, dir_fd=folder)
        inner = os.open(name, os.O_RDONLY, dir_fd=folder)
        os.close(folder)
        folder = inner
    os.close(folder)


def contents(workspace):
    return [str(path.relative_to(workspace.root)) for path in workspace.root.glob("*/*")]


@pytest.mark.parametrize(("name", "depth"), [("d", 2500), ("d" * 255, 40)], ids=["deep", "long"])
def test_folders_beyond_path_max_fail_their_own_step_and_are_removed(
    tmp_path, blobs, tree, name, depth
):
    pool = Workspaces(tmp_path / "work", "worker")
    with pool.borrow() as workspace:
        workspace.reset(tree, blobs)
        for mount in ("src", "tmp"):
            nest(workspace.root / mount, name, depth)
        with pytest.raises(BadOutputError, match="too long"):
            collect(workspace, workspace.changes(), blobs, SandboxLimits())
    with pool.borrow() as workspace:
        workspace.reset(tree, blobs)
        assert contents(workspace) == ["src/k.cu"]
    (tmp_path / "work/dead").mkdir()
    nest(tmp_path / "work/dead", name, depth)
    Workspaces(tmp_path / "work", "next")
    assert sorted(path.name for path in tmp_path.glob("work/*")) == ["next", "worker"]
    assert not list(tmp_path.glob("work/*/*.set-aside"))


@pytest.mark.parametrize("mount", ["src", "out"])
def test_a_workspace_that_cannot_be_cleaned_is_set_aside_and_reported(
    tmp_path, blobs, tree, monkeypatch, caplog, mount
):
    monkeypatch.setenv("CUKILN_HOME", str(tmp_path))
    unlink, stuck = Path.unlink, {"stuck"}

    def refusing(path, missing_ok=False):
        if path.name in stuck:
            raise PermissionError(f"not ours: {path}")
        unlink(path, missing_ok)

    monkeypatch.setattr(Path, "unlink", refusing)
    pool = Workspaces(tmp_path / "work", "worker")
    with pool.borrow() as workspace:
        workspace.reset(tree, blobs)
        (workspace.root / mount / "stuck").touch()
    with pool.borrow() as workspace:
        workspace.reset(tree, blobs)
        assert contents(workspace) == ["src/k.cu"]
    assert "not ours" in caplog.text
    assert [check["ok"] for check in check_workspaces()] == [False]
    assert len(list(tmp_path.glob("work/**/k.cu"))) == 1

    pool.close()
    (tmp_path / "work/dead").mkdir()
    (tmp_path / "work/dead/stuck").touch()
    Workspaces(tmp_path / "work", "next")
    assert "dead.set-aside" in check_workspaces()[0]["detail"]

    stuck.clear()
    Workspaces(tmp_path / "work", "last")
    assert not any("dead" in check["detail"] for check in check_workspaces())


def test_a_build_that_nests_too_deep_is_told_so_and_the_next_one_runs(service):
    script = "import os\\nfor _ in range(450): os.mkdir('0123456789'); os.chdir('0123456789')"
    recipe = f'[command]\nrun = ["python3", "-c", "{script}"]\n'
    failed = service.submit({"cukiln.toml": recipe}, wait=800)
    assert failed["status"] == "failed"
    assert any("over 400 deep" in problem["message"] for problem in failed["problems"])
    service.build({"k.cu": kernel()})
