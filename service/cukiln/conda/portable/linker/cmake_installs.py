"""Keeps CMake's install scripts true to the run paths that were really linked.

On installing, CMake overwrites a file's run path in place. It fails unless it finds the one that it
asked for, or if the new one is longer. It makes room with colons, which are empty entries.
"""

from __future__ import annotations

import fcntl
import json
import os
import re
from binascii import crc32
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from .run_paths import ORIGIN, Link, Places, from_origin, in_real_folder, joined, portable

_SCRIPT = "cmake_install.cmake"
_NOTE = "cukiln-run-path-"
_QUOTED = r'(?:"(?:[^"\\]|\\.)*"|\[=*\[.*?\]=*\])'
_INCLUDE = re.compile(rf"^\s*include\(({_QUOTED})\)", re.MULTILINE)
_PREFIX = re.compile(rf"set\(CMAKE_INSTALL_PREFIX ({_QUOTED})\)")
_INSTALL = re.compile(
    rf"file\(INSTALL DESTINATION ({_QUOTED}) TYPE (?:EXECUTABLE|SHARED_LIBRARY|MODULE)"
    rf'((?:{_QUOTED}|[^"[)])*)\)'
)
_CHANGE = re.compile(rf"(OLD_RPATH ){_QUOTED}(\s+NEW_RPATH )({_QUOTED})")


class _Rule(NamedTuple):
    script: str
    files: list[str]
    destination: str
    change: re.Match[str] | None
    asked: str
    """The run path that the installed file is to have."""


def settle(link: Link, places: Places) -> str:
    """The link's run path, with room for the installed one.

    The link leaves a note of its own, from which the scripts are mended before they run. If it
    changed a file that other links share, it could not be cached.
    """
    top = _build_folder(os.getcwd())
    if not top:
        return link.run_path
    with _scripts_locked(top):
        rules = list(_rules(f"{top}/{_SCRIPT}"))
        mine = (rule for rule in rules if rule.change and link.output in rule.files)
        room = max((len(_installed(rule, link, rules, places)) for rule in mine), default=0)
        link = link._replace(run_path=_padded(link.run_path, room))
        name = f"{crc32(os.fsencode(link.output)):08x}-{os.path.basename(link.output)[-50:]}"
        with open(f"{top}/CMakeFiles/{_NOTE}{name}.json", "w") as note:
            json.dump(link, note)
        if not _is_run_by_our_cmake(top, places):
            _mend([link], rules, places)
    return link.run_path


def mend(paths: list[str], places: Places) -> None:
    """Has the scripts of the builds that hold these paths expect what their links have noted."""
    for top in filter(None, set(map(_build_folder, paths))):
        with _scripts_locked(top):
            links = []
            for name in os.listdir(f"{top}/CMakeFiles"):
                if name.startswith(_NOTE):
                    # One that is half written is of a link that no install is waiting for.
                    with suppress(OSError, ValueError), open(f"{top}/CMakeFiles/{name}") as note:
                        links.append(Link(*json.load(note)))
            if links:
                _mend(links, list(_rules(f"{top}/{_SCRIPT}")), places)


def _installed(rule: _Rule, link: Link, rules: list[_Rule], places: Places) -> str:
    entries = portable(rule.asked.split(":"), rule.destination, places)
    # CMake's default is none, which suits only a prefix that the system's loader searches.
    homes = (each.destination for each in rules if set(each.files) & set(link.libraries))
    entries += [from_origin(home, rule.destination) for home in homes]
    return joined([*entries, *[ORIGIN] * link.looks_beside])


def _padded(run_path: str, room: int) -> str:
    if len(run_path) >= room:
        return run_path
    # The loader ignores the slashes at an entry's end.
    return (run_path or ORIGIN).ljust(room, "/")


def _mend(links: list[Link], rules: list[_Rule], places: Places) -> None:
    latest = {link.output: link for link in links}
    texts: dict[str, str] = {}
    # From each script's end, so that the places of its earlier rules stay right.
    for rule in reversed(rules):
        link = next((latest[file] for file in rule.files if file in latest), None)
        if link and (change := rule.change):
            new = _quoted(_installed(rule, link, rules, places))
            words = f"{change[1]}{_quoted(link.run_path)}{change[2]}{new}"
            text = texts.get(rule.script, change.string)
            if words != change[0]:
                texts[rule.script] = text[: change.start()] + words + text[change.end() :]
    for script, text in texts.items():
        # With a new mtime, the build tool might configure again.
        before = os.stat(script)
        with open(script, "wb") as file:
            file.write(os.fsencode(text))
        os.utime(script, ns=(before.st_atime_ns, before.st_mtime_ns))


def _rules(script: str) -> Iterator[_Rule]:
    try:
        with open(script, "rb") as file:
            text = os.fsdecode(file.read())
    except OSError:
        return
    default = _PREFIX.search(text)
    prefix = _value(default[1], "") if default else ""
    for found in _INSTALL.finditer(text):
        end = text.find("file(INSTALL ", found.end())
        change = _CHANGE.search(text, found.end(), len(text) if end < 0 else end)
        files = [in_real_folder(_value(each, prefix)) for each in re.findall(_QUOTED, found[2])]
        destination = os.path.realpath(_value(found[1], prefix))
        yield _Rule(script, files, destination, change, _value(change[3], prefix) if change else "")
    for quoted in dict.fromkeys(_INCLUDE.findall(text)):
        if (included := _value(quoted, prefix)).endswith(f"/{_SCRIPT}") and included != script:
            yield from _rules(included)


def _value(quoted: str, prefix: str) -> str:
    if quoted.startswith("["):
        return quoted[1:-1].strip("=")[1:-1]
    parts = r"\\(.)|\$\{CMAKE_INSTALL_PREFIX\}"
    return re.sub(parts, lambda found: found[1] or prefix, quoted[1:-1])


def _quoted(value: str) -> str:
    return '"' + re.sub(r'(["\\$])', r"\\\1", value) + '"'


def _build_folder(folder: str) -> str:
    """Ninja links in it, and make in a folder below."""
    folder = os.path.realpath(folder)
    while folder != "/" and not os.path.isfile(f"{folder}/CMakeCache.txt"):
        folder = os.path.dirname(folder)
    return folder if os.path.isdir(f"{folder}/CMakeFiles") else ""


def _is_run_by_our_cmake(top: str, places: Places) -> bool:
    with open(f"{top}/CMakeCache.txt", "rb") as file:
        return f"\nCMAKE_COMMAND:INTERNAL={places.toolchain[0]}/".encode() in file.read()


@contextmanager
def _scripts_locked(top: str) -> Iterator[None]:
    with open(f"{top}/CMakeCache.txt", "rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
