"""Turns a commit into a tree: its files as committed, its LFS objects and its submodules."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from cukiln.core.limits import GIB, MAX_FILES, MAX_UNPACKED_BYTES
from cukiln.core.problems import Problem, RefusedError, TooLargeError
from cukiln.core.request import Fetch
from cukiln.core.sources.gaps import Pointer, read_pointer
from cukiln.core.sources.tree import Entry, Tree
from cukiln.core.sources.urls import Credentials, Url
from cukiln.git_history import GitError, Listed, list_commit
from cukiln_worker.fetch import lfs
from cukiln_worker.fetch.downloads import Downloads
from cukiln_worker.fetch.git import Git
from cukiln_worker.fetch.mirror import Mirror, open_mirror

MOST_NESTED = 10
MOST_REPOSITORIES = 500
_SUBMODULE_MODE = "160000"
_LINK_MODE = "120000"


@dataclass
class Checkout:
    fetch: Fetch
    downloads: Downloads
    warnings: list[Problem] = field(default_factory=list)
    _entries: dict[str, Entry] = field(default_factory=dict)
    _repositories: int = 0
    _bytes: int = 0

    def run(self) -> tuple[str, Tree]:
        """The commit and its tree."""
        url = Url.parse(self.fetch.url)
        commit = self._add(self.downloads, url, self.fetch.ref, self.fetch.commit, ())
        tree = self._without_stray_links(Tree(self._entries))
        tree.check()
        return commit, tree

    def _add(
        self,
        downloads: Downloads,
        url: Url,
        ref: str | None,
        commit: str | None,
        within: tuple[str, ...],
    ) -> str:
        downloads.say(f"Fetching {url} at {commit or ref or 'HEAD'}")
        with open_mirror(url, downloads.network, downloads.folder) as mirror:
            commit = mirror.fetch(ref, commit)
            listed = list_commit(mirror.git, commit)
            self._count(len(listed), sum(each.size for each in listed.values()), len(within))
            entries = self._files(downloads, mirror, commit, listed)
            addresses = dict(_submodule_addresses(mirror.git, commit))
        self._entries |= {"/".join((*within, path)): entry for path, entry in entries.items()}
        if self.fetch.untrusted:
            downloads = _anonymous(downloads)
        for path, each in listed.items():
            if each.mode != _SUBMODULE_MODE:
                continue
            place = "/".join((*within, path))
            if not self.fetch.submodules or path not in addresses:
                self._entries[place] = Entry("folder")
                continue
            try:
                inner = self._reachable(url.relative(addresses[path]))
                self._add(downloads, inner, None, each.name, (*within, path))
            except RefusedError as error:
                # No longer a RepositoryError, since the commit chose this repository.
                cause = f"Submodule {path}: {error.cause}"
                raise RefusedError(error.code, cause, error.remedy) from None
        return commit

    def _reachable(self, url: Url) -> Url:
        """A submodule's URL, over https where only that is open to this build."""
        allowed = self.downloads.network.allowed
        if self.fetch.untrusted and url.scheme == "file":
            raise RefusedError(
                "url-not-allowed",
                f"An untrusted build may not read {url}.",
                "Name the submodule by its https URL.",
            )
        if self.fetch.untrusted and url.scheme == "ssh":
            return url.over_https
        return url.over_https if not allowed.covers(url) and allowed.covers(url.over_https) else url

    def _files(
        self, downloads: Downloads, mirror: Mirror, commit: str, listed: dict[str, Listed]
    ) -> dict[str, Entry]:
        files = {path: each for path, each in listed.items() if each.mode != _SUBMODULE_MODE}
        entries, pointers = dict[str, Entry](), dict[str, Pointer]()
        contents = mirror.git.objects(each.name for each in files.values())
        for (path, each), (_, _, content) in zip(files.items(), contents, strict=True):
            if each.mode == _LINK_MODE:
                entries[path] = Entry("link", content.decode(errors="surrogateescape"))
                continue
            kind: Literal["file", "executable"] = "executable" if each.mode == "100755" else "file"
            entries[path] = Entry(kind, *downloads.blobs.put(content))
            if self.fetch.lfs and (pointer := read_pointer(content)):
                pointers[path] = pointer
        if pointers := {path: pointers[path] for path in _in_lfs(mirror.git, commit, [*pointers])}:
            self._bytes += sum(pointer.size for pointer in pointers.values())
            self._check_size(0)
            named = _config(mirror.git, commit, ".lfsconfig").get("lfs.url")
            is_stored = all(downloads.stored(pointer.sha256) for pointer in pointers.values())
            home = mirror.url if is_stored else mirror.home
            server = Url.parse(named) if named else lfs.server_of(home)
            if self.fetch.untrusted and named:
                downloads = _anonymous(downloads)
            objects = lfs.fetch_objects(downloads, server, pointers, is_own=not named)
            for path, entry in objects.items():
                entries[path] = entry._replace(kind=entries[path].kind)
        return entries

    def _count(self, files: int, size: int, depth: int) -> None:
        self._repositories += 1
        self._bytes += size
        self._check_size(files)
        if depth > MOST_NESTED or self._repositories > MOST_REPOSITORIES:
            raise TooLargeError(
                "too-many-submodules",
                f"There are over {MOST_REPOSITORIES} submodules, or over {MOST_NESTED} levels.",
                "Mark those that the build never reads with `update = none` in .gitmodules.",
            )

    def _check_size(self, more_files: int) -> None:
        if len(self._entries) + more_files > MAX_FILES or self._bytes > MAX_UNPACKED_BYTES:
            raise TooLargeError(
                "sources-too-large",
                f"The commit has over {MAX_FILES:,} files or {MAX_UNPACKED_BYTES // GIB} GiB.",
                "Clone it yourself, and build the folder that contains the kernels.",
            )

    def _without_stray_links(self, tree: Tree) -> Tree:
        """Drops unsafe links and only warns, as the user often cannot change the repository."""
        stray = {p for p, entry in tree.items() if entry.kind == "link" and tree.resolve(p) is None}
        if stray:
            message = (
                f"{len(stray)} link(s), such as {min(stray)!a}, were left out because they form a "
                "loop or point outside the repository."
            )
            remedy = "If the build reads one, commit a copy of its target."
            self.warnings.append(Problem("warning", "unsafe-link", message, remedy))
        return tree.where(lambda path: path not in stray)


