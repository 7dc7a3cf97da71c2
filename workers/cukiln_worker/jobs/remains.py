"""Stores what a failed step left in /src, /out and /tmp, the smallest files first."""

import logging
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cukiln.core.actions.action import Result
from cukiln.core.actions.remains import Left, Remains
from cukiln.core.limits import MAX_FILES, MIB
from cukiln.core.problems import CukilnError
from cukiln.core.sandbox import OUTPUTS, SOURCES
from cukiln.core.sources.tree import Entry
from cukiln_worker.jobs.job import Handler, Job
from cukiln_worker.jobs.outputs import is_publishable, store_file

_OURS = "/tmp/.cukiln"
_MOST_NAMED = 20

log = logging.getLogger(__name__)


def keeping_remains(handler: Handler) -> Handler:
    """For the kinds of action whose policy asks for it."""

    def handle(job: Job) -> Result:
        result = handler(job)
        is_wanted = job.action.policy.keeps_remains and job.settings.remains_mb
        if result.succeeded or job.cancelled.is_set() or not is_wanted:
            return result
        if result.problem and result.problem.code == "too-much-output":
            return result
        job.meter.show("Keeping the failed step's files")
        try:
            return result.model_copy(update={"remains": _store(job)})
        except (OSError, CukilnError) as error:
            # The failure itself must still be reported, also when the store has no room.
            log.warning("Could not keep the files of %s: %s", job.lease.step, error)
            return result

    return handle


def _store(job: Job) -> str:
    root, tree = job.workspace.root, job.blobs.tree(job.action.tree)
    present, changed = dict(_walk(root)), set(job.workspace.changes())
    made = {
        path: status
        for path, status in present.items()
        if path in changed or stat.S_ISDIR(status.st_mode) or not path.startswith(f"{SOURCES}/")
    }
    limit = room = job.settings.remains_mb * MIB
    entries, omitted = dict[str, Left](), list[str]()
    with job.blobs.batch():
        for path in sorted(made, key=lambda path: (_size(made[path]), path.count("/"), path)):
            status = made[path]
            if _size(status) > room or len(entries) >= MAX_FILES:
                omitted.append(path)
            elif entry := _entry(job, root / path[1:], status):
                room -= _size(status)
                entries[path] = Left(entry, status.st_mode & 0o777, status.st_mtime_ns)
    removed = (f"{SOURCES}/{path}" for path in (*tree, *tree.folders))
    remains = Remains(
        entries=entries,
        removed=sorted({path for path in removed if path not in present}),
        omitted=omitted[:_MOST_NAMED],
        omitted_count=len(omitted),
        limit_bytes=limit,
    )
    return job.blobs.put(remains.model_dump_json().encode()).digest


def _walk(root: Path) -> Iterator[tuple[str, os.stat_result]]:
    pending = [SOURCES, OUTPUTS, "/tmp"]
    while pending:
        folder = pending.pop()
        with suppress(OSError), os.scandir(root / folder[1:]) as children:
            for child in children:
                path = f"{folder}/{child.name}"
                if is_publishable(path) and not path.startswith(_OURS):
                    yield path, child.stat(follow_symlinks=False)
                    pending += [path] if child.is_dir(follow_symlinks=False) else []


def _size(status: os.stat_result) -> int:
    return status.st_size if stat.S_ISREG(status.st_mode) else 0


def _entry(job: Job, file: Path, status: os.stat_result) -> Entry | None:
    """None for what cannot be laid down again, such as a socket."""
    if stat.S_ISDIR(status.st_mode):
        return Entry("folder")
    if stat.S_ISLNK(status.st_mode):
        target = os.readlink(file)  # noqa: PTH115, as a Path would drop a trailing slash
        return Entry("link", target) if target.isprintable() else None
    return store_file(file, job.blobs) if stat.S_ISREG(status.st_mode) else None
