"""Says why an action has to run, by comparing it with the last one of its kind."""

from collections.abc import Callable, Iterable, Mapping

from cukiln.core.actions.action import Action
from cukiln.core.actions.reads import ABSENT, Reads, shape_of, sizes_of
from cukiln.core.sources.pages import PagedTree
from cukiln.core.sources.tree import Tree

_MOST_NAMED = 4
_LONGEST_WORD = 100
LOST = "its stored result was lost"
STRANGE = "first built from these sources"
RESHAPED = "a file was added, removed, emptied or filled, or its mode changed"


def changed_reads(seen: Mapping[str, str], observe_now: Callable[[str], str]) -> list[str]:
    return [
        change(path, before, now)
        for path, before in seen.items()
        if (now := observe_now(path)) != before
    ]


def change(name: str, before: str, now: str) -> str:
    return _describe(name, is_new=before == ABSENT, is_gone=now == ABSENT)


def _describe(name: str, *, is_new: bool, is_gone: bool) -> str:
    return f"{name} {'is new' if is_new else 'is gone' if is_gone else 'changed'}"


def changed_shape(reads: Reads, tree: Tree) -> list[str]:
    if reads.shape and reads.shape != shape_of(tree):
        return [RESHAPED]
    if reads.sizes and reads.sizes != sizes_of(tree):
        return ["a file's size changed, and the build files read file sizes"]
    return []


def changed_files(before: Tree, now: Tree) -> list[str]:
    if isinstance(before, PagedTree) and isinstance(now, PagedTree):
        before, now = before.unshared(now)
    return [
        _describe(path, is_new=path not in before, is_gone=path not in now)
        for path in sorted(before.keys() | now.keys())
        if before.get(path) != now.get(path)
    ]


def names_a_gone_file(changes: Iterable[str]) -> bool:
    return any(each.endswith(" is gone") for each in changes)


def changed_command(before: Action, now: Action) -> list[str]:
    def words(action: Action) -> list[str]:
        variables = (f"{name}={value}" for name, value in action.environment.items())
        return list(dict.fromkeys([*_words(action.configure), *_words(action.argv), *variables]))

    old, new = words(before), words(now)
    old_set, new_set = set(old), set(new)
    changes = ["the toolchain changed"] if before.toolchain != now.toolchain else []
    changes += [f"{_shortened(word)} was added" for word in new if word not in old_set]
    changes += [f"{_shortened(word)} was dropped" for word in old if word not in new_set]
    moved = {path for path, _ in before.parted.items() ^ now.parted.items()}
    changes += [
        f"the mtime that tells {path} from an identical header changed" for path in sorted(moved)
    ]
    if not changes and before.command_key != now.command_key:
        changes.append("the command changed")
    return changes


def _words(command: tuple[str, ...]) -> list[str]:
    """A script counts as its words, so that a change names only those that differ."""
    if command[:2] != ("sh", "-c"):
        return list(command)
    return [word.strip("'\";") for argument in command for word in argument.split()]


def _shortened(word: str) -> str:
    return word if len(word) <= _LONGEST_WORD else f"{word[:_LONGEST_WORD]}…"


def in_a_line(changes: Iterable[str]) -> str:
    listed = list(changes)
    more = f"; and {len(listed) - _MOST_NAMED:,} more" if len(listed) > _MOST_NAMED else ""
    return "; ".join(listed[:_MOST_NAMED]) + more
