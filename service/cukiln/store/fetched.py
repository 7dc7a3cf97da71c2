"""Prunes a machine's git mirrors and notes about downloads. All of them can be fetched again."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from cukiln.core.limits import DAY_SECONDS

_ABANDONED_SECONDS = 2 * DAY_SECONDS


def prune_fetched(home: Path, unused_since: float) -> None:
    for path in (home / "fetched").glob("*"):
        with suppress(FileNotFoundError, Timeout):
            if path.suffix == ".git":
                with FileLock(path.with_suffix(".lock"), timeout=0):
                    if path.stat().st_mtime < unused_since:
                        # Renamed first, so that half a mirror is never taken for a whole one.
                        shutil.rmtree(path.rename(path.with_suffix(f".{time.time_ns()}")))
            elif path.is_dir():
                # An untrusted fetch has a folder of its own, which a killed worker leaves behind.
                if path.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    shutil.rmtree(path)
            elif path.suffix == ".tree" and path.stat().st_mtime < unused_since:
                path.unlink()
