"""Files pinned by SHA-256. The blob store is their cache, since it names blobs the same way."""

import hashlib
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from cukiln.core.limits import GIB, MAX_UNPACKED_BYTES, MIB
from cukiln.core.problems import RefusedError, TooLargeError
from cukiln.core.sources.tree import Entry, Tree
from cukiln.core.sources.urls import Credentials, Url
from cukiln.store import archives
from cukiln.store.blobs import BlobLostError, BlobStore
from cukiln_worker.fetch.network import CREDENTIALS_REMEDY, Network


@dataclass(frozen=True)
class Downloads:
    network: Network
    blobs: BlobStore
    folder: Path
    """Kept between builds."""
    say: Callable[[str], None]
    reuses: bool = True
    """False for an untrusted build, which must not get a stored file just by knowing its hash."""

    def with_credentials(self, credentials: Credentials) -> "Downloads":
        return replace(self, network=replace(self.network, credentials=credentials))

    def stored(self, sha256: str) -> Entry | None:
        if not (self.reuses and self.blobs.is_intact(sha256)):
            return None
        return Entry("file", sha256, self.blobs.path(sha256).stat().st_size)

    def file(self, url: Url, sha256: str, headers: Mapping[str, str] | None = None) -> Entry:
        self.network.allowed.check(url)
        if stored := self.stored(sha256):
            return stored
        self.say(f"Downloading {url}")
        hasher = hashlib.sha256()
        with tempfile.TemporaryFile(dir=self.folder) as received:
            for chunk in self._chunks(url, headers):
                self.network.check_time()
                hasher.update(chunk)
                received.write(chunk)
                if received.tell() > MAX_UNPACKED_BYTES:
                    raise TooLargeError(
                        "download-too-large",
                        f"{url} is larger than the limit of {MAX_UNPACKED_BYTES // GIB} GiB.",
                        "Download only what the build reads.",
                    )
            if hasher.hexdigest() != sha256:
                raise RefusedError(
                    "wrong-hash",
                    f"{url} has the SHA-256 {hasher.hexdigest()}, but {sha256} was expected.",
                    "If you trust the new file, pin its hash; otherwise correct the URL.",
                )
            received.seek(0)
            return Entry("file", *self.blobs.put_stream(received))

    def unpacked(self, url: Url, sha256: str) -> Tree:
        archive = self.file(url, sha256)
        note = self.folder / f"{sha256}.tree"
        with suppress(FileNotFoundError, BlobLostError):
            if digest := note.read_text():
                tree = self.blobs.tree(digest)
                if not self.blobs.lost(tree.blobs):
                    return tree
        self.say(f"Unpacking {url}")
        tree = archives.unpack(self.blobs.path(archive.content), self.blobs)
        note.write_text(self.blobs.put_tree(tree))
        return tree

    def _chunks(self, url: Url, headers: Mapping[str, str] | None) -> Iterator[bytes]:
        if url.scheme == "file":
            path = Path("/", *url.parts)
            if not path.is_file():
                raise RefusedError(
                    "download-failed", f"{url} is not a file on the worker.", "Correct the URL."
                )
            with path.open("rb") as file:
                yield from iter(lambda: file.read(MIB), b"")
            return
        with self.network.open(url, headers) as (_, response):
            if not response.is_success:
                cause = f"{url} answered HTTP {response.status_code}."
                raise RefusedError("download-failed", cause, CREDENTIALS_REMEDY)
            # Raw, since some servers call a .tar.gz a tar with the encoding gzip.
            yield from response.iter_raw()
