"""Runs a driver's configure, or restores the files that it wrote when it last saw the same."""

import os
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from cukiln.core.actions import why
from cukiln.core.actions.action import Action, Result
from cukiln.core.actions.reads import observe, observed_by
from cukiln.core.actions.remains import Left
from cukiln.core.digest import key_of
from cukiln.core.drivers.record import Compile, InPlace
from cukiln.core.plan.steps import Step
from cukiln.core.sandbox import OUTPUTS, SOURCES
from cukiln.core.sources.tree import Entry, parents_of
from cukiln.store.blobs import BlobLostError
from cukiln_worker.driver.call_cache import CallCache
from cukiln_worker.driver.processor import this_processor
from cukiln_worker.driver.run import Run
from cukiln_worker.driver.source_reads import reads_so_far
from cukiln_worker.executors.base import Exit
from cukiln_worker.jobs.removal import remove
from cukiln_worker.roots.root import ANY_SIZE

_LISTING = f"{OUTPUTS}/configured.json"
_REUSED = b"cukiln: configure is reused, as nothing that it read has changed. Its output:\n"

Execute = Callable[[Callable[[bytes], None]], Exit]
"""Runs the command, with this for its output."""


class _Configured(BaseModel):
    written: dict[str, Left]
    removed: list[str]
    started_ns: int
    ended_ns: int
    compiles: list[Compile]
    macros: set[str]


def configure(run: Run, cache: CallCache, execute: Execute) -> Exit:
    """The sandbox must not have run a command of the project yet."""
    job, changes = run.job, list[str]()
    action = job.action.changed(
        kind="configure", argv=job.action.configure, configure=(), outputs=(), keeps_tree=False
    )
    # Its probes may ask what the processor can do.
    key = key_of(action.command_key, this_processor())
    for result in cache.look_up(key):
        try:
            found = _restore(run, result)
        except BlobLostError:
            found = [why.LOST]
        if not found:
            _record(run, action, result, None)
            return Exit(0)
        changes = changes or found
    if not job.lease.reads_cache:
        changes = ["the request asked for no cache"]
    reason = (
        why.in_a_line(changes) or "first run with these options, this toolchain and this processor"
    )
    log, started_ns = bytearray(), time.time_ns()

    def write(output: bytes) -> None:
        job.log.write(output)
        log.extend(output[: max(job.limits.log_bytes - len(log), 0)])

    ended = execute(write)
    if ended.status or ended.stopped:
        return ended
    result = Result(exit_status=0, seconds=round((time.time_ns() - started_ns) / 1e9, 3))
    if job.lease.writes_cache:
        drafted = "a draft reused a similar compile's result" if run.rests_on_likeness else None
        plain = next(_leftovers(job.workspace.root), drafted)
        if not plain and (outputs := _outputs(run, started_ns)):
            stored = {"outputs": outputs, "log": job.blobs.put(bytes(log)).digest}
            stored_result = result.model_copy(
                update=stored | {"reads": reads_so_far(job, run.opened, run.snapshot)}
            )
            cache.remember(key, stored_result)
        else:
            reason += f" (not cached, as {plain or 'it made a file that cannot be stored'})"
    _record(run, action, result, reason)
    return ended


def _record(run: Run, action: Action, result: Result, reason: str | None) -> None:
    step = Step(name=run.tracker.new_label("configure"), variant="", action=action)
    shown = Result(exit_status=0, seconds=result.seconds)
    run.in_place.append(InPlace(step=step, result=shown, why=reason))


def _leftovers(root: Path) -> Iterator[str]:
    for child in (*(root / "tmp").iterdir(), *(root / "out").iterdir()):
        if not child.name.startswith(".cukiln"):
            yield f"it wrote /{child.relative_to(root)}".encode(errors="replace").decode()


