"""Turns the entries of a run path into ones that hold outside the sandbox."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from typing import NamedTuple

ORIGIN = "$ORIGIN"


class Link(NamedTuple):
    output: str
    libraries: list[str]
    """The shared ones that no system has, by their real paths."""
    looks_beside: bool
    """It may need a library of the toolchain, and those are published in its own folder."""
    run_path: str


class Places(NamedTuple):
    toolchain: tuple[str, ...]
    """Its folders, the prefix first. In the sandbox the loader's cache finds what they hold."""
    writable: tuple[str, ...]
    """Where a build makes its files."""

    def is_toolchain(self, path: str) -> bool:
        return bool(_top_of(path, self.toolchain))

    def top_of(self, path: str) -> str:
        return _top_of(path, self.writable)


def portable(
    entries: Iterable[str], home: str, places: Places, needed: Collection[str] = ()
) -> list[str]:
    """For a file in the folder `home`, which takes libraries from the folders `needed`."""
    kept = []
    for entry in filter(None, entries):
        if not entry.startswith("/"):
            kept.append(entry)
        elif not places.is_toolchain(entry):
            folder, top = os.path.realpath(entry), places.top_of(entry)
            if not top:
                kept.append(entry)
            # A way from /src to /tmp leads nowhere outside, so it stays only if the build needs it.
            elif top == places.top_of(home) or folder in needed:
                kept.append(from_origin(folder, home))
    return kept


def from_origin(folder: str, home: str) -> str:
    way = os.path.relpath(folder, home)
    return ORIGIN if way == "." else f"{ORIGIN}/{way}"


def joined(entries: Iterable[str]) -> str:
    return ":".join(dict.fromkeys(entries))


def _top_of(path: str, tops: Iterable[str]) -> str:
    real = os.path.realpath(path)
    return next((top for top in tops if f"{real}/".startswith(f"{top}/")), "")


def in_real_folder(path: str) -> str:
    """It does not look at the file, or a link would depend on the output of every other."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)
