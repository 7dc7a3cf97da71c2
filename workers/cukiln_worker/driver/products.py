"""Tells what a driver made from what it found, and chooses its artifacts."""

import os
import posixpath
import re
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from cukiln.core import globs, sandbox
from cukiln.core.plan.bazel import HOME as BAZEL_HOME
from cukiln.core.tree import Entry, Tree
from cukiln_worker.driver.snapshot import Snapshot
from cukiln_worker.outputs import BadOutputError

_MAGIC = (b"\x7fELF", b"!<arch>\n")
_BINARY_NAME = re.compile(r"\.(o|obj|a|so(\.\d+)*|cubin|fatbin|ptx|optixir|whl|exe)$")
_SOURCE_NAME = re.compile(r"\.(cuh?|h(pp|xx)?|c(c|pp|xx)?|inl|py|txt|md|cmake|json)$")
_WORKINGS = re.compile(r"(^|/)(CMakeFiles|_objs|_solib_\w+|[^/]+\.runfiles|\.git)/")
_LONG_AGO = (sandbox.EPOCH - 86400, sandbox.EPOCH - 86400)
_NAMED_IN_REMEDY = 6


def age_old_binaries(sources: Path, tree: Tree) -> None:
    """Makes them older than their sources: those with a rule are built again, the rest serve."""
    for path, entry in tree.items():
        if not entry.is_file or _SOURCE_NAME.search(path):
            continue
        with (sources / path).open("rb") as file:
            if _BINARY_NAME.search(path) or file.read(8).startswith(_MAGIC):
                os.utime(sources / path, _LONG_AGO)


def choose_artifacts(
    snapshot: Snapshot, patterns: Sequence[str], folder: str, by_products: set[str]
) -> dict[str, Entry]:
    """By published path. A pattern is tried from the root, then from the driver's folder."""
    snapshot.scan()
    made = _made(snapshot)
    results = [path for path in made if not _WORKINGS.search(path)]

    def binaries() -> list[str]:
        found = [path for path in results if made[path] not in by_products]
        return [path for path in found if _is_binary(snapshot, made[path])]

    chosen = [] if patterns else binaries()
    if not chosen and not patterns:
        raise BadOutputError(
            "no-artifacts",
            "The build succeeded, but made no object, library, program, cubin or PTX file.",
            "Name its `targets` and `artifacts` in cukiln.toml.",
        )
    home = posixpath.relpath(folder, sandbox.SOURCES)
    for pattern in patterns:
        among = list(made) if _WORKINGS.search(pattern) else results
        for base in (".", home, f"{home}/bazel-bin"):
            if matched := list(filter(globs.from_root([f"{base}/{pattern}"]), among)):
                break
        else:
            some = (binaries() or results)[:_NAMED_IN_REMEDY]
            raise BadOutputError(
                "no-artifacts",
                f"`{pattern}` in `artifacts` matches no file that the build wrote.",
                f"It wrote {', '.join(some)}: correct the pattern or the targets."
                if some
                else "It wrote none: check the targets.",
            )
        chosen += matched
    entries = {path: snapshot.entry(made[path]) for path in sorted(set(chosen))}
    return {path: entry for path, entry in entries.items() if entry}


def _made(snapshot: Snapshot) -> Mapping[str, str]:
    """Where each file that the run wrote really is, by the path that its user knows."""
    present = snapshot.present
    links = snapshot.tree(lambda path: stat.S_ISLNK(present[path][0]))
    files = {p for p, seen in present.items() if stat.S_ISREG(seen[0]) and snapshot.is_made(p)}
    made = {path: path for path in files}
    for path, entry in links.items():
        if entry.kind != "link" or not snapshot.is_made(path):
            continue
        target = links.resolve(path)
        if target in files:
            made[path] = target
        elif target and posixpath.basename(path) == "bazel-bin":
            inside = [file for file in files if file.startswith(f"{target}/")]
            made |= {path + file.removeprefix(target): file for file in inside}
    return {path: made[path] for path in sorted(made) if not path.startswith(f"{BAZEL_HOME}/")}


def _is_binary(snapshot: Snapshot, path: str) -> bool:
    with suppress(OSError), snapshot.open(path) as file:
        return bool(_BINARY_NAME.search(path)) or file.read(8).startswith(_MAGIC)
    return False
