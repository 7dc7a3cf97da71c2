"""What a driver, or its configure, has seen of the sources: their shape, and the opened files."""

import os
from collections.abc import Mapping

from cukiln.core.actions.action import Result
from cukiln.core.actions.reads import Reads, observed_by, reached, shape_of, sizes_of
from cukiln.core.digest import canonical_json
from cukiln.core.drivers.sizes import size_question
from cukiln.core.sandbox import SOURCES
from cukiln.store.blobs import BlobLostError, BlobStore
from cukiln_worker.driver.early_reads import EarlyReads
from cukiln_worker.driver.opened_files import OpenedFiles
from cukiln_worker.driver.snapshot import Snapshot
from cukiln_worker.jobs.job import Job
from cukiln_worker.roots.root import ANY_SIZE


def reads_so_far(job: Job, opened: OpenedFiles, snapshot: Snapshot) -> Reads:
    """Store the outputs first: a source that the build has moved is opened only by that."""
    blobs, tree = job.blobs, job.blobs.tree(job.action.tree)
    # One that has a new date may have shown its size unnoticed: see sizes.c.
    opened.note(
        [path for path in tree if path in snapshot.folder.present and snapshot.is_made(path)]
    )
    seen = {path: tree[path].content for path in opened.so_far()}
    questions = ((size_question(path), content) for path, content in seen.items())
    uses_sizes = any(ask and ask.search(blobs.get(content)) for ask, content in questions)
    uses_sizes |= os.path.lexists(job.workspace.root / ANY_SIZE.lstrip("/"))
    return Reads(
        own={},
        common=blobs.put(canonical_json(seen)).digest,
        shape=shape_of(tree),
        sizes=sizes_of(tree) if uses_sizes else None,
    )


class ReadsLoader:
    """Loads what compiles saw. The part that many of them share is loaded and returned once."""

    def __init__(self, blobs: BlobStore) -> None:
        self._blobs = blobs
        self._loaded: set[str] = set()

    def new_in(self, reads: Reads) -> Mapping[str, str]:
        """May raise BlobLostError."""
        if reads.common in self._loaded:
            return reads.own
        seen = observed_by(self._blobs.get, reads)
        self._loaded.add(reads.common)
        return seen


class StepReads:
    """Counts what a driver's steps read on other workers as read by the driver."""

    def __init__(self, blobs: BlobStore, opened: OpenedFiles, early: EarlyReads) -> None:
        self._loader, self._opened, self._early = ReadsLoader(blobs), opened, early

    def note(self, result: Result) -> None:
        try:
            seen = self._loader.new_in(result.reads) if result.reads else None
        except BlobLostError:
            seen = None
        if seen is None:
            self._opened.note_all()
            return
        self._opened.note([reached(*each) for each in seen.items()])
        self._early.note({p: s for p, s in seen.items() if f"{SOURCES}/{p}" not in result.outputs})
