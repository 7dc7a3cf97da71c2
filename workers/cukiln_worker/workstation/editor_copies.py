"""The folders of copies that `cukiln compile-commands` keeps, one for each project and variant.

An editor goes on reading a folder long after it was written. So one is pruned only when it is old
and the sources that it was made for are gone, or were never on this machine.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from cukiln.core.limits import DAY_SECONDS
from cukiln_worker.jobs.removal import remove

KEPT_SECONDS = 30 * DAY_SECONDS
_SOURCES_LINK = ".sources"


def copies_folder(home: Path, name: str, own: Path | None) -> Path:
    """Where to put the copies that go with the user's folder `own`. Prunes the abandoned ones."""
    folder = home / "editor" / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileNotFoundError):
        os.utime(folder)  # Its age counts from its last use.
    for other in folder.parent.iterdir():
        # Another command may be pruning too.
        with suppress(OSError):
            if _is_abandoned(other):
                remove(other)
                other.with_suffix(_SOURCES_LINK).unlink(missing_ok=True)
    if own:
        with suppress(FileExistsError):
            folder.with_suffix(_SOURCES_LINK).symlink_to(own)
    return folder


def _is_abandoned(folder: Path) -> bool:
    if folder.is_symlink() or folder.with_suffix(_SOURCES_LINK).exists():
        return False
    return folder.stat().st_mtime < time.time() - KEPT_SECONDS
