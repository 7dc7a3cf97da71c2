"""Path patterns, as in .gitignore: `*` stays within a folder and `**` crosses folders."""

import posixpath
import re
from collections.abc import Callable, Iterable

from pathspec import PathSpec

from cukiln.core.problems import RefusedError

Matcher = Callable[[str], bool]


def from_root(patterns: Iterable[str]) -> Matcher:
    """Matches from the root of the sources. A folder matches all that is in it."""
    literals = {_normal(pattern) for pattern in patterns}
    if "." in literals:
        return lambda path: True
    try:
        spec = PathSpec.from_lines("gitignore", [f"/{pattern}" for pattern in sorted(literals)])
    except (ValueError, re.error) as error:
        cause = f"Cannot read the patterns {sorted(literals)}: {error}."
        raise RefusedError("bad-glob", cause, "Correct the pattern.") from error
    return lambda path: path in literals or spec.match_file(path)


def by_path_or_name(patterns: Iterable[str]) -> Matcher:
    matches = from_root(patterns)
    return lambda path: matches(path) or matches(posixpath.basename(path))


def _normal(pattern: str) -> str:
    return posixpath.normpath(pattern.replace("\\", "/")).lstrip("/") or "."
