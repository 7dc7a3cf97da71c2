"""Runs nvcc's steps in a session, side by side where slots are free, and reaches their files."""

import os
import posixpath
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from cukiln_worker.executors.base import Command, Exit, Session
from cukiln_worker.job import Job
from cukiln_worker.nvcc.dryrun import Call
from cukiln_worker.nvcc.options import NotUnderstoodError
from cukiln_worker.toolchains.root import PRELOAD, TRACER

SCRATCH = "/tmp/.cukiln"
_TRACE = f"{SCRATCH}/trace"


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
            "CUKILN_TRACE": _TRACE,
        }
        self.file(SCRATCH).mkdir()
        self.file(_TRACE).touch()

    def absolute(self, path: str) -> str:
        return posixpath.join(self._job.action.folder, path)

    def file(self, path: str) -> Path:
        found = self._job.workspace.locate(self.absolute(path))
        if found is None or not found.parent.is_dir():
            raise NotUnderstoodError(f"{path} is not in a folder of the build")
        return found

    def traced(self) -> set[str]:
        """Every path that a step has looked at. An empty one stands for one that is not known."""
        paths = set(self.file(_TRACE).read_bytes().split(b"\0")[:-1])
        return {path and self.absolute(path) for path in map(os.fsdecode, paths)}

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

    def _command(self, argv: Sequence[str]) -> tuple[int, bytes]:
        said = bytearray()

        def keep(output: bytes) -> None:
            if len(said) <= self._job.limits.log_bytes:
                said.extend(output)

        ended = self._session.run(Command(argv, self._job.action.folder, self._environment), keep)
        if ended.stopped:
            raise StepFailedError(ended)
        return ended.status, bytes(said)

    def _side_by_side(self, calls: Sequence[Call], width: int) -> None:
        lanes = [""] * width
        for n, call in enumerate(calls):
            # They all have the same pid, so each needs a temp folder of its own.
            lanes[n % width] += (
                f"TMPDIR={SCRATCH}/{n % width} {shlex.join(call.argv)} >{SCRATCH}/{n}.log 2>&1\n"
                f"echo $? >{SCRATCH}/{n}.status\n"
            )
            self.file(f"{SCRATCH}/{n % width}").mkdir(exist_ok=True)
        script = "".join(f"(\n{lane}) &\n" for lane in lanes) + "wait\n"
        self.file(f"{SCRATCH}/lanes").write_bytes(os.fsencode(script))
        self._command(["sh", f"{SCRATCH}/lanes"])
        for n, call in enumerate(calls):
            call.status = int(self.file(f"{SCRATCH}/{n}.status").read_text())
            with self.file(f"{SCRATCH}/{n}.log").open("rb") as log:
                call.said = log.read(self._job.limits.log_bytes)
