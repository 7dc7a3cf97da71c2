"""The files through which a home's service and its clients find each other.

A flock, never a pid, shows that a process is alive: the kernel drops it however its holder dies.
"""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from cukiln.core.problems import ServiceError

RECORD = "service.json"
TOKEN = "token"
LOG = "service.log"
SERVICE_LOCK = "service.lock"
"""Held by the one service of a home, from before it starts until its children have ended."""
START_LOCK = "start.lock"
"""Held by the client that is starting, replacing or stopping the service."""
CLIENTS_LOCK = "clients.lock"
"""Shared by connected clients. The service exits only once it holds this lock exclusively."""


class Record(NamedTuple):
    url: str
    pid: int
    host: str
    foreground: bool
    fingerprint: dict[str, str]


def read_record(home: Path) -> Record | None:
    """The record of the running service. One that no process holds locked is a leftover."""
    try:
        with (home / RECORD).open("rb") as file:
            if try_lock(file, fcntl.LOCK_SH):
                return None
            document = json.load(file)
    except (FileNotFoundError, NotADirectoryError):
        return None
    record = Record(*(document[name] for name in Record._fields))
    if record.host != os.uname().nodename:
        raise ServiceError(
            "home-in-use",
            f"{home} belongs to a service that runs on {record.host}.",
            "Give this machine a CUKILN_HOME of its own, or set CUKILN_URL.",
        )
    return record


@contextmanager
def published(home: Path, record: Record) -> Iterator[None]:
    partial = home / f"{RECORD}.partial"
    with open_private(partial, "wb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write(json.dumps(record._asdict()).encode())
        file.flush()
        partial.replace(home / RECORD)
        try:
            yield
        finally:
            if still_linked(file):
                (home / RECORD).unlink(missing_ok=True)


def open_private(path: Path, mode: str = "ab") -> IO[bytes]:
    """Opens a file of the home, making both for the owner alone if they are not there."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return open(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600))
    except OSError as error:
        raise ServiceError(
            "home-not-writable",
            f"{error.filename} cannot be written: {error.strerror}.",
            "Set CUKILN_HOME to a writable folder.",
        ) from error


def open_lock(path: Path) -> IO[bytes]:
    # NFS grants a shared lock only to a reader, and an exclusive one only to a writer.
    return open_private(path, "a+b")


def still_linked(file: IO[bytes]) -> bool:
    return os.fstat(file.fileno()).st_nlink > 0


def try_lock(file: IO[bytes], kind: int = fcntl.LOCK_EX, seconds: float = 0) -> bool:
    deadline = time.monotonic() + seconds
    while True:
        try:
            fcntl.flock(file, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.02)
        else:
            return True
