"""Whether a Python project asks git for its version. The CLI asks too, so this loads little."""

import re
from collections.abc import Callable

_ASKS_GIT = re.compile(
    r"setuptools[-_]scm|hatch-vcs|vcs[-_]versioning|versioneer|versioningit|dunamai|"
    r"dynamic-versioning|git-versioning|source\s*=\s*.scm|\bgit\W{1,6}describe",
    re.IGNORECASE,
)


def takes_version_from_git(text_of: Callable[[str], str]) -> bool:
    """`text_of` gives a file of the project's folder, or nothing. An sdist has its version."""
    files = ("pyproject.toml", "setup.py", "setup.cfg", "meson.build")
    return not text_of("PKG-INFO") and any(_ASKS_GIT.search(text_of(name)) for name in files)
