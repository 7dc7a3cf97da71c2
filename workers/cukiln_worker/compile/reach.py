"""Works out from the trace of a driver's call which variables and files it depended on."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import filterfalse

from cukiln.core.actions.action import Result
from cukiln.core.drivers.reach import ANY_VARIABLE, LAUNCHERS, Reach, is_bulky
from cukiln.core.recipe.paths import links_of
from cukiln.core.sandbox import OUTPUTS, SOURCES
from cukiln.core.sources.tree import MAX_LINK_HOPS, Entry, follow_links
from cukiln.core.sources.twins import LARGEST_HEADER, directives_in
from cukiln_worker.compile import trace
from cukiln_worker.jobs.job import Job
from cukiln_worker.roots.root import NVCC_TURN

_IN_TREE = f"{SOURCES}/"
SCRATCH_FOLDERS = ("/tmp/", f"{OUTPUTS}/")
_LIKE_GCCS_TEMP_FILE = re.compile(r"/tmp/cc[A-Za-z0-9]{6}[^/]*")
OF_THE_CALLER = re.compile(r"/dev/(fd/|shm/|std(in|out|err)$)|/proc/[^/]+/(fd/|cwd|root|environ)")


def reach_of(job: Job, seen: trace.Trace, result: Result) -> Reach:
    """The job's workspace must still be as the call left it."""
    view = _View(job)
    programs = view.resolved(seen.of(trace.RAN))
    looked_at = view.resolved(seen.paths()) | programs
    if misplaced := min(_misplaced(job, view, seen, looked_at), default=None):
        return Reach(misplaced=misplaced.encode(errors="backslashreplace").decode())
    variables = set(filter(str.isprintable, seen.of(trace.VARIABLE)))
    if all(map(trace.is_toolchains, programs)):
        # A compiler looks at its output only to replace it.
        looked_at -= result.outputs.keys()
    else:
        # Another program may go through all the variables, which leaves no trace.
        variables.add(ANY_VARIABLE)
    in_tree = {path: view.entry_at(path) for path in looked_at if path.startswith(_IN_TREE)}
    return Reach(
        variables=sorted(variables),
        bulky_files=sorted(path for path, entry in in_tree.items() if not entry and is_bulky(path)),
        scratch=sorted(_scratch(view, seen, looked_at)),
        twins=sorted(_twins(job, in_tree)),
    )


def _scratch(view: "_View", seen: trace.Trace, looked_at: set[str]) -> set[str]:
    written = view.resolved(seen.of(trace.ALTERED, trace.APPENDED))
    # A folder decides whether a file can be made in it, and where `..` leads from it.
    left = (path.partition("/../")[0] for path in seen.paths() if "/../" in path)
    folders = {*map(posixpath.dirname, written), *view.resolved(left)}
    paths = (looked_at | folders) - {p for p in written if _LIKE_GCCS_TEMP_FILE.fullmatch(p)}
    return {
        path
        for path in paths
        if path.startswith(SCRATCH_FOLDERS) and not trace.TEMP_FILE.match(path)
    }


def _twins(job: Job, in_tree: Mapping[str, Entry | None]) -> Iterator[list[str]]:
    equal = defaultdict[str, list[str]](list)
    for path, entry in in_tree.items():
        if entry and entry.is_file and entry.size <= LARGEST_HEADER:
            equal[entry.content].append(path.removeprefix(_IN_TREE))
    for content, paths in equal.items():
        if len(paths) > 1 and directives_in(job.blobs.get(content)).is_once:
            yield sorted(paths)


def _misplaced(job: Job, view: "_View", seen: trace.Trace, looked_at: set[str]) -> Iterator[str]:
    root = job.workspace.root
    for path in looked_at - {NVCC_TURN}:
        if OF_THE_CALLER.match(path) or not (path.startswith("/") and path.isprintable()):
            yield f"it looked at {path}, which no snapshot contains"
    for path in looked_at & links_of(LAUNCHERS).keys():
        yield f"it looked for {path}"
    if seen.of(trace.CONNECTED):
        yield "it connected to a socket"
    for path in seen.of(trace.RAN_UNTRACED):
        yield f"it ran {path}, which leaves no trace of what it reads"
    for path in filterfalse(trace.is_toolchains, view.resolved(seen.of(trace.LISTED))):
        if path != "/tmp" and not trace.TEMP_FILE.match(path):
            yield f"it listed the folder {path}"
    # Other calls may append to the same file.
    for path in view.resolved(seen.of(trace.APPENDED)):
        if path.startswith(_IN_TREE):
            yield f"it appended to {path}"
    for child in (*(root / "tmp").iterdir(), *(root / "out").iterdir()):
        if not trace.TEMP_FILE.match(path := f"/{child.relative_to(root)}"):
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
