"""Path patterns, as in .gitignore: `*` stays within a folder and `**` crosses folders."""

import posixpath
import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from pathspec import PathSpec

from cukiln.core.problems import RefusedError

Matcher = Callable[[str], bool]


def from_root(patterns: Iterable[str]) -> Matcher:
    """Matches from the root of the sources. A folder matches all that is in it."""
    match = _compiled(frozenset(patterns)).match
    return lambda path: match(path) is not None


def by_path_or_name(patterns: Iterable[str]) -> Matcher:
    match = _compiled(frozenset(patterns)).match
    return lambda path: bool(match(path) or match(path.rpartition("/")[2]))


@lru_cache(maxsize=256)
def _compiled(patterns: frozenset[str]) -> re.Pattern[str]:
    """One regular expression for all the patterns, as planning tries every rule on every source."""
    literals = sorted(set(map(_normal, patterns)))
    if "." in literals:
        return re.compile("")
    try:
        spec = PathSpec.from_lines("gitignore", [f"/{pattern}" for pattern in literals])
    except (ValueError, re.error) as error:
        cause = f"Cannot read the patterns {literals}: {error}."
        raise RefusedError("bad-glob", cause, "Correct the pattern.") from error
    found = [rule.regex.pattern for rule in spec.patterns if rule.regex]
    choices = [re.sub(r"(?<!\\)\(\?P<\w+>", "(?:", expression) for expression in found]
    # A file's own name always matches, whatever brackets it holds.
    choices += (rf"{re.escape(literal)}\Z" for literal in literals)
    return re.compile("|".join(f"(?:{choice})" for choice in choices) or "(?!)")


def _normal(pattern: str) -> str:
    return posixpath.normpath(pattern.replace("\\", "/")).lstrip("/") or "."
