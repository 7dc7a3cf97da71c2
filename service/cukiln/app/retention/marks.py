"""The blobs that a collection has decided to keep, with all that they name in turn."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress

from cukiln.app.retention.roots import DIGEST
from cukiln.core.digest import digest_of
from cukiln.core.limits import MIB
from cukiln.store.blobs import BlobLostError, BlobStore, Listed

_DOCUMENT = b'{"'
_TREE = b'{"entries":'
_LARGEST_DOCUMENT = 256 * MIB
_EMPTY = digest_of(b"")


class Marks:
    def __init__(self, blobs: BlobStore, listing: Mapping[str, Listed]) -> None:
        self._blobs, self._listing = blobs, listing
        self.kept: set[str] = set()
        self.bytes = 0
        self._followed = {_EMPTY}

    def follow(
        self, named: Iterable[str], *, limit: float = math.inf, unlisted: bool = False
    ) -> bool:
        """Keeps these and what their trees, locks and other JSON documents name, if all fit.

        With `unlisted` it also looks for documents that were stored after the listing.
        """
        reached, opened = set(named), set[str]()
        pending = reached - self._followed
        while pending:
            pending = {digest for digest in pending if self._may_be_document(digest, unlisted)}
            opened |= pending
            beginnings = self._blobs.beginnings(pending, len(_TREE))
            documents = [d for d, start in beginnings.items() if start.startswith(_DOCUMENT)]
            self._blobs.prefetch(documents)
            pending = set()
            for digest in documents:
                with suppress(BlobLostError):
                    inner = set(DIGEST.findall(self._blobs.get(digest).decode("latin-1")))
                    reached |= inner
                    # A tree's files are users' files, which name nothing.
                    if beginnings[digest] != _TREE:
                        pending |= inner - self._followed - opened
        if fits := self.keep(reached, limit=limit):
            self._followed |= opened
        return fits

    def keep(self, digests: Iterable[str], *, limit: float = math.inf) -> bool:
        """Keeps just these, if that adds nothing or leaves the total within the limit."""
        new = {digest for digest in digests if digest in self._listing} - self.kept
        added = sum(self._listing[digest].size for digest in new)
        if added and self.bytes + added > limit:
            return False
        self.kept |= new
        self.bytes += added
        return True

    def _may_be_document(self, digest: str, unlisted: bool) -> bool:
        listed = self._listing.get(digest)
        return listed.size <= _LARGEST_DOCUMENT if listed else unlisted
