"""Reads a window of a step's log, and searches a build's logs."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from sqlalchemy import case

from cukiln.app import documents
from cukiln.app.builds import views
from cukiln.app.paging import Paging, cursor_at
from cukiln.app.service import Service
from cukiln.core.digest import digest_of
from cukiln.core.states import StepState
from cukiln.core.text import without_colour
from cukiln.store.blobs import BlobLostError, BlobStore
from cukiln.store.database import Record
from cukiln.store.json_fields import as_json
from cukiln.store.tables.builds import steps

WINDOW_BYTES = 24_000
TAIL_BYTES = 2_000
MOST_HITS = 200
_AROUND_HIT = 200
_EMPTY = digest_of(b"")


@dataclass(frozen=True)
class Window:
    text: str
    start: int
    end: int
    size: int
    """Of the whole log."""


@dataclass(frozen=True)
class Hit:
    step: str
    line: int
    offset: int
    text: str


class StepLog:
    """One blob once the step has ended, and the pieces so far until then."""

    def __init__(self, blobs: BlobStore, row: Record) -> None:
        digests = [json.loads(row.result).get("log")] if row.result else _pieces(row)
        self.is_lost = False
        try:
            paths = [blobs.path(digest) for digest in digests if digest]
        except BlobLostError:
            paths, self.is_lost = [], True
        self._parts: list[tuple[Path, int]] = [(path, path.stat().st_size) for path in paths]
        self.size = sum(size for _, size in self._parts)

    def read(self, start: int, end: int) -> bytes:
        content, at = bytearray(), 0
        for path, size in self._parts:
            if at < end and start < at + size:
                with path.open("rb") as file:
                    file.seek(max(start - at, 0))
                    content += file.read(end - max(start, at))
            at += size
        return bytes(content)

    def window(self, start: int | None = None, most: int = WINDOW_BYTES) -> Window:
        """Whole lines, where they fit. With no start, the log's end."""
        start = max(self.size - most, 0) if start is None else min(start, self.size)
        content = self.read(start, start + most)
        if start and self.read(start - 1, start) != b"\n":
            skipped = content.find(b"\n", 0, min(_AROUND_HIT * 5, len(content) - 1)) + 1
            start, content = start + skipped, content[skipped:]
        if start + len(content) < self.size and b"\n" in content[most // 2 :]:
            content = content[: content.rfind(b"\n") + 1]
        return Window(_text(content), start, start + len(content), self.size)


def tails(
    service: Service, seq: int, paging: Paging
) -> tuple[list[tuple[documents.Step, Window]], str | None]:
    """The steps that have output: the failed, the running, and then the latest to end."""
    start = int(paging.position(int)) if paging.cursor else 0
    rows = _with_output(service, seq, start, paging.limit + 1)
    shown = [
        (views.step_document(row), StepLog(service.blobs, row).window(most=TAIL_BYTES))
        for row in rows[: paging.limit]
    ]
    return shown, cursor_at(start + paging.limit) if len(rows) > paging.limit else None


def search(service: Service, seq: int, words: str) -> list[Hit]:
    """The first lines that hold the words, whatever the case of their ASCII letters."""
    needle = words.encode(errors="replace").lower()
    rows = _with_output(service, seq, 0, None)
    hits = (hit for row in rows for hit in _hits(row.name, StepLog(service.blobs, row), needle))
    return list(islice(hits, MOST_HITS))


def _hits(step: str, log: StepLog, needle: bytes) -> Iterator[Hit]:
    content = log.read(0, log.size)
    folded, line, counted, end = content.lower(), 1, 0, -1
    while (found := folded.find(needle, end + 1)) >= 0:
        line, counted = line + content.count(b"\n", counted, found), found
        start = max(content.rfind(b"\n", 0, found) + 1, found - _AROUND_HIT)
        end = content.find(b"\n", found) % (len(content) + 1)
        shown = content[start : min(end, found + len(needle) + _AROUND_HIT)]
        yield Hit(step, line, start, _text(shown))


def _with_output(service: Service, seq: int, start: int, limit: int | None) -> list[Record]:
    rank = case({StepState.FAILED: 0, StepState.RUNNING: 1}, value=steps.c.state, else_=2)
    query = views.steps_with_runs(seq)
    with service.database.read() as connection:
        has_log = as_json(connection, steps.c.result)["log"].as_string() != _EMPTY
        was_stopped = steps.c.result.is_(None) & (query.selected_columns.live_log != "[]")
        query = query.where(has_log | was_stopped | (rank < 2))
        query = query.order_by(rank, steps.c.settled.desc(), steps.c.name)
        return list(connection.execute(query.offset(start).limit(limit)))


def _pieces(row: Record) -> list[str]:
    pieces: list[str] = json.loads(row.live_log or "[]")
    return pieces


def _text(content: bytes) -> str:
    return without_colour(content.decode(errors="replace")).replace("\0", "\ufffd")
