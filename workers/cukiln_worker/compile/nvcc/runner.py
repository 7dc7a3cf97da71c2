"""Runs nvcc's phases in a session, side by side where slots are free, and reaches their files."""

import os
import posixpath
import shlex
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from cukiln.core import sandbox
from cukiln.core.compilers.shortcuts import Shortcut
from cukiln_worker.compile import trace
from cukiln_worker.compile.nvcc.diversion import CREATE
from cukiln_worker.compile.nvcc.dryrun import NotUnderstoodError, Phase
from cukiln_worker.compile.streams import Streams, run_capturing
from cukiln_worker.compile.trace import SCRATCH
from cukiln_worker.executors.base import Command, Exit, Session
from cukiln_worker.jobs.job import Job
from cukiln_worker.roots.root import HUGE_PAGES, PRELOAD, TRACER

_TEMP_RESERVATION = f"tmpxft_{sandbox.PID:08x}_00000000"
"""The file by which nvcc reserves its temp names. A phase that does not find it takes the same
names for its own, and on leaving deletes them, with the cubin that it has just made."""


class PhaseFailedError(Exception):
    def __init__(self, ended: Exit) -> None:
        self.ended = ended


class Runner:
    def __init__(
        self,
        job: Job,
        session: Session,
        environment: Mapping[str, str],
        seen: trace.Trace,
        shortcuts: Collection[Shortcut],
        diverted: Mapping[str, str],
    ) -> None:
        """`diverted` has the paths that the phases write in place of some of their own."""
        self._diverted = {
            lead + path: lead + other for path, other in diverted.items() for lead in ("", CREATE)
        }
        self.trace, self.shortcuts = seen, shortcuts
        self.taken: set[Shortcut] = set()
        """The shortcuts that have really saved work."""
        preloads = [PRELOAD, TRACER, *([HUGE_PAGES] if Shortcut.HUGE_PAGES in shortcuts else [])]
        self._job = job
        self._session = session
        self._environment = {
            **job.action.environment,
            **environment,
            "LD_PRELOAD": ":".join(preloads),
            "CUKILN_TRACE": trace.FILE,
        }
        self.file(f"/tmp/{_TEMP_RESERVATION}").touch()

    @property
    def cpu_seconds(self) -> float:
        return self._session.cpu_seconds

    def absolute(self, path: str) -> str:
        # Bazel has PWD name the folder so, and line info then does too.
        return posixpath.join(self._job.action.folder, path.removeprefix("/proc/self/cwd/"))

    def file(self, path: str) -> Path:
        """It counts as looked at, since a link on the way decides where an output lands."""
        self.trace.add(trace.LOOKED_AT, [self.absolute(path)])
        found = self._job.workspace.locate(self.absolute(path))
        if found is None or not found.parent.is_dir():
            raise NotUnderstoodError(f"{path} is not in a folder of the build")
        return found

    def run(self, phases: Sequence[Phase], optional: Sequence[Phase] = ()) -> None:
        """Sets each phase's status and output, and raises PhaseFailedError at a failure.

        The `optional` ones run too, and may fail.
        """
        if not (every := [*phases, *optional]):
            return
        with self._job.share.spare_slots(len(every) - 1) as spare:
            if spare:
                self._side_by_side(every, spare + 1)
            for phase in every:
                if phase.status is None:
                    phase.status, phase.said = self._command(self._argv(phase))
                if phase.status and phase not in optional:
                    raise PhaseFailedError(Exit(phase.status))

    def has_lanes_for(self, count: int) -> bool:
        """Whether that many phases could run side by side just now."""
        with self._job.share.spare_slots(count - 1) as spare:
            return spare == count - 1

    def ask(self, *argv: str) -> tuple[int, bytes]:
        """Runs one of cukiln's own commands, untraced. Returns its status and all it printed."""
        said = bytearray()
        ended = self._session.run(Command(argv, self._job.action.folder), said.extend)
        if ended.stopped:
            raise PhaseFailedError(ended)
        return ended.status, bytes(said)

    def _argv(self, phase: Phase) -> list[str]:
        for word in self._diverted.keys() & phase.argv:
            self.file(word.removeprefix(CREATE))
        return phase.changed(self._diverted).argv

    def _command(self, argv: Sequence[str]) -> tuple[int, Streams]:
        command = Command(argv, self._job.action.folder, self._environment)
        ended, said = run_capturing(self._job, self._session, command)
        if ended.stopped:
            raise PhaseFailedError(ended)
        return ended.status, said

    def _side_by_side(self, phases: Sequence[Phase], width: int) -> None:
        lanes = [""] * width
        for n, phase in enumerate(phases):
            # They all have the same pid, so each needs a temp folder of its own.
            lanes[n % width] += (
                f"TMPDIR={SCRATCH}/{n % width} {shlex.join(self._argv(phase))} "
                f">{SCRATCH}/{n}.stdout 2>{SCRATCH}/{n}.stderr\n"
                f"echo $? >{SCRATCH}/{n}.status\n"
            )
            self.file(f"{SCRATCH}/{n % width}").mkdir(exist_ok=True)
            self.file(f"{SCRATCH}/{n % width}/{_TEMP_RESERVATION}").touch()
        script = "".join(f"(\n{lane}) &\n" for lane in lanes) + "wait\n"
        self.file(f"{SCRATCH}/lanes").write_bytes(os.fsencode(script))
        self._command(["sh", f"{SCRATCH}/lanes"])
        for n, phase in enumerate(phases):
            phase.status = int(self.file(f"{SCRATCH}/{n}.status").read_text())
            phase.said = Streams(*(self._read(f"{SCRATCH}/{n}.{name}") for name in Streams._fields))

    def _read(self, path: str) -> bytes:
        with self.file(path).open("rb") as stream:
            return stream.read(2 * self._job.limits.log_bytes)
