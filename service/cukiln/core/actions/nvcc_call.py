"""Reads an action's nvcc command, with the options that its variables and its files add."""

from collections.abc import Callable

from cukiln.core.actions.action import Action
from cukiln.core.compilers import nvcc
from cukiln.core.sandbox import SOURCES
from cukiln.core.sources.tree import Tree


def call_of(
    action: Action, get_tree: Callable[[str], Tree], get_blob: Callable[[str], bytes]
) -> nvcc.NvccCall:
    def read(path: str) -> str | None:
        inside = path.removeprefix(f"{SOURCES}/")
        entry = get_tree(action.tree).file_at(inside) if inside != path else None
        if entry is None or entry.size > nvcc.MOST_OPTIONS_BYTES:
            return None
        return get_blob(entry.content).decode(errors="replace")

    words = nvcc.with_added_flags(action.argv[1:], action.environment)
    return nvcc.parse(words, action.folder, read)
