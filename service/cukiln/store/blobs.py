"""Bytes named by their SHA-256, kept as files. A blob appears whole or not at all."""

import hashlib
import io
import os
import tempfile
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import IO, NamedTuple

from cukiln.core.digest import digest_of
from cukiln.core.problems import ServiceError
from cukiln.core.tree import Tree

CHUNK_BYTES = 1 << 20


class Blob(NamedTuple):
    digest: str
    size: int


class BlobLostError(ServiceError):
    """A blob is missing, or was found damaged and removed."""

    def __init__(self, digest: str) -> None:
        super().__init__(
            "blob-lost",
            f"The stored file {digest} is missing or damaged.",
            "Run the build again: what is lost will be uploaded or compiled anew.",
        )
        self.digest = digest


class BlobStore:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._incoming = root / "incoming"
        self._incoming.mkdir(parents=True, exist_ok=True)
        self.tree = lru_cache(maxsize=32)(self._read_tree)

    def put_stream(self, stream: IO[bytes]) -> Blob:
        hasher, size = hashlib.sha256(), 0
        descriptor, name = tempfile.mkstemp(dir=self._incoming)
        try:
            with os.fdopen(descriptor, "wb") as file:
                while chunk := stream.read(CHUNK_BYTES):
                    hasher.update(chunk)
                    size += file.write(chunk)
                os.fchmod(descriptor, 0o444)
            # No fsync: every read checks the hash, so a torn blob is a lost one, not a wrong one.
            target = self._location(hasher.hexdigest())
            target.parent.mkdir(exist_ok=True)
            Path(name).replace(target)
        finally:
            Path(name).unlink(missing_ok=True)
        return Blob(hasher.hexdigest(), size)

    def put(self, content: bytes) -> Blob:
        blob = Blob(digest_of(content), len(content))
        return blob if self.is_intact(blob.digest) else self.put_stream(io.BytesIO(content))

    def put_tree(self, tree: Tree) -> str:
        return self.put(tree.encode()).digest

    def missing(self, digests: Iterable[str]) -> set[str]:
        return {d for d in digests if not os.access(f"{self.root}/{d[:2]}/{d}", os.F_OK)}

    def lost(self, digests: Iterable[str]) -> set[str]:
        """Those that are missing or damaged."""
        return {digest for digest in digests if not self.is_intact(digest)}

    def is_intact(self, digest: str) -> bool:
        try:
            self.path(digest)
        except BlobLostError:
            return False
        return True

    def path(self, digest: str) -> Path:
        """A read-only file with the blob's bytes, checked against its hash. Never link to it."""
        location = self._location(digest)
        try:
            if not _hashes_to(digest, str(location), location.stat().st_ctime_ns):
                location.unlink()
                raise BlobLostError(digest)
        except FileNotFoundError:
            raise BlobLostError(digest) from None
        return location

    def get(self, digest: str) -> bytes:
        return self.path(digest).read_bytes()

    def _read_tree(self, digest: str) -> Tree:
        return Tree.decode(self.get(digest))

    def _location(self, digest: str) -> Path:
        return Path(f"{self.root}/{digest[:2]}/{digest}")


@lru_cache(maxsize=65536)
def _hashes_to(digest: str, location: str, _changed_at: int) -> bool:
    """Remembered for each change time, so that a file is read once until it is touched."""
    with Path(location).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == digest
