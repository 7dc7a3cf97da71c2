"""Folders that are made once, appear whole or not at all, and never change."""

import os
import shutil
import stat
import tempfile
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from cukiln.core.problems import ServiceError
from cukiln.core.sandbox import EPOCH

DISK_REMEDY = "Free some disk space, or set CUKILN_CACHE to a writable folder with 3 GB free."


def make_once(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Unless `folder` exists, calls `fill` on a draft and renames it. A file lock guards this."""
    if folder.exists():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                _make(folder, fill)
    except OSError as error:
        raise ServiceError(
            "cache-not-writable", f"Could not create {folder}: {error}.", DISK_REMEDY
        ) from error
    return folder


def _make(folder: Path, fill: Callable[[Path], None]) -> None:
    for abandoned in folder.parent.glob(f"{folder.name}.draft-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    # A new name each time: a killed maker's child may still be writing to the old one.
    draft = Path(tempfile.mkdtemp(prefix=f"{folder.name}.draft-", dir=folder.parent))
    try:
        fill(draft)
        _seal(str(draft))
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _seal(path: str) -> None:
    """Sets fixed mtimes and modes, which would otherwise depend on the date and the umask.

    Hard links carry this to our unpacked packages and to other toolchains, which get the same
    values anyway. That is why the unpacked packages are never shared with the user's own conda.
    """
    mode = os.lstat(path).st_mode
    if not stat.S_ISLNK(mode):
        Path(path).chmod(0o755 if stat.S_ISDIR(mode) or mode & stat.S_IXUSR else 0o644)
    if stat.S_ISDIR(mode):
        with os.scandir(path) as entries:
            for entry in entries:
                _seal(entry.path)
    os.utime(path, (EPOCH, EPOCH), follow_symlinks=False)
