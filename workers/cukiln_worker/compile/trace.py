"""Reads what the tracer (roots/programs/trace.c) saw a compile do."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import filterfalse
from typing import Self

from cukiln.core.compilers.tracing import is_fixed
from cukiln_worker.executors.base import Command
from cukiln_worker.jobs.job import Job
from cukiln_worker.roots.root import TRACER

SCRATCH = "/tmp/.cukiln"
FILE = f"{SCRATCH}/trace"
TEMP_FILE = re.compile(r"/tmp/(\.cukiln|tmpxft_)")
"""The worker's and nvcc's."""
LOOKED_AT, APPENDED, ALTERED, LISTED, RAN, RAN_UNTRACED, VARIABLE, CONNECTED = "ramlxsvc"


class Trace:
    def __init__(self, read_from: Callable[[int], bytes]) -> None:
        """`read_from` gives what has been recorded so far, from an offset."""
        self._read_from = read_from
        self._read_bytes = 0
        self._records = defaultdict[str, set[str]](set)

    @classmethod
    def started(cls, job: Job) -> Self:
        """An empty one, for `traced` commands. The job's sandbox must be open."""
        file = job.workspace.root / FILE.lstrip("/")
        file.parent.mkdir()
        file.touch()

        def read_from(offset: int) -> bytes:
            with file.open("rb") as stream:
                stream.seek(offset)
                return stream.read()

        return cls(read_from)

    @classmethod
    def recorded(cls, records: bytes) -> Self:
        """Of a command that has ended."""
        return cls(lambda offset: records[offset:])

    def of(self, *kinds: str) -> set[str]:
        """The paths or names in the records of these kinds."""
        self._catch_up()
        return set[str]().union(*(self._records[kind] for kind in kinds))

    def add(self, kind: str, texts: Iterable[str]) -> None:
        """For what the worker does in a compiler's place."""
        self._records[kind].update(texts)

    @contextmanager
    def noting(self, kind: str) -> Iterator[set[str]]:
        """At the end, the set holds what was recorded meanwhile under that kind."""
        self._catch_up()
        earlier = self._records.pop(kind, set())
        asked = self._records[kind]
        try:
            yield asked
        finally:
            self._catch_up()
            self._records[kind] = earlier | asked

    def paths(self) -> set[str]:
        """Every path that was looked at, whether it was there or not."""
        return self.of(LOOKED_AT, APPENDED, ALTERED)

    def blind_spot(self) -> str | None:
        """What it did, if anything, that may have read more than `paths` shows."""
        return min(self._blind_spots(), default=None)

    def _blind_spots(self) -> Iterator[str]:
        if self.of(CONNECTED):
            yield "it connected to a socket"
        for path in self.of(RAN_UNTRACED):
            yield f"it ran {path}, which is static or had its variables cleared, and left no trace"
        for path in filterfalse(is_toolchains, self.of(RAN)):
            yield f"it ran {path}, which is not the toolchain's"
        for path in filterfalse(is_toolchains, self.of(LISTED)):
            if not path.startswith("/tmp"):
                yield f"it listed the folder {path}"

    def _catch_up(self) -> None:
        whole, end, _ = self._read_from(self._read_bytes).rpartition(b"\0")
        self._read_bytes += len(whole + end)
        for record in map(os.fsdecode, set(whole.split(b"\0"))):
            self._records[record[:1]].add(record[1:])


def traced(command: Command) -> Command:
    """Through env, so that the trace also shows which compiler the PATH leads to."""
    own = command.environment.get("LD_PRELOAD")
    tracing = {"LD_PRELOAD": f"{TRACER}:{own}" if own else TRACER, "CUKILN_TRACE": FILE}
    argv = ["/usr/bin/env", *command.argv]
    return replace(command, argv=argv, environment={**command.environment, **tracing})


def is_toolchains(path: str) -> bool:
    """gcc reaches its own programs by paths such as /opt/toolchain/bin/../libexec/cc1plus."""
    return is_fixed(posixpath.normpath(path)) and "/src/" not in path
