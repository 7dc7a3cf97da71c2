"""Bytes named by their SHA-256, kept as files. A blob appears whole or not at all.

The one other kind of name is that of a tree's pointer, which core/sources/pages.py describes.
"""

import hashlib
import io
import os
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, NamedTuple

from cukiln.core.digest import digest_of, is_digest
from cukiln.core.problems import ServiceError
from cukiln.core.sources import pages
from cukiln.core.sources.tree import Tree
from cukiln.core.toolchains.lock import Lock
from cukiln.store.outage import disk_full, is_disk_full

CHUNK_BYTES = 1 << 20
FRESH_SECONDS = 10
"""A blob that is stored again gets a new mtime, unless it is younger than this."""
PARTIAL_FILE_SECONDS = 3600
"""A half-written file that is older than this was left by a process that was killed."""
MARK = b"This blob store belongs to a cukiln service.\n"


class Blob(NamedTuple):
    digest: str
    size: int


class Listed(NamedTuple):
    size: int
    stored_at: float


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
    """Any call may raise OutageError. Collection spares new blobs, so storing one reserves it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._incoming = root / "incoming"
        self._incoming.mkdir(parents=True, exist_ok=True)
        self.tree = lru_cache(maxsize=32)(self._read_tree)
        self._page = lru_cache(maxsize=16384)(lambda digest: pages.Page.decode(self.get(digest)))

    def put_stream(self, stream: IO[bytes]) -> Blob:
        return self._store(iter(lambda: stream.read(CHUNK_BYTES), b""))

    def put(self, content: bytes) -> Blob:
        blob = Blob(digest_of(content), len(content))
        return blob if self.reserve(blob.digest) else self.put_stream(io.BytesIO(content))

    def reserve(self, digest: str) -> bool:
        """True if the blob is there and now counts as new. Otherwise it must be stored again."""
        with suppress(BlobLostError, FileNotFoundError, PermissionError):
            refresh(self.path(digest))
            return True
        return False

    def put_all(self, named: Mapping[str, bytes]) -> None:
        with self.batch():
            for name, content in named.items():
                if name.endswith(pages.POINTER):
                    self._store([content], name)
                else:
                    self.put(content)

    def put_tree(self, tree: Tree) -> str:
        self.put_all(pages.stored_form(tree))
        return tree.digest

    def parts_of_tree(self, digest: str) -> set[str]:
        """The names of all that must be stored for the tree to be laid out, with its files."""
        tree = self.tree(digest)
        if not isinstance(tree, pages.PagedTree):
            # This process may remember as flat a tree that was collected and stored again paged.
            return {digest + pages.POINTER if self.missing([digest]) else digest, *tree.blobs}
        return {digest if tree.is_snapshot else digest + pages.POINTER, *tree.pages, *tree.blobs}

    def batch(self) -> AbstractContextManager[None]:
        """This thread's puts may overlap; they are all stored when the block ends."""
        return nullcontext()

    def prefetch(self, digests: Iterable[str]) -> None:
        """Says that these are about to be read."""

    def missing(self, digests: Iterable[str]) -> set[str]:
        return {d for d in digests if not os.access(f"{self.root}/{d[:2]}/{d}", os.F_OK)}

    def lost(self, digests: Iterable[str]) -> set[str]:
        """Those that are missing or damaged."""
        return {digest for digest in digests if not self._has_file(digest)}

    def is_intact(self, digest: str) -> bool:
        return not self.lost([digest])

    def path(self, digest: str) -> Path:
        """A read-only file with the blob's bytes, checked against its hash. Never link to it."""
        return self._checked_file(digest)

    def get(self, digest: str) -> bytes:
        return self.path(digest).read_bytes()

    def toolchain(self, digest: str) -> Lock:
        return Lock.model_validate_json(self.get(digest))

    def beginnings(self, digests: Iterable[str], length: int) -> dict[str, bytes]:
        """The first bytes, unchecked, of those that are there."""
        found = {}
        for digest in digests:
            with suppress(FileNotFoundError), self._location(digest).open("rb") as file:
                found[digest] = file.read(length)
        return found

    def listing(self) -> dict[str, Listed]:
        return dict(self._files())

    def check(self, digests: Iterable[str]) -> set[str]:
        """Like `lost`, but reads every byte now, whatever was seen before."""
        _hashes_to.cache_clear()
        return self.lost(digests)

    def remove(self, digests: Iterable[str], stored_before: float) -> Mapping[str, int]:
        """Returns the sizes of those that it removed."""
        removed = {}
        for digest in digests:
            with suppress(FileNotFoundError):
                if (file := self._location(digest)).stat().st_mtime >= stored_before:
                    continue
                # It is judged again out of reach, in case it was stored anew this very moment.
                taken = file.rename(self._incoming / f"{digest}.{time.time_ns()}")
                if (status := taken.stat()).st_mtime < stored_before:
                    taken.unlink()
                    removed[digest] = status.st_size
                else:
                    taken.replace(file)
        return removed

    def remove_partial_files(self, written_before: float) -> None:
        """Removes the half-written files that a killed process left."""
        for file in self._incoming.iterdir():
            with suppress(FileNotFoundError):
                if file.stat().st_mtime < written_before:
                    file.unlink()

    def probe(self) -> None:
        """Raises OutageError unless a blob can be stored. It leaves the mark of a shared store."""
        self.put_stream(io.BytesIO(MARK))

    def _store(self, chunks: Iterable[bytes], name: str | None = None) -> Blob:
        return self._write(chunks, name)

    def _write(self, chunks: Iterable[bytes], expected: str | None = None) -> Blob:
        hasher, size, name = hashlib.sha256(), 0, None
        try:
            descriptor, name = tempfile.mkstemp(dir=self._incoming)
            with os.fdopen(descriptor, "wb") as file:
                for chunk in chunks:
                    hasher.update(chunk)
                    size += file.write(chunk)
                os.fchmod(descriptor, 0o444)
            digest = expected or hasher.hexdigest()
            if digest != hasher.hexdigest() and not _is_pointer(digest, Path(name)):
                raise BlobLostError(digest)
            # No fsync: every read checks the hash, so a torn blob is a lost one, not a wrong one.
            target = self._location(digest)
            target.parent.mkdir(exist_ok=True)
            Path(name).replace(target)
        except OSError as error:
            if is_disk_full(error):
                raise disk_full(self.root) from error
            raise
        finally:
            if name:
                Path(name).unlink(missing_ok=True)
        return Blob(digest, size)

    def _has_file(self, digest: str) -> bool:
        try:
            self._checked_file(digest)
        except BlobLostError:
            return False
        return True

    def _checked_file(self, digest: str) -> Path:
        location = self._location(digest)
        try:
            if not _hashes_to(digest, str(location), location.stat().st_ctime_ns):
                location.unlink()
                raise BlobLostError(digest)
        except FileNotFoundError:
            raise BlobLostError(digest) from None
        return location

    def _files(self) -> Iterator[tuple[str, Listed]]:
        for folder in self.root.glob("[0-9a-f][0-9a-f]"):
            with os.scandir(folder) as entries:
                for entry in entries:
                    with suppress(FileNotFoundError):
                        if is_blob_name(entry.name):
                            yield entry.name, Listed(entry.stat().st_size, entry.stat().st_mtime)

    def _read_tree(self, digest: str) -> Tree:
        try:
            root, content = digest, self.get(digest)
            if not content.startswith(pages.SNAPSHOT):
                return Tree.decode(content)
        except BlobLostError:
            try:
                root = pages.root_in(self.get(digest + pages.POINTER))
            except BlobLostError:
                raise BlobLostError(digest) from None
        return pages.PagedTree(digest, root, self._page, self.prefetch)

    def _location(self, digest: str) -> Path:
        return Path(f"{self.root}/{digest[:2]}/{digest}")


def is_blob_name(name: str) -> bool:
    return is_digest(name.removesuffix(pages.POINTER))


def refresh(file: Path) -> None:
    # Not every time, since a touched file is hashed again.
    if file.stat().st_mtime < time.time() - FRESH_SECONDS:
        os.utime(file)


@lru_cache(maxsize=65536)
def _hashes_to(digest: str, location: str, _changed_at: int) -> bool:
    """Remembered for each change time, so that a file is read once until it is touched."""
    with Path(location).open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
    return found == digest or _is_pointer(digest, Path(location))


def _is_pointer(name: str, file: Path) -> bool:
    content = file.read_bytes() if name.endswith(pages.POINTER) else b""
    return content == pages.pointer(name, pages.root_in(content))
