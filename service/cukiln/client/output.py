"""Makes a folder hold exactly one build's artifacts, beside whatever the user keeps in it."""

import fcntl
import itertools
import os
import posixpath
import stat
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cukiln.client.calls import Client
from cukiln.client.hashes import FileHashes
from cukiln.client.layout import placed_artifacts
from cukiln.client.manifest import MANIFEST, PARTIAL, Manifest
from cukiln.client.models import Artifact, Build
from cukiln.core.digest import is_digest
from cukiln.core.problems import ConflictError, RefusedError, ServiceError
from cukiln.core.sources.tree import MAX_LINK_HOPS, check_path, parents_of

_NOT_A_FILE = "not a file"
_LINK_TO = "a link to "


def download(
    client: Client,
    build_id: str | Build,
    folder: str | os.PathLike[str],
    *,
    force: bool = False,
    notify: Callable[[str], None] = lambda message: None,
) -> list[Artifact]:
    """Fetches what changed and removes what an earlier download left.

    A file that cukiln did not write is replaced only with `force`.
    """
    root = Path(folder)
    owners = placed_artifacts(client, build_id, notify)
    artifacts, build_id = list(owners), build_id if isinstance(build_id, str) else build_id.id
    wanted = {artifact.path: _checked(artifact) for artifact in artifacts}
    wanted = {
        path: each
        if not each.link or _leads_to_its_bytes(each, wanted)
        else replace(each, link=None)
        for path, each in wanted.items()
    }
    if not wanted and not (root / MANIFEST).exists():
        return []
    try:
        root.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(root, os.O_RDONLY)
        try:
            with suppress(OSError):  # NFS cannot lock a folder.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            if missing := _OutputFolder(root, notify).clear_outdated(wanted, force, build_id):
                # Imported late: a build that changed nothing needs no tarfile.
                from cukiln.client.packs import fetch

                by_path = {artifact.path: owner for artifact, owner in owners.items()}
                for owner in dict.fromkeys(by_path[each.path] for each in missing):
                    fetch(client, owner, [a for a in missing if by_path[a.path] == owner], root)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise RefusedError(
            "output-not-writable",
            f"The artifacts cannot be written to {error.filename or root}: {error.strerror}.",
            f"Fetch them with `cukiln get {build_id} --out FOLDER`.",
        ) from error
    return artifacts


def _checked(artifact: Artifact) -> Artifact:
    with suppress(RefusedError):
        check_path(artifact.path)
        if is_digest(artifact.sha256) and artifact.path not in (MANIFEST, PARTIAL):
            return artifact
    raise ServiceError(
        "unsafe-artifact",
        f"The service lists an artifact that cannot be written safely: {artifact.path!r}.",
        "Nothing was written. Tell whoever runs the service.",
    )


def _leads_to_its_bytes(artifact: Artifact, wanted: Mapping[str, Artifact]) -> bool:
    """Whether a link ends at an artifact with its content. Any other link is written as a copy.

    Each target must be spelled in the shortest way. That keeps it inside the output folder:
    `sub/../x` could leave it, if the user had made `sub` a link.
    """
    reached = artifact
    for _ in range(MAX_LINK_HOPS + 1):
        if not reached.link:
            return reached.sha256 == artifact.sha256
        folder = posixpath.dirname(reached.path)
        path = posixpath.normpath(posixpath.join(folder, reached.link))
        if path not in wanted or reached.link != posixpath.relpath(f"/{path}", f"/{folder}"):
            return False
        reached = wanted[path]
    return False


def _is_file(content: str | None) -> bool:
    return content is not None and is_digest(content)


def _content_of(artifact: Artifact) -> str:
    return _LINK_TO + artifact.link if artifact.link else artifact.sha256


class _OutputFolder:
    def __init__(self, root: Path, notify: Callable[[str], None]) -> None:
        self._root = root
        self._notify = notify
        self._hashes = FileHashes(root)
        self._plain_folders: set[str] = set()

    def clear_outdated(
        self, wanted: Mapping[str, Artifact], force: bool, build_id: str
    ) -> list[Artifact]:
        """Leaves only the artifacts that are right already, and returns the others."""
        before = Manifest.read(self._root)
        dedicated = before.dedicated or not any(self._root.iterdir())
        right: set[str] = set()
        for path, written in before.files.items():
            found = self._content(path)
            if path in wanted and found == _content_of(wanted[path]):
                right.add(path)
            elif found == written or (
                path in before.links and found == f"{_LINK_TO}{before.links[path]}"
            ):
                self._remove(path)
            elif _is_file(found):
                self._set_aside(path)
        missing: list[Artifact] = []
        for path, artifact in wanted.items():
            found = _content_of(artifact) if path in right else self._content(path)
            if found == _content_of(artifact):
                if not artifact.link:
                    self._set_mode(artifact)
            elif found in (None, artifact.sha256) or (force and _is_file(found)):
                missing.append(artifact)
            else:
                raise ConflictError(
                    "output-in-the-way",
                    f"{self._root / (self._obstacle(path) or path)} is in the way of an artifact, "
                    "and cukiln did not write it.",
                    f"Move it and run `cukiln get {build_id} --out {self._root}`"
                    + (", or add --force to replace it." if _is_file(found) else "."),
                )
        # Written before the files are, so that an interrupted download leaves none unlisted.
        after = Manifest(
            {path: artifact.sha256 for path, artifact in wanted.items()},
            dedicated,
            {path: artifact.link for path, artifact in wanted.items() if artifact.link},
        )
        if after != before:
            after.write(self._root)
        self._hashes.save()
        return missing

    def _content(self, path: str) -> str | None:
        """The digest of the file at `path`, a link's target, or None if the place is free."""
        if self._obstacle(path):
            return _NOT_A_FILE
        try:
            status = os.lstat(f"{self._root}/{path}")
        except FileNotFoundError:
            return None
        if stat.S_ISLNK(status.st_mode):
            # Not Path.readlink, which would tidy the target's spelling.
            return _LINK_TO + os.readlink(f"{self._root}/{path}")  # noqa: PTH115
        return self._hashes.digest(path, status) if stat.S_ISREG(status.st_mode) else _NOT_A_FILE

    def _obstacle(self, path: str) -> str | None:
        """A file where a folder must be, or a link, which could lead out of the root."""
        for parent in parents_of(path):
            if parent not in self._plain_folders:
                with suppress(FileNotFoundError, NotADirectoryError):
                    if not stat.S_ISDIR((self._root / parent).lstat().st_mode):
                        return parent
                    self._plain_folders.add(parent)
        return None

    def _remove(self, path: str) -> None:
        (self._root / path).unlink()
        with suppress(OSError):
            for parent in parents_of(path):
                (self._root / parent).rmdir()

    def _set_aside(self, path: str) -> None:
        names = (self._root / f"{path}.edited{number or ''}" for number in itertools.count())
        kept = next(name for name in names if not os.path.lexists(name))
        (self._root / path).rename(kept)
        self._notify(f"{self._root / path} was changed after cukiln wrote it; it is now {kept}.")

    def _set_mode(self, artifact: Artifact) -> None:
        if os.access(f"{self._root}/{artifact.path}", os.X_OK) != artifact.executable:
            file = self._root / artifact.path
            mode = file.stat().st_mode & 0o666
            file.chmod(mode | (mode & 0o444) >> 2 if artifact.executable else mode)
