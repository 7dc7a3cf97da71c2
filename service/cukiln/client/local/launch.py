"""Connects to the home's service, starting it or replacing an outdated one first."""

import fcntl
import json
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from cukiln.client.calls import Client
from cukiln.client.local import control
from cukiln.client.local.files import (
    CLIENTS_LOCK,
    LOG,
    START_LOCK,
    Record,
    open_lock,
    open_private,
    read_record,
)
from cukiln.client.local.fingerprint import differences, fingerprint
from cukiln.core.problems import RefusedError, ServiceError
from cukiln.folders import cache_folder, home_folder

LOG_LINES_SHOWN = 20
Notify = Callable[[str], None]


def python_module(name: str, *arguments: str) -> list[str]:
    # -P, or a `docker` or `redis` folder among the user's sources would shadow the library.
    return [sys.executable, "-P", "-m", name, *arguments]


def connect_local(notify: Notify) -> Client:
    home, wanted = home_folder(), fingerprint()
    with ExitStack() as held:
        clients = held.enter_context(open_lock(home / CLIENTS_LOCK))
        fcntl.flock(clients, fcntl.LOCK_SH)
        record = read_record(home)
        if record is None or _is_outdated(record, wanted):
            fcntl.flock(clients, fcntl.LOCK_UN)
            record = _start_or_replace(home, wanted, clients, notify)
        elif ignored := [n for n in differences(record.fingerprint, wanted) if n in os.environ]:
            notify(f"`cukiln serve` is running, and keeps its own {', '.join(ignored)}.")
        client = control.client_for(home, record)
        client.resources.push(held.pop_all())
        return client


def _is_outdated(record: Record, wanted: Mapping[str, str]) -> bool:
    return not record.foreground and record.fingerprint != wanted


def _start_or_replace(
    home: Path, wanted: Mapping[str, str], clients: IO[bytes], notify: Notify
) -> Record:
    with open_lock(home / START_LOCK) as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        announcement = "Starting the local service."
        if (record := read_record(home)) and _is_outdated(record, wanted):
            changed = ", ".join(differences(record.fingerprint, wanted))
            announcement = f"Restarting the local service, since {changed} changed."
            if not control.retire(home, record):
                notify(
                    f"The local service is in mid-build, so it keeps running without the change to "
                    f"{changed}. It restarts once it is idle, or after `cukiln stop`."
                )
        fcntl.flock(clients, fcntl.LOCK_SH)
        if record := read_record(home):
            return record
        notify(announcement)
        return _start(home, notify)


def _start(home: Path, notify: Notify) -> Record:
    """The service reports in JSON lines on its stdout, and closes that when it is ready."""
    import subprocess
    import threading

    folders = {"CUKILN_HOME": str(home), "CUKILN_CACHE": str(cache_folder())}
    with open_private(home / LOG) as log:
        log_start = log.tell()
        process = subprocess.Popen(
            python_module("cukiln.processes", "--background"),
            cwd=home,
            env=os.environ | folders,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
        )
    # Reap the service when it ends, or a long-lived client would keep a zombie process.
    threading.Thread(target=process.wait, daemon=True).start()
    assert process.stdout
    with process.stdout as reports:
        for report in map(json.loads, reports):
            if "note" in report:
                notify(report["note"])
            else:
                kind = RefusedError if report["refused"] else ServiceError
                cause = f"The local service did not start. {report['cause']}"
                raise kind(report["code"], cause, report["remedy"])
    if record := read_record(home):
        return record
    lines = (home / LOG).read_bytes()[log_start:].decode(errors="replace").splitlines()
    raise ServiceError(
        "start-failed",
        "\n".join(["The local service did not start:", *lines[-LOG_LINES_SHOWN:]]),
        f"Run `cukiln doctor`. The whole log is {home / LOG}.",
    )
