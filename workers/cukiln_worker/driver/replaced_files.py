"""Warns of shipped files whose rules may have replaced them with something worse."""

import json
import posixpath
import re

from cukiln.core import shipped
from cukiln.core.diagnosis.missing import NO_HISTORY
from cukiln.core.problems import Problem
from cukiln.core.sandbox import SOURCES
from cukiln.core.sources.tree import Tree
from cukiln.core.wording import some
from cukiln_worker.driver.snapshot import Snapshot

_LACKED_SOMETHING = re.compile(rf": (command )?not found$|{NO_HISTORY}", re.MULTILINE)
_MOST_NAMED = 8


def replaced_file_warnings(log: bytes, sources: Tree, snapshot: Snapshot) -> tuple[Problem, ...]:
    """For a build that succeeded. A recipe can fail in a pipe or a `$(…)` and still exit with 0.

    One with no prerequisites may be meant only to provide defaults.
    """
    text, paths = log.decode(errors="replace"), set[str]()
    lacked_something = _LACKED_SOMETHING.search(text)
    for notice in filter(None, map(shipped.NOTICE_PATTERN.match, text.splitlines())):
        name, folder, rule = notice.groups()
        path = sources.resolve(posixpath.join(folder, name).removeprefix(f"{SOURCES}/"))
        if path is None or not (old := sources.get(path)) or not (new := snapshot.entry(path)):
            continue
        is_doubtful = lacked_something or not new.size or not rule.endswith(shipped.HAS_INPUTS)
        if is_doubtful and new.content != old.content:
            paths.add(path)
    if not paths:
        return ()
    message = (
        f"The sources include {some(sorted(paths), _MOST_NAMED)}, but the project's rules wrote "
        "different content there, and the build used that. It may be wrong, because the rule has "
        "no prerequisites, wrote an empty file, or may have lacked a program or git's history."
    )
    listed = json.dumps(sorted(paths)[:_MOST_NAMED], ensure_ascii=False)
    remedy = f"To use the copy in the sources, put keep = {listed} at the top of cukiln.toml."
    return (Problem("warning", "shipped-file-replaced", message, remedy),)
