"""Removes what a sandbox left, and sets aside what cannot be removed."""

import logging
import os
import tempfile
from contextlib import suppress
from pathlib import Path

_SET_ASIDE = ".set-aside"
_MOST_BYTES_BELOW = 512

log = logging.getLogger(__name__)


def remove(path: Path) -> None:
    """Removes anything, whatever its modes and depth, and follows no link.

    What can go is gone before the first error is raised.
    """
    pending, emptied, errors = [path], [], []
    longest = len(os.fsencode(path)) + _MOST_BYTES_BELOW
    while pending:
        current = pending.pop()
        try:
            if current.is_symlink() or not current.is_dir():
                current.unlink(missing_ok=True)
                continue
            current.chmod(0o700)
            if len(os.fsencode(current)) > longest:
                # Moved to the top, so that no path that we use comes near PATH_MAX.
                current = current.rename(tempfile.mkdtemp(dir=path))
            emptied.append(current)
            pending += current.iterdir()
        except OSError as error:
            errors.append(error)
    for folder in reversed(emptied):
        try:
            folder.rmdir()
        except OSError as error:
            errors.append(error)
    if errors:
        raise errors[0]


def discard(folder: Path) -> None:
    """Never fails. What stays is renamed, so that `set_aside_in` finds it."""
    try:
        remove(folder)
    except OSError as error:
        with suppress(OSError):
            folder = folder.rename(str(folder).removesuffix(_SET_ASIDE) + _SET_ASIDE)
        log.warning("Could not remove the workspace %s, and set it aside: %s", folder, error)


def set_aside_in(workspaces: Path) -> list[Path]:
    """Those of workers that have ended, and those in a running worker's folder."""
    return sorted([*workspaces.glob(f"*{_SET_ASIDE}"), *workspaces.glob(f"*/*{_SET_ASIDE}")])
