"""What git keeps elsewhere and a copy of the sources often lacks: submodules and LFS files."""

import posixpath
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from cukiln.core.problems import Problem, Severity
from cukiln.core.sources.tree import Tree, parents_of
from cukiln.core.text import decode_text
from cukiln.core.wording import some

MAX_POINTER_BYTES = 1024
_PLAIN_POINTER_BYTES = range(120, 160)
_POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\r?\n"
    rb"oid sha256:([0-9a-f]{64})\r?\nsize (\d{1,18})\s*"
)
_SUBMODULE_PATH = re.compile(r'^[ \t]*path[ \t]*=[ \t]*"?([^"\r\n]*[^"\s])', re.M)
MISSING_FILE_ERROR = re.compile(
    r"no such (file|package)|cannot open|not found|does not (exist|contain)|no rule to make|"
    r"no targets|could not find|no module named|matches no|no \.cu file",
    re.IGNORECASE,
)
_MOST_NAMED = 5
_MOST_SEARCHED = 1 << 16


class Pointer(NamedTuple):
    sha256: str
    size: int


def read_pointer(content: bytes) -> Pointer | None:
    found = _POINTER.fullmatch(content)
    return Pointer(found[1].decode(), int(found[2])) if found else None


class Gaps(NamedTuple):
    submodules: list[str]
    pointers: list[str]

    def warnings(self) -> list[Problem]:
        return list(self._problems("warning"))

    def causes_of(self, failure: str) -> list[Problem]:
        """The gaps that explain what a failed command or a refusal said."""
        failure = failure[:_MOST_SEARCHED]
        suspects = Gaps(
            self.submodules if MISSING_FILE_ERROR.search(failure) else [],
            [path for path in self.pointers if posixpath.basename(path) in failure],
        )
        return list(suspects._problems("error"))

    def _problems(self, severity: Severity) -> Iterator[Problem]:
        if self.submodules:
            yield Problem(
                severity,
                "empty-submodule",
                "The sources lack the content of a git submodule: "
                f"{some(self.submodules, _MOST_NAMED)}.",
                "Run `git submodule update --init --recursive` before you send them, or build "
                "from the git URL. A forge's archives leave submodules out.",
            )
        if self.pointers:
            yield Problem(
                severity,
                "lfs-pointer",
                "The sources contain a Git LFS pointer in place of a file: "
                f"{some(self.pointers, _MOST_NAMED)}.",
                "Run `git lfs pull` before you send them, or build from the git URL.",
            )


def find_gaps(tree: Tree, read: Callable[[str], bytes]) -> Gaps:
    """`read` gives a blob's bytes."""
    declared, pointers = set[str](), []
    for path, entry in tree.items():
        folder, _, name = path.rpartition("/")
        if entry.is_file and name == ".gitmodules":
            listed = _SUBMODULE_PATH.findall(decode_text(read(entry.content)))
            declared.update(posixpath.normpath(posixpath.join(folder, each)) for each in listed)
        elif entry.size in _PLAIN_POINTER_BYTES and read_pointer(read(entry.content)):
            pointers.append(path)
    if declared:
        for path, entry in tree.items():
            if entry.kind != "folder":
                declared.difference_update((path, *parents_of(path)))
    return Gaps(sorted(declared), pointers)
