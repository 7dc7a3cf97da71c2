"""Reads a git repository's history and commits. It changes nothing in the user's checkout."""

import os
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cukiln.client.calls import Client
from cukiln.client.git_environment import git_environment
from cukiln.client.sources.upload import upload
from cukiln.core.problems import RefusedError
from cukiln.core.sources.git_urls import is_git_url

_EXPORT_SETTINGS = (
    "core.fsmonitor=false",
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "core.hooksPath=/dev/null",
    "submodule.recurse=false",
)
_SUBMODULE = "160000 commit "


class Repository:
    def __init__(self, source: str, scratch: Path) -> None:
        self._scratch, self._url = scratch, source if is_git_url(source) else None
        if self._url:
            # Only the history is needed here, since the service fetches each commit for itself.
            self._root, self._prefix = scratch / "history", ""
            options = ("--quiet", "--bare", "--filter=tree:0")
            _git(
                scratch, "clone", *options, "--", source, "history", what=f"{source} cannot be read"
            )
            return
        folder, what = Path(source), f"{source} is not in a git repository"
        if not folder.is_dir():
            raise RefusedError("no-source", f"There is no folder {source}.", "Name one, or a URL.")
        self._prefix = _git(folder, "rev-parse", "--show-prefix", what=what)
        self._root = folder.resolve().joinpath(*[".."] * self._prefix.count("/")).resolve()
        self._name = os.fsencode(folder.resolve().name).decode(errors="replace")[:150]

    def commit_of(self, ref: str) -> str:
        what = f"The repository has no commit {ref!r}"
        return _git(
            self._root, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}", what=what
        )

    def subject_of(self, commit: str) -> str:
        subject = _git(self._root, "log", "-1", "--no-show-signature", "--format=%s", commit, "--")
        return os.fsencode(subject).decode(errors="replace")

    def leads_to(self, earlier: str, later: str) -> bool:
        return not _git(self._root, "rev-list", "-1", earlier, "--not", later, "--")

    def suspects(self, bad: str, good: Iterable[str]) -> list[str]:
        """The commits that may be the first bad one. The one that halves them best comes first."""
        listing = _git(self._root, "rev-list", "--bisect-all", bad, "--not", *good, "--")
        return [line.split()[0] for line in listing.splitlines()]

    def source_at(self, client: Client, commit: str) -> dict[str, Any]:
        """The `source` of a request for that commit."""
        if self._url:
            return {"git": {"url": self._url, "commit": commit}}
        copy = self._scratch / "files"
        shutil.rmtree(copy, ignore_errors=True)
        _export(self._root, commit, copy)
        if not (copy / self._prefix).is_dir():
            cause = f"The commit {commit[:12]} has no folder {self._prefix}."
            raise RefusedError("no-source", cause, "Name a later commit, or the repository's root.")
        return {
            "digest": upload(client, copy / self._prefix).digest,
            "name": f"{self._name}@{commit[:8]}",
        }


def _export(repository: Path, commit: str, folder: Path) -> None:
    """As a checkout of that commit would be, with the submodules that are checked out now."""
    # A repository of its own tells the upload which files are tracked despite a .gitignore.
    _git(repository, "init", "--quiet", "--template=", str(folder))
    settings = (word for each in _EXPORT_SETTINGS for word in ("-c", each))
    reading = (*settings, f"--work-tree={folder}", "read-tree", "--reset", "-u", commit)
    _git(repository, *reading, index=folder / ".git/index")
    for entry in _git(repository, "ls-tree", "-r", "-z", commit).split("\0"):
        kind, _, path = entry.partition("\t")
        if kind.startswith(_SUBMODULE) and (repository / path / ".git").exists():
            _export(repository / path, kind.removeprefix(_SUBMODULE), folder / path)


def _git(folder: Path, *arguments: str, what: str = "git failed", index: Path | None = None) -> str:
    environment = git_environment() | ({"GIT_INDEX_FILE": str(index)} if index else {})
    try:
        ended = subprocess.run(
            ["git", *arguments], cwd=folder, env=environment, capture_output=True
        )
    except FileNotFoundError as error:
        raise RefusedError("no-git", "Bisecting needs git.", "Install it.") from error
    if ended.returncode:
        said = ended.stderr.decode(errors="replace").strip()[-500:].rstrip(".")
        remedy = "Check it with git. A shallow clone needs `git fetch --unshallow` first."
        raise RefusedError("git-failed", f"{what}: {said}.", remedy)
    return os.fsdecode(ended.stdout).rstrip("\n")
