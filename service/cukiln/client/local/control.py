"""Gets the status of a home's running service, or stops it."""

import os
import signal
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from cukiln.client.calls import Client
from cukiln.client.local.files import SERVICE_LOCK, TOKEN, Record, open_lock, try_lock
from cukiln.client.transport import UnreachableError
from cukiln.core.problems import ServiceError

STATUS_PATH = "/local/status"
RETIRE_PATH = "/local/retire"
EXIT_SECONDS = 30


class Status(NamedTuple):
    active_builds: int
    trouble: str | None
    """The last output of a child process that keeps failing."""


def client_for(home: Path, record: Record) -> Client:
    try:
        return Client(record.url, (home / TOKEN).read_text())
    except OSError as error:
        raise ServiceError(
            "no-local-token",
            f"The local service's token, {home / TOKEN}, cannot be read: {error.strerror}.",
            "Run `cukiln stop`; the next command makes a new one.",
        ) from error


def status(home: Path, record: Record) -> Status:
    return Status(**_ask(home, record, "GET", STATUS_PATH))


def retire(home: Path, record: Record) -> bool:
    """Ends a background service unless a build or a client needs it. Says whether it is gone."""
    with suppress(UnreachableError):  # Then it is on its way out already.
        if not _ask(home, record, "POST", RETIRE_PATH)["retiring"]:
            return False
    return _has_ended(home)


def stop(home: Path, record: Record) -> None:
    for stop_signal in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError):
            os.kill(record.pid, stop_signal)
        if _has_ended(home):
            return
    raise ServiceError(
        "still-running",
        f"The local service, process {record.pid}, does not end even when killed.",
        f"Check that the file system of {home} still answers.",
    )


def _has_ended(home: Path) -> bool:
    with open_lock(home / SERVICE_LOCK) as lock:
        return try_lock(lock, seconds=EXIT_SECONDS)


def _ask(home: Path, record: Record, method: str, path: str) -> Any:
    with (
        client_for(home, record) as client,
        client.transport.open(method, path, timeout=10) as answer,
    ):
        return answer.json()
