"""The checks of `cukiln doctor`. Those that need server code run in processes of their own."""

import json
import platform
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cukiln import __version__
from cukiln.cli.native import local_capabilities
from cukiln.client import CukilnError, connect
from cukiln.client.discovery import remote_url
from cukiln.client.local import control
from cukiln.client.local.files import LOG, read_record
from cukiln.client.local.launch import python_module
from cukiln.core import wording
from cukiln.core.limits import GIB
from cukiln.folders import cache_folder, home_folder, is_writable_folder, nearest_existing

ENOUGH_BYTES = 1 * GIB
PROBE_SECONDS = 300


class Check(NamedTuple):
    check: str
    ok: bool
    detail: str
    remedy: str = ""


def run_checks() -> Iterator[Check]:
    """With CUKILN_URL set, this machine builds nothing, so only that service counts."""
    try:
        yield from _remote() if remote_url() else _local()
    except CukilnError as error:
        yield Check("service", False, error.cause, error.remedy)
    capabilities = ", ".join(local_capabilities())
    yield Check(
        "gpu", True, f"capability {capabilities}" if capabilities else "none; compiling needs none"
    )


def _remote() -> Iterator[Check]:
    with connect() as client:
        yield Check(
            "service", True, f"{client.url}, version {client.version()} (this is {__version__})"
        )
        workers = list(client.workers())
    yield Check("token", True, "accepted")
    jobs = wording.count(sum(worker.jobs for worker in workers), "job")
    detail = f"{wording.count(len(workers), 'worker')}, {jobs}"
    yield Check(
        "workers", bool(workers), detail, "" if workers else "Start one with `cukiln worker`."
    )


def _local() -> Iterator[Check]:
    machine = f"{platform.system()} {platform.machine()}"
    if platform.system() != "Linux":
        yield Check(
            "system", False, machine, "Builds run on Linux; set CUKILN_URL to a service there."
        )
        return
    yield Check(
        "system", True, f"{machine}, Python {platform.python_version()}, cukiln {__version__}"
    )
    yield _folder("home", home_folder(), "CUKILN_HOME")
    yield _folder("cache", cache_folder(), "CUKILN_CACHE")
    yield from _probe("cukiln.processes.checks")
    yield from _probe("cukiln_worker.doctor")
    home = home_folder()
    if (record := read_record(home)) is None:
        yield Check("service", True, "not running; the next command starts it")
    elif trouble := control.status(home, record).trouble:
        yield Check(
            "service", False, trouble, f"Fix that, then run `cukiln stop`. See {home / LOG}."
        )
    else:
        yield Check("service", True, f"{record.url}, process {record.pid}")


def _folder(name: str, folder: Path, variable: str) -> Check:
    nearest = nearest_existing(folder)
    if not is_writable_folder(nearest):
        return Check(
            name, False, f"{folder} cannot be written", f"Set {variable} to a writable folder."
        )
    free = shutil.disk_usage(nearest).free
    remedy = "" if free >= ENOUGH_BYTES else f"Free some space, or set {variable} to a larger disk."
    return Check(name, not remedy, f"{folder}, {wording.size(free)} free", remedy)


def _probe(module: str) -> list[Check]:
    try:
        answer = subprocess.run(python_module(module), capture_output=True, timeout=PROBE_SECONDS)
        return [
            Check(*(found[name] for name in Check._fields)) for found in json.loads(answer.stdout)
        ]
    except subprocess.TimeoutExpired:
        cause = f"no answer in {PROBE_SECONDS} seconds"
    except ValueError:
        cause = answer.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return [Check(module, False, cause, f"`python -m {module}` shows the whole error.")]
