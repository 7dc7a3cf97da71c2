"""Which shared libraries a variant's programs need beyond those of the baseline system."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from cukiln.core.toolchains.baseline import DRIVER, GLIBC, RUNTIMES, is_too_new


class Linked(NamedTuple):
    """What a program or a shared library asks of the loader."""

    libraries: tuple[str, ...]
    versions: tuple[str, ...] = ()
    run_path: tuple[str, ...] = ()

    def beyond_baseline(self) -> Iterator[str]:
        """A runtime of gcc's counts only if the baseline's is too old."""
        newer = {version.partition("_")[0] for version in self.versions if is_too_new(version)}
        for name in self.libraries:
            is_old_enough = name in RUNTIMES and newer.isdisjoint(RUNTIMES[name])
            if not (name in GLIBC or name in DRIVER or is_old_enough):
                yield name


def lacking(files: Mapping[str, Linked]) -> dict[str, list[str]]:
    """For each library that is none of the files, those that need it."""
    own, found = set(map(posixpath.basename, files)), dict[str, list[str]]()
    for path, linked in files.items():
        for name in linked.beyond_baseline():
            if posixpath.basename(name) not in own:
                found.setdefault(name, []).append(path)
    return dict(sorted(found.items()))


def by_folder(files: Mapping[str, Linked], offered: Mapping[str, Linked]) -> dict[str, list[str]]:
    """Which of the offered libraries, by name, each folder of the files must get.

    A program's folder gets what its own libraries need too. The loader takes the first libstdc++
    that is asked for, and that is the program's.
    """
    own = {posixpath.basename(path): linked for path, linked in files.items()}
    folders: dict[str, set[str]] = {}
    for path, linked in files.items():
        seen = folders.setdefault(posixpath.dirname(path), set())
        wanted = list(linked.beyond_baseline())
        while wanted:
            if (name := wanted.pop()) not in seen and (found := own.get(name, offered.get(name))):
                seen.add(name)
                wanted += [*found.beyond_baseline(), *_parts_of(name, offered)]
    return {
        folder: names
        for folder, seen in sorted(folders.items())
        if (names := sorted(seen - {*own}))
    }


def _parts_of(name: str, offered: Mapping[str, Linked]) -> Iterator[str]:
    """The libraries that it loads with dlopen, as libnvrtc.so loads libnvrtc-builtins.so."""
    part = re.compile(re.escape(name.partition(".so")[0]) + "[-_]")
    return filter(part.match, offered)
