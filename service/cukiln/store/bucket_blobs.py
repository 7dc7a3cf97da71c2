"""Blobs in a bucket, with the files of those lately used kept as a cache of bounded size."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from cukiln.core.limits import MIB
from cukiln.store.blobs import PARTIAL_FILE_SECONDS, Blob, BlobLostError, BlobStore, Listed, refresh
from cukiln.store.bucket import Bucket

CONNECTIONS = 32
IN_USE_SECONDS = 60
"""A file that was handed out this lately stays, since its reader may have yet to open it."""
_LARGEST_CHECKED = 16 * MIB
"""A larger blob is checked when it is read, and not by a look-up, which others wait for."""
_MOST_REMEMBERED = 200_000

_Value = TypeVar("_Value")


class BucketBlobStore(BlobStore):
    """Only the bucket says whether a blob is stored: the next reader may be on another machine."""

    def __init__(self, bucket: Bucket, cache: Path, cache_bytes: int) -> None:
        super().__init__(cache)
        self._bucket, self._cache_bytes = bucket, cache_bytes
        self._pool = ThreadPoolExecutor(CONNECTIONS, "bucket")
        self._batches: dict[int, dict[str, Future[None]]] = {}
        # The tags under which objects were found to have the right bytes.
        self._good_tags: dict[str, str | None] = {}
        self._room = 0
        self._trimming = threading.Lock()

    def _store(self, chunks: Iterable[bytes], name: str | None = None) -> Blob:
        blob = self._write(chunks, name)
        uploads = self._batches.get(threading.get_ident())
        if uploads is None:
            self._upload(blob.digest)
        # Once for equal files, since a server may refuse two uploads of one key at a time.
        elif blob.digest not in uploads:
            uploads[blob.digest] = self._pool.submit(self._upload, blob.digest)
            # A file that waited long for its upload could be trimmed away.
            if len(uploads) > 2 * CONNECTIONS:
                uploads.pop(next(iter(uploads))).result()
        self._count(blob.size)
        return blob

    def reserve(self, digest: str) -> bool:
        # A blob is sent even if it is there, which mends it and makes it new, in one request.
        return False

    @contextmanager
    def batch(self) -> Iterator[None]:
        thread = threading.get_ident()
        if thread in self._batches:
            yield
            return
        uploads = self._batches[thread] = {}
        try:
            yield
        finally:
            del self._batches[thread]
        for upload in uploads.values():
            upload.result()

    def prefetch(self, digests: Iterable[str]) -> None:
        def fetch(digest: str) -> None:
            with suppress(BlobLostError):
                self.path(digest)

        self._each(fetch, super().missing(digests))

    def missing(self, digests: Iterable[str]) -> set[str]:
        return {d for d, head in self._each(self._bucket.head, digests).items() if head is None}

    def lost(self, digests: Iterable[str]) -> set[str]:
        return {d for d, is_good in self._each(self._is_good, digests).items() if not is_good}

    def check(self, digests: Iterable[str]) -> set[str]:
        return {d for d, is_good in self._each(self._download, digests).items() if not is_good}

    def path(self, digest: str) -> Path:
        with suppress(BlobLostError, FileNotFoundError):
            refresh(self._location(digest))
            return self._checked_file(digest)
        if not self._download(digest):
            raise BlobLostError(digest)
        return self._location(digest)

    def beginnings(self, digests: Iterable[str], length: int) -> dict[str, bytes]:
        found = self._each(lambda digest: self._bucket.beginning(digest, length), digests)
        return {digest: start for digest, start in found.items() if start is not None}

    def listing(self) -> dict[str, Listed]:
        return dict(self._bucket.listing())

    def remove(self, digests: Iterable[str], stored_before: float) -> Mapping[str, int]:
        def remove_if_old(digest: str) -> int | None:
            # One by one, since a blob that is stored anew between the two requests is lost.
            head = self._bucket.head(digest)
            if head is None or head.stored_at >= stored_before:
                return None
            self._bucket.delete([digest])
            return head.size

        old = {
            d: size for d, size in self._each(remove_if_old, digests).items() if size is not None
        }
        super().remove(old, time.time())
        return old

    def _each(self, call: Callable[[str], _Value], digests: Iterable[str]) -> dict[str, _Value]:
        unique = set(digests)
        for upload in self._batches.get(threading.get_ident(), {}).values():
            upload.result()
        return dict(zip(unique, self._pool.map(call, unique), strict=True))

    def _upload(self, digest: str) -> None:
        self._remember(digest, self._bucket.upload(digest, self._location(digest)))

    def _download(self, digest: str) -> bool:
        try:
            self._count(self._write(self._bucket.download(digest), expected=digest).size)
        except FileNotFoundError:
            return False
        except BlobLostError:
            self._bucket.delete([digest])
            return False
        return True

    def _is_good(self, digest: str) -> bool:
        head = self._bucket.head(digest)
        if head is None:
            return False
        if head.size > _LARGEST_CHECKED or (head.tag and self._good_tags.get(digest) == head.tag):
            return True
        if is_good := self._download(digest):
            self._remember(digest, head.tag)
        return is_good

    def _remember(self, digest: str, tag: str | None) -> None:
        if len(self._good_tags) > _MOST_REMEMBERED:
            self._good_tags.clear()
        self._good_tags[digest] = tag

    def _count(self, added: int) -> None:
        with self._trimming:
            self._room -= added
            if self._room < 0:
                self._trim()

    def _trim(self) -> None:
        """Drops the files longest unused, until a tenth of the cache is free."""
        files = sorted(self._files(), key=lambda file: file[1].stored_at)
        self._room = self._cache_bytes // 10
        excess = sum(listed.size for _, listed in files) + self._room - self._cache_bytes
        in_use = time.time() - IN_USE_SECONDS
        for digest, listed in files:
            if excess <= 0 or listed.stored_at > in_use:
                break
            excess -= sum(super().remove([digest], in_use).values())
        self.remove_partial_files(time.time() - PARTIAL_FILE_SECONDS)
