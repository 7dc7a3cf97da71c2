"""A build's log: its steps' logs in the order in which they ended, and those under way."""

import json
import re
import shlex
from collections.abc import Iterator

from cukiln.app.builds import views
from cukiln.app.service import Service
from cukiln.binaries.file_bytes import FileBytes, find
from cukiln.core.actions.action import Result
from cukiln.core.diagnosis.excerpts import MAX_LINE_LENGTH
from cukiln.core.limits import MIB
from cukiln.core.plan.steps import Step
from cukiln.core.states import StepState
from cukiln.store.blobs import BlobLostError, BlobStore
from cukiln.store.database import Record
from cukiln.store.tables.builds import steps

_LOST = b"[this log is no longer stored]\n"
_LEAST_OF_ONE_LOG, _MOST_OF_ONE_LOG, _MOST_OF_ALL_LOGS = 4 * 1024, 512 * 1024, 8 * MIB
_ERROR = re.compile(rb"rror(?: {0,3}:| #\d| at )")


def read_log(blobs: BlobStore, digest: str | None) -> bytes:
    try:
        return blobs.get(digest) if digest else b""
    except BlobLostError:
        return _LOST


def read_for_diagnosis(blobs: BlobStore, digest: str | None, failures: int = 1) -> bytes:
    """A long log's start, its end, and the first error between them, as in a parallel build.

    Where a build has many `failures`, each log's part is smaller.
    """
    try:
        log = FileBytes(blobs.path(digest)) if digest else b""
    except BlobLostError:
        return _LOST
    quarter = max(min(_MOST_OF_ALL_LOGS // failures, _MOST_OF_ONE_LOG), _LEAST_OF_ONE_LOG) // 4
    if len(log) <= 4 * quarter:
        return log[:]
    end = len(log) - 2 * quarter
    # From a little before the error, so that its line is whole.
    middle = max((find(_ERROR, log, quarter) or 0) - MAX_LINE_LENGTH, quarter)
    middle = min(middle, end - quarter)
    head = log[:quarter] + (b"" if middle == quarter else b"\n") + log[middle : middle + quarter]
    return head + (b"" if middle + quarter == end else b"\n") + log[end:]


class LogReader:
    """Each call of `news` yields what was added since the last."""

    def __init__(self, service: Service, seq: int, step: str | None = None) -> None:
        self._service = service
        self._query = views.steps_with_runs(seq)
        self._settled = 0
        self._live: dict[str, tuple[list[str], int]] = {}
        self._current: str | None = None
        if step is not None:
            self._query = self._query.where(steps.c.name == step)
            views.find_step(service, seq, step)

    def news(self) -> Iterator[bytes]:
        ended = self._query.where(steps.c.settled > self._settled).order_by(steps.c.settled)
        running = self._query.where(steps.c.state == StepState.RUNNING)
        with self._service.database.read() as connection:
            ended_rows = connection.execute(ended).all()
            running_rows = connection.execute(running).all()
        for row in ended_rows:
            self._settled = row.settled
            if row.result:
                yield from self._rest(row, Result.model_validate_json(row.result))
            elif row.started_at:
                yield from self._more(row)
                yield self._heading(row) + f"==> {row.name} was stopped\n".encode()
        for row in running_rows:
            yield from self._more(row)

    def _more(self, row: Record) -> Iterator[bytes]:
        pieces = json.loads(row.live_log)
        sent, size = self._live.get(row.name, ([], 0))
        if pieces[: len(sent)] != sent:
            # Another attempt has begun.
            sent, size = [], 0
        for digest in pieces[len(sent) :]:
            piece = read_log(self._service.blobs, digest)
            size += len(piece)
            yield self._heading(row) + piece
        self._live[row.name] = (pieces, size)

    def _rest(self, row: Record, result: Result) -> Iterator[bytes]:
        _, size = self._live.pop(row.name, ([], 0))
        if row.parent and not (row.run or row.reuse):
            # It ran inside its parent, whose log has what it printed.
            return
        rest = read_log(self._service.blobs, result.log)[size:]
        yield self._heading(row) + rest + (b"\n" if rest and not rest.endswith(b"\n") else b"")
        if not result.succeeded:
            cause = (
                result.problem.message if result.problem else f"exit status {result.exit_status}"
            )
            yield f"==> {row.name} failed: {cause}\n".encode()

    def _heading(self, row: Record) -> bytes:
        if row.name == self._current:
            return b""
        self._current = row.name
        command = shlex.join(Step.model_validate_json(row.spec).action.whole_command)
        return f"==> {row.name}{' (reused)' if row.reuse else ''}\n$ {command}\n".encode()