def _anonymous(downloads: Downloads) -> Downloads:
    """Without credentials, or an untrusted commit could fetch any repository that we can read."""
    return downloads.with_credentials(Credentials())


def _config(git: Git, commit: str, file: str) -> dict[str, str]:
    with suppress(GitError):
        listing = git.text("config", "--no-includes", "--blob", f"{commit}:{file}", "-z", "--list")
        return dict(entry.partition("\n")[::2] for entry in listing.split("\0"))
    return {}


def _submodule_addresses(git: Git, commit: str) -> Iterator[tuple[str, str]]:
    config = _config(git, commit, ".gitmodules")
    for key, path in config.items():
        module, _, setting = key.rpartition(".")
        address = config.get(f"{module}.url")
        if setting == "path" and address and config.get(f"{module}.update") != "none":
            yield path.rstrip("/"), address


def _in_lfs(git: Git, commit: str, paths: list[str]) -> list[str]:
    """A file that only looks like a pointer, such as a test's sample, stays as it is."""
    if not paths:
        return []
    given = "\0".join(paths).encode(errors="surrogateescape")
    git.text("read-tree", commit)
    with git.output("check-attr", "--cached", "-z", "--stdin", "filter", given=given) as output:
        filters = output.read().split(b"\0")[2::3]
    return [path for path, name in zip(paths, filters, strict=True) if name == b"lfs"]
