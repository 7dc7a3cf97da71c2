"""Works out from its trace what a call of the shim reached for."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from itertools import filterfalse

from cukiln.core.actions.action import Result
from cukiln.core.drivers.reach import ANY_VARIABLE, LAUNCHERS, Reach, is_bulky
from cukiln.core.recipe.paths import links_of
from cukiln.core.sandbox import OUTPUTS, SOURCES
from cukiln.core.sources.tree import MAX_LINK_HOPS, Entry, follow_links
from cukiln_worker.compile import trace
from cukiln_worker.jobs.job import Job
from cukiln_worker.roots.root import NVCC_TURN

_IN_TREE = f"{SOURCES}/"
_SCRATCH = re.compile(rf"(/tmp|{OUTPUTS})/[^/]+")
_TEMP_FILE = re.compile(r"/tmp/(\.cukiln|tmpxft_|cc[A-Za-z0-9]{6}(\.|$))")
"""The worker's, nvcc's and gcc's."""
_OF_THE_CALLER = re.compile(r"/dev/(fd/|shm/|std(in|out|err)$)|/proc/[^/]+/(fd|cwd|root|environ)")


def reach_of(job: Job, seen: trace.Trace, result: Result) -> Reach:
    """The job's workspace must still be as the call left it."""
    view = _View(job)
    programs = view.resolved(seen.of(trace.RAN))
    looked_at = view.resolved(seen.paths()) | programs
    if misplaced := min(_misplaced(job, view, seen, looked_at), default=None):
        return Reach(misplaced=misplaced.encode(errors="backslashreplace").decode())
    variables = set(filter(str.isprintable, seen.of(trace.VARIABLE)))
    # Another program may go through all the variables, which leaves no trace.
    if not all(map(trace.is_toolchains, programs)):
        variables.add(ANY_VARIABLE)
    bulky = (p for p in looked_at - result.outputs.keys() if p.startswith(_IN_TREE) and is_bulky(p))
    scratch = map(_SCRATCH.match, filterfalse(_TEMP_FILE.match, looked_at))
    return Reach(
        variables=sorted(variables),
        bulky_files=sorted(path for path in bulky if not view.entry_at(path)),
        scratch=sorted({found[0] for found in scratch if found}),
    )


def _misplaced(job: Job, view: "_View", seen: trace.Trace, looked_at: set[str]) -> Iterator[str]:
    root = job.workspace.root
    for path in looked_at - {NVCC_TURN}:
        if _OF_THE_CALLER.match(path) or not (path.startswith("/") and path.isprintable()):
            yield f"it looked at {path}, which no snapshot holds"
    for path in looked_at & links_of(LAUNCHERS).keys():
        yield f"it looked for {path}"
    for path in seen.of(trace.RAN_UNTRACED):
        yield f"it ran {path}, which leaves no trace of what it reads"
    for path in filterfalse(trace.is_toolchains, view.resolved(seen.of(trace.LISTED))):
        if path != "/tmp" and not _TEMP_FILE.match(path):
            yield f"it listed the folder {path}"
    # Other calls may append to the same file.
    for path in view.resolved(seen.of(trace.APPENDED)):
        if path.startswith(_IN_TREE):
            yield f"it appended to {path}"
    for child in (*(root / "tmp").iterdir(), *(root / "out").iterdir()):
        if not _TEMP_FILE.match(path := f"/{child.relative_to(root)}"):
            yield f"it wrote {path}"
    for path in seen.of(trace.ALTERED):
        folder, name = posixpath.split(path.rstrip("/"))
        if (path := posixpath.join(view.resolve(folder), name)).startswith(_IN_TREE):
            place, before = root / path[1:], view.entry_at(path)
            link = Entry("link", str(place.readlink())) if place.is_symlink() else None
            now = link or (Entry("folder") if place.is_dir() else None)
            # A result holds only plain files.
            if now != before and (link or not place.is_file()):
                yield f"it {'made' if now else 'removed'} {path}"


class _View:
    """The paths of the call's sandbox as they were at its start."""

    def __init__(self, job: Job) -> None:
        self._tree = job.blobs.tree(job.action.tree)
        self._mapped = links_of(job.action.paths)

    def entry_at(self, path: str) -> Entry | None:
        inside = path.removeprefix(_IN_TREE)
        return Entry("folder") if self._tree.has_folder(inside) else self._tree.get(inside)

    def resolved(self, paths: Iterable[str]) -> set[str]:
        return set(map(self.resolve, paths))

    def resolve(self, path: str) -> str:
        """With the links of the tree and of the recipe's [paths] followed."""
        for _ in range(MAX_LINK_HOPS if self._tree.has_links or self._mapped else 0):
            if not path.startswith("/") or (reached := follow_links(path, self._link_at)) is None:
                break
            if not reached.startswith("/"):
                return f"/{reached}"
            path = reached
        return posixpath.normpath(re.sub("^//", "/", path))

    def _link_at(self, below_root: str) -> Entry | None:
        if (path := f"/{below_root}").startswith(_IN_TREE):
            return self._tree.get(path.removeprefix(_IN_TREE))
        return Entry("link", self._mapped[path]) if path in self._mapped else None
