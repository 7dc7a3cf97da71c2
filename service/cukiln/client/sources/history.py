"""The history of a user's checkout, for a project that asks git for its version."""

import io
import subprocess
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from cukiln.client.git_environment import git_environment
from cukiln.core.digest import digest_of
from cukiln.core.sources.tree import Entry
from cukiln.git_history import GitError, Repository, history_files


@dataclass(frozen=True)
class _Checkout(Repository):
    folder: Path

    def output(self, *argv: str, given: bytes = b"") -> AbstractContextManager[IO[bytes]]:
        try:
            ran = subprocess.run(
                ["git", *argv],
                cwd=self.folder,
                env=git_environment(),
                input=given,
                capture_output=True,
            )
        except OSError as error:
            raise GitError(f"git cannot be run: {error.strerror}") from error
        if ran.returncode:
            raise GitError(" ".join(ran.stderr.decode(errors="replace").split())[:300].rstrip("."))
        return io.BytesIO(ran.stdout)


def write_history(root: Path, scratch: Path) -> tuple[dict[str, Entry], dict[str, Path]]:
    """The entries to add to the sources, and where in `scratch` each file is. Raises GitError."""
    git = _Checkout(root)
    entries, places = {".git/refs": Entry("folder")}, {}
    for path, content in history_files(git, git.text("rev-parse", "--verify", "HEAD")).items():
        digest = digest_of(content)
        (scratch / digest).write_bytes(content)
        entries[f".git/{path}"] = Entry("file", digest, len(content))
        places[f".git/{path}"] = scratch / digest
    return entries, places
