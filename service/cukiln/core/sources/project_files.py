"""Reads a project's files as text, to find its build systems and the libraries that it uses."""

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from cukiln.core.limits import MIB
from cukiln.core.sources.build_files import BUILD_FILES, is_build_file
from cukiln.core.sources.tree import Tree
from cukiln.core.toolchains.libraries import Library, Need, is_c_source, library_for, needs_in

_LARGEST_FILE = MIB
_MOST_READ = 32 * MIB
_SIDE_FOLDER = re.compile(
    r"(^|/)(tests?|examples?|samples?|demos?|docs?|bench(marks?)?|third[_-]?party|3rdparty|"
    r"extern(al)?(_libs)?|vendor|contrib|downloads)/",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ProjectFiles:
    tree: Tree
    read: Callable[[str], bytes]
    """Gives the content of the file at a path of the tree."""
    folder: str = "."
    """Where the project is in the tree."""

    def text(self, path: str) -> str:
        entry = self.tree.get(path)
        is_readable = entry and entry.is_file and entry.size <= _LARGEST_FILE
        return self.read(path).decode(errors="replace") if is_readable else ""

    @property
    def prefix(self) -> str:
        """What the paths in the project's folder start with."""
        return "" if self.folder == "." else f"{self.folder}/"

    def in_folder(self, name: str) -> str:
        return posixpath.normpath(f"{self.folder}/{name}")

    def build_systems(self) -> list[str]:
        """Those that have a build file in the project's folder. The one to use comes first."""
        found = [name for name, files in BUILD_FILES.items() if any(map(self._has_file, files))]
        # A Makefile beside this cache is one that CMake wrote for someone's own machine.
        if self._has_file("CMakeCache.txt") and "cmake" in found:
            return [name for name in found if name != "make"]
        return found

    @cached_property
    def build_files(self) -> dict[str, str]:
        """Each one's text, from the top down and those of the project's folder first."""
        return dict(self._texts(is_build_file))

    def bazel_workspace(self) -> list[str]:
        """The texts that may declare its repositories. Bazel reads no other folder's WORKSPACE."""
        own = set(map(self.in_folder, (*BUILD_FILES["bazel"], ".bazelrc")))
        return [t for path, t in self.build_files.items() if path in own or path.endswith(".bzl")]

    def find_header(self, name: str) -> str | None:
        """The shortest path that an `#include` of this name could mean."""
        paths = (path for path in self.tree if f"/{path}".endswith(f"/{name}"))
        return min(paths, key=len, default=None)

    def libraries_shown(self) -> dict[Library, tuple[Need, str]]:
        """The known libraries that the project plainly uses, each with its name and where.

        Tests, examples and others' code are left out, as a build often leaves them out too.
        """
        prefix = self.prefix

        def is_core(path: str) -> bool:
            is_own = path.startswith(prefix) and not _SIDE_FOLDER.search(path.removeprefix(prefix))
            return is_own and (is_c_source(path) or is_build_file(path))

        first_paths: dict[tuple[Need, bool], str] = {}
        for path, text in self._texts(is_core):
            for named in needs_in(path, text):
                first_paths.setdefault(named, path)
        shown: dict[Library, tuple[Need, str]] = {}
        for (need, is_certain), path in first_paths.items():
            library = library_for(need)
            if not library or library in shown or not (is_certain or library.is_small):
                continue
            if not (library.is_often_vendored or self.find_header(need.name)):
                shown[library] = (need, path)
        return shown

    def file_naming(self, need: Need) -> str | None:
        files = self._texts(lambda path: is_c_source(path) or is_build_file(path))
        return next((path for path, text in files if need.name in text), None)

    def _has_file(self, name: str) -> bool:
        return bool(self.tree.file_at(self.in_folder(name)))

    def _texts(self, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, str]]:
        room = _MOST_READ
        paths, inside = filter(is_wanted, self.tree), f"{self.folder}/"
        for path in sorted(paths, key=lambda path: (not path.startswith(inside), path.count("/"))):
            text = self.text(path)
            if (room := room - len(text)) < 0:
                return
            yield path, text
