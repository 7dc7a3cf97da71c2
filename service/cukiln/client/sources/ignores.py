"""Which files git would leave out: those that a .gitignore names, unless they are tracked.

Personal excludes (.git/info/exclude, core.excludesFile) do not count, so that everybody who has
the same folder sends the same tree.
"""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from cukiln.client.git_environment import git_environment
from cukiln.client.sources.gitignore import Gitignore
from cukiln.core.sources.tree import parents_of


class Repository:
    def __init__(self, root: Path, notify: Callable[[str], None]) -> None:
        self._root = root
        self._notify = notify

    def tracks(self, path: str) -> bool:
        """Whether the absolute path is a tracked file, or a folder with one in it."""
        return path.removeprefix(str(self._root)).lstrip("/") in self._tracked

    @cached_property
    def _tracked(self) -> set[str]:
        import subprocess

        try:
            listing = subprocess.run(
                ["git", "-c", "core.fsmonitor=false", "ls-files", "-z"],
                cwd=self._root,
                env=git_environment(),
                capture_output=True,
                check=True,
            ).stdout
        except (OSError, subprocess.CalledProcessError):
            self._notify(
                f"`git ls-files` fails in {self._root}, so tracked files that .gitignore names "
                "are left out too."
            )
            return set()
        files = set(os.fsdecode(listing).split("\0"))
        return files.union(*map(parents_of, files))


class Ignores(NamedTuple):
    """The rules that hold in one folder."""

    notify: Callable[[str], None]
    repository: Repository | None = None
    specs: tuple[tuple[str, Gitignore], ...] = ()
    """Each .gitignore with its folder, the deepest first."""
    only_tracked: bool = False
    """The folder itself is ignored."""

    @classmethod
    def above(cls, folder: Path, notify: Callable[[str], None]) -> "Ignores":
        """What `folder` inherits from the repository that it is in."""
        rules = cls(notify)
        top = next((path for path in (folder, *folder.parents) if (path / ".git").exists()), folder)
        for name in folder.relative_to(top).parts:
            rules = rules.entering(top, (top / ".git").exists(), (top / ".gitignore").is_file())
            top /= name
            if rules.match(str(top), is_folder=True):
                # The user asked for this folder by name, so the rule that hides it is moot.
                rules = rules._replace(specs=())
        return rules

    def entering(self, folder: Path, has_git: bool, has_gitignore: bool) -> "Ignores":
        rules = Ignores(self.notify, Repository(folder, self.notify)) if has_git else self
        if not has_gitignore:
            return rules
        spec = Gitignore((folder / ".gitignore").read_bytes())
        return rules._replace(specs=((str(folder).rstrip("/") + "/", spec), *rules.specs))

    def match(self, path: str, is_folder: bool) -> bool:
        if self.only_tracked:
            return True
        for base, spec in self.specs:
            verdict = spec.verdict(path.removeprefix(base), is_folder)
            if verdict is not None:
                return verdict
        return False

    def tracked(self, path: str) -> bool:
        return self.repository is not None and self.repository.tracks(path)
