"""Tells what a driver made from what it found, and chooses its artifacts."""

import os
import posixpath
import re
import stat
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cukiln.core import sandbox, shipped
from cukiln.core.actions.action import Action
from cukiln.core.drivers.cmake_targets import is_target_code
from cukiln.core.plan.bazel import HOME as BAZEL_HOME
from cukiln.core.problems import Problem
from cukiln.core.sources import globs
from cukiln.core.sources.tree import Entry, Tree
from cukiln_worker.driver.snapshot import Snapshot
from cukiln_worker.jobs.outputs import BadOutputError, shown_name, unpublishable

_MAGIC = (b"\x7fELF", b"!<arch>\n")
_BINARY_NAME = re.compile(r"\.(o|obj|a|so(\.\d+)*|cubin|fatbin|ptx|optixir|whl|exe)$")
_SOURCE_NAME = re.compile(r"\.(cuh?|h(pp|xx)?|c(c|pp|xx)?|inl|py|txt|md|cmake|json)$")
_INTERNAL_FILES = re.compile(r"(^|/)(CMakeFiles|_objs|_solib_\w+|[^/]+\.runfiles|\.git)/")
_MESON_INTERNAL_FILES = re.compile(r"/(meson-(private|info)|[^/]+\.p)/")
_LONG_AGO = (shipped.LONG_AGO, shipped.LONG_AGO)
_NAMED_IN_REMEDY = 6


def age_old_binaries(sources: Path, tree: Tree, action: Action) -> None:
    """Makes them older than their sources: those with a rule are built again, the rest serve."""
    is_kept = globs.from_root(action.keep if action.traits.remakes_shipped_files else ())
    for path, entry in tree.items():
        if not entry.is_file or _SOURCE_NAME.search(path) or is_kept(path):
            continue
        with (sources / path).open("rb") as file:
            if _BINARY_NAME.search(path) or file.read(8).startswith(_MAGIC):
                os.utime(sources / path, _LONG_AGO)


class Artifacts(NamedTuple):
    """By their paths in the sandbox."""

    files: dict[str, Entry]
    links: dict[str, str]
    """Those of the files that are links to others of them, with their relative targets."""
    warnings: tuple[Problem, ...] = ()


def choose_artifacts(
    snapshot: Snapshot, patterns: Sequence[str], folder: str, by_products: set[str]
) -> Artifacts:
    """For a driver that succeeded. Every pattern must match; with none, the binaries are chosen."""
    products = _Products(snapshot, by_products)
    home = posixpath.relpath(folder, sandbox.SOURCES)
    if f"{home}/meson-private" in snapshot.folder.present:
        products.results = [p for p in products.results if not _MESON_INTERNAL_FILES.search(p)]
    chosen = [] if patterns else products.binaries()
    if not chosen and not patterns:
        raise BadOutputError(
            "no-artifacts",
            "The build succeeded, but made no object, library, program, cubin or PTX file.",
            "Name its `targets` and `artifacts` in cukiln.toml.",
        )
    for pattern in patterns:
        if not (matched := products.matching(pattern, folder)):
            some = (products.binaries() or products.results)[:_NAMED_IN_REMEDY]
            raise BadOutputError(
                "no-artifacts",
                f"`{pattern}` in `artifacts` matches no file that the build wrote.",
                f"It wrote {', '.join(map(shown_name, some))}: correct the pattern or the targets."
                if some
                else "It wrote none: check the targets.",
            )
        chosen += matched
    return products.stored(chosen)


def named_artifacts(snapshot: Snapshot, patterns: Sequence[str], folder: str) -> Artifacts:
    """For a driver that failed: whatever the patterns match, which may be nothing."""
    if not patterns:
        return Artifacts({}, {})
    products = _Products(snapshot, set())
    return products.stored(path for each in patterns for path in products.matching(each, folder))


class _Products:
    """The files that a driver wrote, by their paths from the root of the sources."""

    def __init__(self, snapshot: Snapshot, by_products: set[str]) -> None:
        snapshot.refresh()
        self._snapshot = snapshot
        self._by_products = by_products
        links = (p for p, seen in snapshot.folder.present.items() if stat.S_ISLNK(seen.mode))
        self._links = Tree({path: entry for path in links if (entry := snapshot.entry(path))})
        self._made = _made(snapshot, self._links)
        self.results = [
            path
            for path in self._made
            if not _INTERNAL_FILES.search(path)
            or (is_target_code(path) and path not in by_products)
        ]
        """Without a build system's own working files."""

    def binaries(self) -> list[str]:
        found = [path for path in self.results if self._made[path] not in self._by_products]
        return [path for path in found if _is_binary(self._snapshot, self._made[path])]

    def matching(self, pattern: str, folder: str) -> list[str]:
        """A pattern is tried from the root, then from the driver's folder."""
        home = posixpath.relpath(folder, sandbox.SOURCES)
        among = list(self._made) if _INTERNAL_FILES.search(pattern) else self.results
        for base in (".", home, f"{home}/bazel-bin"):
            if matched := list(filter(globs.from_root([f"{base}/{pattern}"]), among)):
                return matched
        return []

    def stored(self, paths: Iterable[str]) -> Artifacts:
        entries = {path: self._snapshot.entry(self._made[path]) for path in sorted(set(paths))}
        files = {path: entry for path, entry in entries.items() if entry}
        # A link whose target is not published would dangle, so it stays a copy.
        links = {
            path: posixpath.relpath(f"/{target}", posixpath.dirname(f"/{path}"))
            for path in files
            if (target := self._target_of(path)) in files
        }
        prefix = f"{sandbox.SOURCES}/"
        return Artifacts(
            {prefix + path: entry for path, entry in files.items()},
            {prefix + path: link for path, link in links.items()},
            unpublishable(entries),
        )

    def _target_of(self, path: str) -> str | None:
        """The path that a link names, which may be another link. None for a plain file."""
        if (link := self._links.get(path)) is None:
            return None
        folder, name = posixpath.split(posixpath.join(posixpath.dirname(path), link.content))
        real_folder = self._links.resolve(folder)
        return None if real_folder is None else posixpath.join(real_folder, name)


def _made(snapshot: Snapshot, links: Tree) -> Mapping[str, str]:
    """Where each file that the run wrote really is, by the path that its user knows."""
    present = snapshot.folder.present
    files = {p for p, seen in present.items() if stat.S_ISREG(seen.mode) and snapshot.is_made(p)}
    made = {path: path for path in files}
    for path in links:
        if not snapshot.is_made(path):
            continue
        target = links.resolve(path)
        if target in files:
            made[path] = target
        elif target and posixpath.basename(path) == "bazel-bin":
            inside = [file for file in files if file.startswith(f"{target}/")]
            made |= {path + file.removeprefix(target): file for file in inside}
    return {path: made[path] for path in sorted(made) if not path.startswith(f"{BAZEL_HOME}/")}


def _is_binary(snapshot: Snapshot, path: str) -> bool:
    with suppress(OSError), snapshot.folder.open(path) as file:
        return bool(_BINARY_NAME.search(path)) or file.read(8).startswith(_MAGIC)
    return False
