"""Moves many blobs in one request, as a tar whose members are named by digest."""

import errno
import hashlib
import os
import tarfile
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, cast

from cukiln.client.calls import Client, build_path
from cukiln.client.manifest import PARTIAL
from cukiln.client.models import Artifact
from cukiln.client.transport import CHUNK_BYTES, Query
from cukiln.core.limits import MIB
from cukiln.core.problems import RefusedError, ServiceError

PACK_BYTES = 64 * MIB
PACK_BLOBS = 1000


def send(client: Client, files: Mapping[str, Path]) -> None:
    """Uploads each file as the blob of its digest."""
    pending = list(files.items())
    while pending:
        with tempfile.SpooledTemporaryFile(PACK_BYTES) as pack:
            with tarfile.open(fileobj=pack, mode="w") as archive:
                while pending and pack.tell() < PACK_BYTES:
                    _add(archive, *pending.pop())
            client.request("POST", "/sources/blobs", body=pack)


def _add(archive: tarfile.TarFile, digest: str, path: Path) -> None:
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != digest:
            raise RefusedError(
                "source-changed", f"{path} changed while it was being sent.", "Build again."
            )
        member = tarfile.TarInfo(digest)
        member.size = file.tell()
        file.seek(0)
        archive.addfile(member, file)


def fetch(client: Client, build_id: str, artifacts: Sequence[Artifact], folder: Path) -> None:
    """Each file appears whole and checked against its digest, or not at all.

    Links come last, so that none dangles and nothing is written through one. The caller has
    checked their targets.
    """
    pending: dict[str, list[Artifact]] = {}
    for artifact in artifacts:
        if not artifact.link:
            pending.setdefault(artifact.sha256, []).append(artifact)
    for parent in {artifact.path.rpartition("/")[0] for artifact in artifacts}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    digests, route = list(pending), f"{build_path(build_id)}/artifacts/pack"
    try:
        for start in range(0, len(digests), PACK_BLOBS):
            for digest, content in members(client, route, digests[start : start + PACK_BLOBS]):
                if digest in pending:
                    first, *twins = pending.pop(digest)
                    _write(content, first, folder)
                    for twin in twins:
                        with (folder / first.path).open("rb") as copy:
                            _write(copy, twin, folder)
    except tarfile.TarError as error:
        raise _damaged(f"The download broke off: {error}.") from error
    finally:
        (folder / PARTIAL).unlink(missing_ok=True)
    if pending:
        raise _damaged(f"The service did not send {next(iter(pending.values()))[0].path}.")
    for artifact in artifacts:
        if artifact.link and not _link(artifact, artifact.link, folder):
            fetch(client, build_id, [replace(artifact, link=None)], folder)


def members(
    client: Client, route: str, digests: list[str], query: Query | None = None
) -> Iterator[tuple[str, IO[bytes]]]:
    with client.stream("POST", route, query=query, document={"digests": digests}) as answer:
        with tarfile.open(fileobj=cast(IO[bytes], answer), mode="r|", bufsize=CHUNK_BYTES) as pack:
            for member in pack:
                if member.isfile() and (content := pack.extractfile(member)):
                    yield member.name, content
        answer.read()


def _write(content: IO[bytes], artifact: Artifact, folder: Path) -> None:
    partial, hashed = folder / PARTIAL, hashlib.sha256()
    partial.unlink(missing_ok=True)
    mode = 0o777 if artifact.executable else 0o666
    with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        while chunk := content.read(CHUNK_BYTES):
            hashed.update(chunk)
            file.write(chunk)
    if hashed.hexdigest() != artifact.sha256:
        raise _damaged(f"{artifact.path} does not have the SHA-256 that the build lists.")
    partial.replace(folder / artifact.path)


def _link(artifact: Artifact, target: str, folder: Path) -> bool:
    """False on a file system that has no links, such as FAT."""
    (folder / artifact.path).unlink(missing_ok=True)
    try:
        (folder / artifact.path).symlink_to(target)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS):
            raise
        return False
    return True


def _damaged(cause: str) -> ServiceError:
    return ServiceError("bad-download", cause, "Fetch the build again with `cukiln get`.")
