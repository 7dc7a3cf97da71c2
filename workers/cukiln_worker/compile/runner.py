"""Runs nvcc's steps in a session, side by side where slots are free, and reaches their files."""

import os
import posixpath
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from cukiln.core import sandbox
from cukiln_worker.compile import trace
from cukiln_worker.compile.dryrun import Call, NotUnderstoodError
from cukiln_worker.compile.streams import Streams, run_apart
from cukiln_worker.compile.trace import SCRATCH
from cukiln_worker.executors.base import Command, Exit, Session
from cukiln_worker.jobs.job import Job
from cukiln_worker.roots.root import PRELOAD, TRACER

_NVCCS_CLAIM = f"tmpxft_{sandbox.PID:08x}_00000000"
"""The file by which nvcc reserves its temp names. A step that does not find it takes the same
names for its own, and on leaving deletes them, with the cubin that it has just made."""


class StepFailedError(Exception):
    def __init__(self, ended: Exit) -> None:
        self.ended = ended


class Runner:
    def __init__(self, job: Job, session: Session, environment: Mapping[str, str]) -> None:
        self._job = job
        self._session = session
        self._environment = {
            **job.action.environment,
            **environment,
            "LD_PRELOAD": f"{PRELOAD}:{TRACER}",
            "CUKILN_TRACE": trace.FILE,
        }
        self.file(f"/tmp/{_NVCCS_CLAIM}").touch()

    def absolute(self, path: str) -> str:
        return posixpath.join(self._job.action.folder, path)

    def file(self, path: str) -> Path:
        found = self._job.workspace.locate(self.absolute(path))
        if found is None or not found.parent.is_dir():
            raise NotUnderstoodError(f"{path} is not in a folder of the build")
        return found

    def run(self, calls: Sequence[Call]) -> None:
        """Sets each call's status and output, and raises StepFailedError for the first failure."""
        with self._job.spare_slots(len(calls) - 1) as spare:
            if spare:
                self._side_by_side(calls, spare + 1)
            for call in calls:
                if call.status is None:
                    call.status, call.said = self._command(call.argv)
                if call.status:
                    raise StepFailedError(Exit(call.status))

    def _command(self, argv: Sequence[str]) -> tuple[int, Streams]:
        command = Command(argv, self._job.action.folder, self._environment)
        ended, said = run_apart(self._job, self._session, command)
        if ended.stopped:
            raise StepFailedError(ended)
        return ended.status, said

    def _side_by_side(self, calls: Sequence[Call], width: int) -> None:
        lanes = [""] * width
        for n, call in enumerate(calls):
            # They all have the same pid, so each needs a temp folder of its own.
            lanes[n % width] += (
                f"TMPDIR={SCRATCH}/{n % width} {shlex.join(call.argv)} "
                f">{SCRATCH}/{n}.stdout 2>{SCRATCH}/{n}.stderr\n"
                f"echo $? >{SCRATCH}/{n}.status\n"
            )
            self.file(f"{SCRATCH}/{n % width}").mkdir(exist_ok=True)
            self.file(f"{SCRATCH}/{n % width}/{_NVCCS_CLAIM}").touch()
        script = "".join(f"(\n{lane}) &\n" for lane in lanes) + "wait\n"
        self.file(f"{SCRATCH}/lanes").write_bytes(os.fsencode(script))
        self._command(["sh", f"{SCRATCH}/lanes"])
        for n, call in enumerate(calls):
            call.status = int(self.file(f"{SCRATCH}/{n}.status").read_text())
            call.said = Streams(*(self._read(f"{SCRATCH}/{n}.{name}") for name in Streams._fields))

    def _read(self, path: str) -> bytes:
        with self.file(path).open("rb") as stream:
            return stream.read(2 * self._job.limits.log_bytes)
