"""The copies that an editor reads are removed only once nobody can be using them."""

import os
import shutil
import time

from cukiln_worker.workstation.editor_copies import KEPT_SECONDS, copies_folder


def test_old_copies_are_pruned_unless_their_sources_are_still_there(tmp_path):
    home, live, deleted = tmp_path / "home", tmp_path / "live", tmp_path / "deleted"
    live.mkdir()
    deleted.mkdir()
    (live / "k.cu").write_text("mine")
    owners = {"live": live, "deleted": deleted, "remote": None, "recent": None}
    folders = {name: copies_folder(home, name, own) for name, own in owners.items()}
    long_ago = time.time() - KEPT_SECONDS - 60
    for name, folder in folders.items():
        folder.mkdir()
        (folder / "src").symlink_to(live)
        if name != "recent":
            os.utime(folder, (long_ago, long_ago))
    shutil.rmtree(deleted)

    copies_folder(home, "another", None)

    left = sorted(path.name for path in (home / "editor").iterdir())
    assert left == ["live", "live.sources", "recent"]
    assert (live / "k.cu").read_text() == "mine"
