"""Sends a folder, one file or an archive to the service; of a folder, only the blobs it lacks."""

import glob
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from cukiln.client.calls import Client
from cukiln.client.sources.folder import read_folder
from cukiln.client.sources.single_file import read_single_file
from cukiln.core.limits import GIB, MAX_UPLOAD_BYTES
from cukiln.core.problems import RefusedError, TooLargeError
from cukiln.core.sources.tree import Tree


@dataclass(frozen=True)
class Uploaded:
    digest: str
    name: str
    root: Path | None = None
    """The local folder that the paths of the tree are relative to."""
    only: tuple[str, ...] = ()
    """For one file that includes other .cu files: the `only` that builds just that one."""
    blobs_sent: int = 0

    @property
    def reference(self) -> dict[str, str]:
        """The `source` of a build request."""
        return {"digest": self.digest, "name": self.name}


def upload(
    client: Client,
    source: str | os.PathLike[str],
    *,
    leave_out: Iterable[Path] = (),
    notify: Callable[[str], None] = lambda message: None,
    history: bool = False,
) -> Uploaded:
    """With `history`, a folder that is a git checkout takes along what `git describe` needs."""
    path = Path(source)
    try:
        path = path.resolve(strict=True) if path.is_dir() else path.parent.resolve() / path.name
        name = os.fsencode(path.name or "/").decode(errors="replace")[:200]
        if path.is_dir():
            tree = read_folder(path, leave_out, notify)
            if history and (path / ".git").exists():
                return _send_with_history(client, name, path, tree, notify)
            return _send_tree(client, name, path, tree)
        if not path.is_file():
            raise RefusedError(
                "no-source",
                f"There is no file or folder {os.fspath(source)}.",
                "Name a folder, a .cu file, a tar or zip, or a git URL.",
            )
        if path.suffix != ".cu":
            return _send_archive(client, name, path)
        root, tree, origins = read_single_file(path)
        own = str(path.relative_to(root))
        has_others = any(other.endswith(".cu") and other != own for other in tree)
        only = (glob.escape(own),) if has_others else ()
        return _send_tree(client, name, root, tree, only, origins)
    except OSError as error:
        raise RefusedError(
            "unreadable-source",
            f"{error.filename or path} cannot be read: {error.strerror}.",
            "Fix its permissions, or list it in .gitignore.",
        ) from error


def _send_tree(
    client: Client,
    name: str,
    root: Path,
    tree: Tree,
    only: tuple[str, ...] = (),
    origins: Mapping[str, Path] = {},
) -> Uploaded:
    """A file is read from its place in `origins`, or else from its path below `root`."""
    stored = client.request(
        "POST", "/sources/trees", body=tree.encode(), headers={"Content-Type": "application/json"}
    )
    if missing := set(stored["missing"]):
        # Imported late: a build that changed nothing needs no tarfile.
        from cukiln.client.packs import send

        lacking = tree.where(lambda path: tree[path].is_file and tree[path].content in missing)
        send(client, {e.content: origins.get(path, root / path) for path, e in lacking.items()})
    return Uploaded(stored["digest"], name, root, only, len(missing))


def _send_with_history(
    client: Client, name: str, root: Path, tree: Tree, notify: Callable[[str], None]
) -> Uploaded:
    # Imported late, as few builds need them.
    import tempfile

    from cukiln.client.sources.history import write_history
    from cukiln.git_history import GitError

    with tempfile.TemporaryDirectory() as scratch:
        try:
            entries, origins = write_history(root, Path(scratch))
        except GitError as error:
            notify(f"The history of {root} is left out, so git gives it no version: {error}.")
            entries, origins = {}, {}
        return _send_tree(client, name, root, tree.overlaid(entries), (), origins)


def _send_archive(client: Client, name: str, path: Path) -> Uploaded:
    if path.stat().st_size > MAX_UPLOAD_BYTES:
        raise TooLargeError(
            "body-too-large",
            f"{path} is larger than the limit of {MAX_UPLOAD_BYTES // GIB} GiB.",
            "Leave out what the build does not read.",
        )
    with path.open("rb") as archive:
        return Uploaded(client.request("POST", "/sources", body=archive)["digest"], name)