def _outputs(run: Run, started_ns: int) -> dict[str, Entry] | None:
    """The listing, and by their digests all the blobs that it names, for collection to see."""
    snapshot, written = run.snapshot, {}
    tree, opened = run.job.blobs.tree(run.job.action.tree), run.opened.so_far()
    with snapshot.lock:
        snapshot.refresh()
        for path, status in snapshot.folder.present.items():
            # `cp -p` can give a source other bytes and leave its status as it was.
            is_rewritten = path in opened and snapshot.peek(path) != tree[path]
            if not (snapshot.is_made(path) or is_rewritten):
                continue
            if (entry := snapshot.entry(path)) is None:
                return None
            if entry.kind == "link":
                entry = Entry("link", snapshot.folder.read_link(path))
            written[path] = Left(entry, stat.S_IMODE(status.mode), status.modified_ns)
        removed = sorted(snapshot.removed())
    listing = _Configured(
        written=written,
        removed=removed,
        started_ns=started_ns,
        ended_ns=time.time_ns(),
        compiles=[one for one in run.compiles if one.result.succeeded],
        macros=run.macros,
    )
    named = {each.entry.content for each in written.values() if each.entry.is_file}
    named.update(digest for one in listing.compiles for digest in one.result.blobs)
    stored = Entry("file", *run.job.blobs.put(listing.model_dump_json().encode()))
    return {_LISTING: stored} | {digest: Entry("file", digest) for digest in named}


def _restore(run: Run, result: Result) -> list[str]:
    """Returns what has changed instead, if anything has."""
    job, blobs = run.job, run.job.blobs
    assert result.reads and result.log
    seen, tree = observed_by(blobs.get, result.reads), blobs.tree(job.action.tree)
    changes = why.changed_reads(seen, partial(observe, tree))
    if changes := changes or why.changed_shape(result.reads, tree):
        return changes
    if blobs.lost(result.blobs):
        return [why.LOST]
    listing = _Configured.model_validate_json(blobs.get(result.outputs[_LISTING].content))
    if listing.ended_ns > time.time_ns():
        return ["it last ran on a worker whose clock is ahead"]
    contents = {each.entry.content for each in listing.written.values() if each.entry.is_file}
    blobs.prefetch(contents)
    stored, log = {content: blobs.path(content) for content in contents}, blobs.get(result.log)
    sources = job.workspace.root / "src"
    # Inner paths first, and outer ones first below, so that no path leads through a link.
    for path in sorted({*listing.removed, *listing.written}, reverse=True):
        if path in run.snapshot.folder.present:
            remove(sources / path)
    for path, (entry, mode, modified_ns) in sorted(listing.written.items()):
        target = sources / path
        if entry.kind == "folder":
            target.mkdir()
            continue
        if entry.kind == "link":
            target.symlink_to(entry.content)
        else:
            shutil.copyfile(stored[entry.content], target)
            target.chmod(mode | stat.S_IRUSR)
        os.utime(target, ns=(modified_ns, modified_ns), follow_symlinks=False)
    # A folder that is newer than the build files would have them made again.
    touched = {next(parents_of(path), "") for path in (*listing.written, *listing.removed)}
    present = {path for path, each in listing.written.items() if each.entry.kind == "folder"}
    for folder in present | {path for path in touched if path in tree.folders or not path}:
        with suppress(FileNotFoundError, NotADirectoryError):
            os.utime(sources / folder, ns=(listing.started_ns,) * 2, follow_symlinks=False)
    run.snapshot.take_as_written(
        {f"{SOURCES}/{p}": each.entry for p, each in listing.written.items()}
    )
    run.opened.note(seen)
    if result.reads.sizes:
        (job.workspace.root / ANY_SIZE.lstrip("/")).touch()
    run.macros |= listing.macros
    for one in listing.compiles:
        one.step = one.step.model_copy(update={"name": run.tracker.new_label(one.step.name)})
        run.compiles.append(one)
    job.log.write(_REUSED + log)
    return []
