"""Keeps a driver's journal, and stores it with the files that an editor needs from the build."""

import re
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from cukiln.core.actions.action import Result
from cukiln.core.actions.reads import observed_by, reached
from cukiln.core.drivers.journal import Journal, JournalCall
from cukiln.core.drivers.reach import is_bulky
from cukiln.core.limits import GIB
from cukiln.core.sources.tree import Entry
from cukiln.store.blobs import BlobLostError, BlobStore
from cukiln_worker.driver.snapshot import Snapshot

_SOURCE_NAME = re.compile(r"\.(c|cc|cpp|cxx|cu|cuh|h|hh|hpp|hxx|inc|inl|ipp|tcc|def)$")
_PRECOMPILED = (".gch", ".pch", ".pcm", ".gcm")
_MOST_GENERATED_BYTES = GIB


class JournalKeeper:
    def __init__(self, blobs: BlobStore, slots: int) -> None:
        self._blobs, self._slots = blobs, slots
        self._calls: list[JournalCall] = []

    @contextmanager
    def noting(self, call: JournalCall) -> Iterator[JournalCall]:
        """A call that is given up half-way is kept too, for its command."""
        call.asked_at = time.time()
        self._calls.append(call)
        try:
            yield call
        finally:
            call.ended_at = time.time()

    def store(self, snapshot: Snapshot) -> str:
        """The sandbox must have ended."""
        with self._blobs.batch():
            generated = dict(self._generated(snapshot))
        journal = Journal(calls=self._calls, slots=self._slots, generated=generated)
        return self._blobs.put(journal.model_dump_json(exclude_defaults=True).encode()).digest

    def _generated(self, snapshot: Snapshot) -> Iterator[tuple[str, Entry]]:
        """By name too, since a compile that failed or was never made has left no reads."""
        snapshot.refresh()
        read, room = self._read_paths(), _MOST_GENERATED_BYTES
        for path, status in sorted(snapshot.folder.present.items()):
            is_source = stat.S_ISREG(status.mode) and (path in read or _SOURCE_NAME.search(path))
            if not (is_source or stat.S_ISLNK(status.mode)) or not snapshot.is_made(path):
                continue
            is_text = not (is_bulky(path) or path.endswith(_PRECOMPILED))
            if is_text and status.size <= room and (entry := snapshot.entry(path)):
                room -= status.size
                yield path, entry

    def _read_paths(self) -> set[str]:
        read, commons = set[str](), set[str]()
        for call in self._calls:
            if (reads := call.reads) is None or not call.argv:
                continue
            with suppress(BlobLostError):
                seen = reads.own if reads.common in commons else observed_by(self._blobs.get, reads)
                commons.add(reads.common)
                read.update(reached(*each) for each in seen.items() if each[1])
        return read


def note_result(call: JournalCall, result: Result) -> None:
    call.seconds, call.peak_memory = result.seconds, result.peak_memory
    call.usage, call.reads = result.usage, result.reads
