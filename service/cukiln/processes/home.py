"""Takes a home folder for this service: its lock and its log."""

import os
import sys
from pathlib import Path
from typing import IO

from cukiln.client.local import control
from cukiln.client.local.files import (
    LOG,
    SERVICE_LOCK,
    open_lock,
    open_private,
    read_record,
    try_lock,
)
from cukiln.core.limits import MIB
from cukiln.core.problems import ConflictError

MAX_LOG_BYTES = 16 * MIB


def claim(home: Path, foreground: bool) -> IO[bytes] | None:
    """The home's lock; None if a background start finds that another service got there first."""
    lock = open_lock(home / SERVICE_LOCK)
    # With no record, the holder is starting or ending, and we wait to see which.
    while not try_lock(lock, seconds=0.1):
        if record := read_record(home):
            if not foreground:
                return None
            if record.foreground or not control.retire(home, record):
                raise ConflictError(
                    "already-serving",
                    f"{home} is in use by the service at {record.url}, process {record.pid}.",
                    "Stop it with `cukiln stop`, or set another CUKILN_HOME.",
                )
    return lock


def trim_log(home: Path) -> None:
    """Keeps the newest full log beside the current one. Stderr appends, so truncating is safe."""
    if os.fstat(sys.stderr.fileno()).st_size > MAX_LOG_BYTES:
        with open_private(home / f"{LOG}.1", "wb") as older:
            older.write((home / LOG).read_bytes())
        os.ftruncate(sys.stderr.fileno(), 0)
