"""Keeps a driver's journal, and stores it with the files that an editor needs from the build."""

import re
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from cukiln.core.actions.action import Result
from cukiln.core.actions.reads import reached
from cukiln.core.actions.usage import PhaseTime, summed
from cukiln.core.drivers.journal import Journal, JournalCall
from cukiln.core.drivers.reach import is_bulky
from cukiln.core.limits import GIB
from cukiln.core.sources.tree import Entry
from cukiln.store.blobs import BlobLostError, BlobStore
from cukiln_worker.driver.snapshot import Snapshot
from cukiln_worker.driver.source_reads import ReadsLoader

_SOURCE_NAME = re.compile(r"\.(c|cc|cpp|cxx|cu|cuh|h|hh|hpp|hxx|inc|inl|ipp|tcc|def)$")
_PRECOMPILED = (".gch", ".pch", ".pcm", ".gcm")
_MOST_GENERATED_BYTES = GIB
_MOST_UNREAD = 2000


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

    def split_configure(self, times: Iterable[PhaseTime]) -> None:
        """Gives the last configure the phases of its probes."""
        last = next((call for call in reversed(self._calls) if call.kind == "configure"), None)
        if last and last.usage and (phases := summed(times)):
            last.usage = last.usage.model_copy(update={"phases": phases})

    def store(self, snapshot: Snapshot) -> str:
        """The sandbox must have ended."""
        with self._blobs.batch():
            generated = dict(self._generated(snapshot))
        journal = Journal(calls=self._calls, slots=self._slots, generated=generated)
        return self._blobs.put(journal.model_dump_json(exclude_defaults=True).encode()).digest

    def _generated(self, snapshot: Snapshot) -> Iterator[tuple[str, Entry]]:
        """By name too, since a compile that failed or was never made has left no reads."""
        snapshot.refresh()
        present, read, room = snapshot.folder.present, self._read_paths(), _MOST_GENERATED_BYTES
        made = [path for path in present if snapshot.is_made(path) and _may_be_text(path)]
        links = {path for path in made if stat.S_ISLNK(present[path].mode)}
        files = {path for path in made if stat.S_ISREG(present[path].mode)}
        unread = sorted(filter(_SOURCE_NAME.search, files - read), key=lambda p: (p.count("/"), p))
        if all(call.reads for call in self._calls if call.argv):
            del unread[_MOST_UNREAD:]
        for path in (*sorted(links | files & read), *unread):
            if present[path].size <= room and (entry := snapshot.entry(path)):
                room -= present[path].size
                yield path, entry

    def _read_paths(self) -> set[str]:
        read, loader = set[str](), ReadsLoader(self._blobs)
        for call in self._calls:
            if call.reads and call.argv:
                with suppress(BlobLostError):
                    seen = loader.new_in(call.reads)
                    read.update(reached(path, found) for path, found in seen.items() if found)
        return read


def _may_be_text(path: str) -> bool:
    return not (is_bulky(path) or path.endswith(_PRECOMPILED))


def note_result(call: JournalCall, result: Result) -> None:
    call.seconds, call.peak_memory = result.seconds, result.peak_memory
    call.usage, call.reads = result.usage, result.reads
