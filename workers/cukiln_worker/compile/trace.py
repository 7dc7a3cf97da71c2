"""Reads what the tracer (roots/programs/trace.c) saw a compile do."""

import os
import posixpath
from collections.abc import Iterator

from cukiln.core.compilers.tracing import is_fixed
from cukiln_worker.jobs.job import Job

SCRATCH = "/tmp/.cukiln"
FILE = f"{SCRATCH}/trace"
_LOOKED_AT, _RAN, _RAN_STATIC, _LISTED, _MOVED = "rxsld"


class Trace:
    def __init__(self, job: Job) -> None:
        """Starts an empty one. The job's sandbox must be open."""
        self._folder = job.action.folder
        self._file = job.workspace.root / FILE.lstrip("/")
        self._file.parent.mkdir()
        self._file.touch()

    def paths(self) -> set[str]:
        """Every path that was looked at, whether it was there or not."""
        looked_at = (path for kind, path in self._records() if kind == _LOOKED_AT)
        return {posixpath.join(self._folder, path) for path in looked_at}

    def blind_spot(self) -> str | None:
        """What it did, if anything, that may have read more than `paths` shows."""
        return min(self._blind_spots(), default=None)

    def _blind_spots(self) -> Iterator[str]:
        for kind, path in self._records():
            if kind == _RAN_STATIC:
                yield f"it ran {path}, which is linked statically and cannot be traced"
            elif kind == _RAN and not _is_toolchains(path):
                yield f"it ran {path}, which is not the toolchain's"
            elif kind == _LISTED and not (_is_toolchains(path) or path.startswith("/tmp")):
                yield f"it listed the folder {path}"
            elif kind == _MOVED:
                yield f"it reached {path} from another folder than its own"

    def _records(self) -> set[tuple[str, str]]:
        records = map(os.fsdecode, set(self._file.read_bytes().split(b"\0")[:-1]))
        return {(record[:1], record[1:]) for record in records}


def _is_toolchains(path: str) -> bool:
    """gcc reaches its own programs by paths such as /opt/toolchain/bin/../libexec/cc1plus."""
    return is_fixed(posixpath.normpath(path)) and "/src/" not in path
