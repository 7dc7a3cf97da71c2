"""Lets a replay run on read-only sources, by having its few outputs there written elsewhere."""

import posixpath
from collections.abc import Mapping, Sequence

from cukiln.core.actions.reads import ABSENT, FOLDER, observe
from cukiln.core.sandbox import OUTPUTS, SOURCES
from cukiln.core.sources.tree import Tree
from cukiln_worker.compile.nvcc.dryrun import Dryrun
from cukiln_worker.compile.trace import SCRATCH

CREATE = "--create="


def may_share_sources(options: Mapping[str, Sequence[str]]) -> bool:
    """Kept files are many, and -G records the output's name."""
    return not {"keep", "G"} & options.keys()


def diversions(dryrun: Dryrun, tree: Tree, folder: str) -> dict[str, str] | None:
    """Maps each path that the phases write in /src, as they spell it, to a path in /tmp.

    None unless all are new files in real folders. Otherwise the write might fail or follow a link.
    """
    written = [phase.argv[0] for phase in dryrun.of("depfile")]
    for phase in dryrun.phases:
        if phase.records_its_command:
            return None
        written += [phase.value("-o")] if "-o" in phase.argv else []
        written += [word.removeprefix(CREATE) for word in phase.argv if word.startswith(CREATE)]
    found: dict[str, str] = {}
    for path in written:
        whole = posixpath.normpath(posixpath.join(folder, path))
        if ".." in path.split("/") or path.endswith("/"):
            return None
        if whole.startswith(("/tmp/", f"{OUTPUTS}/")):
            continue
        inside = whole.removeprefix(f"{SOURCES}/")
        seen = (observe(tree, posixpath.dirname(inside)), observe(tree, inside))
        if inside == whole or seen != (FOLDER, ABSENT) or dryrun.count_of(path) > 1:
            return None
        found[path] = f"{SCRATCH}/output-{len(found)}{posixpath.splitext(path)[1]}"
    return found
