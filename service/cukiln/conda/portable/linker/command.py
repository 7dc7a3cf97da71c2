"""Reads what the wrapper must know from a linker's command line."""

from __future__ import annotations

import os
import re
import shlex
import struct
from collections.abc import Iterator

# Their value may be the next word, and may look like an input.
_VALUED = {
    *("o", "output", "l", "library", "L", "library-path", "R", "rpath", "rpath-link"),
    *("h", "soname", "plugin", "dynamic-linker", "I", "f", "auxiliary", "F", "filter"),
    *("exclude-libs", "audit", "depaudit", "P", "Map", "dependency-file"),
}
_ALIASES = {"output": "o", "library": "l", "library-path": "L"}
_STATIC = {"Bstatic", "dn", "non_shared", "static"}
_DYNAMIC = {"Bdynamic", "dy", "call_shared"}
_SHARED_NAME = re.compile(r"\.so(\.[^/]*)?$")
_DEEPEST_FILE = 20
_PT_DYNAMIC, _DT_SONAME = 2, 14


class Command:
    def __init__(self, words: list[str]) -> None:
        self.words: list[str] = []
        """All but the run path, with response files expanded."""
        self.run_path: list[str] = []
        self.output = "a.out"
        self.folders: list[str] = []
        self.named_files: list[str] = []
        """The shared libraries that are given by their paths."""
        self._names: list[tuple[str, bool]] = []
        self._archives: list[str] = []
        is_dynamic = [True]
        for option, value, spelt in _options(iter(_expanded(words))):
            if option == "rpath" or (option == "R" and not os.path.isfile(value)):
                self.run_path += value.split(":")
                continue
            self.words += spelt
            if option == "o":
                self.output = value
            elif option == "L":
                self.folders.append(value)
            elif option == "l":
                self._names.append((value, is_dynamic[-1]))
            elif option in _STATIC or option in _DYNAMIC:
                is_dynamic[-1] = option in _DYNAMIC
            elif option == "push-state":
                is_dynamic.append(is_dynamic[-1])
            elif option == "pop-state" and len(is_dynamic) > 1:
                is_dynamic.pop()
            elif not option and _SHARED_NAME.search(value) and os.path.isfile(value):
                self.named_files.append(value)
            elif not option and value.endswith(".a"):
                self._archives.append(value)

    def shared_libraries(self) -> list[str]:
        return [*self.named_files, *filter(_SHARED_NAME.search, self._found())]

    def archives(self) -> list[str]:
        return [*self._archives, *(path for path in self._found() if path.endswith(".a"))]

    def find(self, name: str, is_dynamic: bool = True) -> str:
        """The file that `-lNAME` means, or nothing."""
        usual = [*[f"lib{name}.so"] * is_dynamic, f"lib{name}.a"]
        files = [name[1:]] if name.startswith(":") else usual
        paths = (f"{folder}/{file}" for folder in self.folders for file in files)
        return next(filter(os.path.isfile, paths), "")

    def _found(self) -> list[str]:
        return [self.find(*each) for each in dict.fromkeys(self._names)]


def lacks_soname(path: str) -> bool:
    """False also for what is no ELF file, such as a linker script."""
    with open(path, "rb") as file:
        header = file.read(64)
        if len(header) < 64 or not header.startswith(b"\x7fELF\x02\x01"):
            return False
        table, count = struct.unpack_from("<32xQ16xH", header)
        file.seek(table)
        segments = file.read(56 * count)
        for at in range(0, len(segments) - 55, 56):
            kind, offset, size = struct.unpack_from("<I4xQ16xQ", segments, at)
            if kind == _PT_DYNAMIC:
                file.seek(offset)
                tags = file.read(size)
                return struct.pack("<Q", _DT_SONAME) not in (
                    tags[each : each + 8] for each in range(0, len(tags), 16)
                )
    return False


def as_response_file(words: list[str]) -> bytes:
    return os.fsencode("".join(re.sub(r"([\s'\"\\])", r"\\\1", word) + "\n" for word in words))


def _expanded(words: list[str], depth: int = 0) -> list[str]:
    """A response file that cannot be read is left for the linker to complain of."""
    found: list[str] = []
    for word in words:
        if word.startswith("@") and depth < _DEEPEST_FILE:
            try:
                with open(word[1:], "rb") as file:
                    found += _expanded(shlex.split(os.fsdecode(file.read())), depth + 1)
                continue
            except (OSError, ValueError):
                pass
        found.append(word)
    return found


def _options(words: Iterator[str]) -> Iterator[tuple[str, str, list[str]]]:
    """Each option's name, its value and its words. An input has no name."""
    for word in words:
        name, equals, value = word.lstrip("-").partition("=")
        if not word.startswith("-"):
            yield "", word, [word]
        elif name in _VALUED and not equals:
            following = next(words, None)
            if following is None:
                yield "?", "", [word]
            else:
                yield _ALIASES.get(name, name), following, [word, following]
        elif name in _VALUED and len(name) > 1:
            yield _ALIASES.get(name, name), value, [word]
        elif word[1:2] in ("l", "L", "R", "o") and not name.startswith(("oformat", "orphan-")):
            yield word[1], word[2:], [word]
        else:
            yield name or "?", value, [word]
