"""The blobs that a collection has decided to keep, with all that they name in turn."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from cukiln.app.retention.roots import DIGEST
from cukiln.core.digest import digest_of
from cukiln.core.limits import MIB
from cukiln.core.sources.pages import PAGE, POINTER, SNAPSHOT
from cukiln.store.blobs import BlobLostError, BlobStore, Listed

_DOCUMENT = b'{"'
_LISTS_OF_FILES = (b'{"entries":', PAGE + b"0,", SNAPSHOT + b"0,")
_LARGEST_DOCUMENT = 256 * MIB
_EMPTY = digest_of(b"")


class _Visit(NamedTuple):
    name: str
    in_snapshot: bool = False
    """A source and a snapshot may share a page, whose files only the source keeps."""


class Marks:
    def __init__(self, blobs: BlobStore, listing: Mapping[str, Listed]) -> None:
        self._blobs, self._listing = blobs, listing
        self.kept: set[str] = set()
        self.bytes = 0
        self._followed = {_Visit(_EMPTY)}

    def follow(
        self, named: Iterable[str], *, limit: float = math.inf, unlisted: bool = False
    ) -> bool:
        """Keeps these and what their trees, locks and other JSON documents name, if all fit.

        With `unlisted` it also looks for documents that were stored after the listing.
        """
        reached, opened = set(named), set[_Visit]()
        pending = {_Visit(digest) for digest in reached}
        while pending := pending - self._followed - opened:
            paged = (name for name, _ in pending if self._may_have_pointer(name))
            pointers = {_Visit(name + POINTER) for name in paged}
            pending = {v for v in pending | pointers if self._may_be_document(v.name, unlisted)}
            opened |= pending
            reached |= {visit.name for visit in pending}
            starts = self._blobs.beginnings({visit.name for visit in pending}, len(SNAPSHOT) + 2)
            documents = [v for v in pending if _names_what_is_kept(v, starts.get(v.name, b""))]
            self._blobs.prefetch(visit.name for visit in documents)
            pending = set()
            for name, in_snapshot in documents:
                with suppress(BlobLostError):
                    inner = set(DIGEST.findall(self._blobs.get(name).decode("latin-1")))
                    reached |= inner
                    # A tree's files are users' files, which name nothing.
                    if not starts[name].startswith(_LISTS_OF_FILES):
                        is_inside = in_snapshot or starts[name].startswith(SNAPSHOT)
                        pending |= {_Visit(digest, is_inside) for digest in inner}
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

    def _may_have_pointer(self, digest: str) -> bool:
        return digest + POINTER in self._listing or digest not in self._listing

    def _may_be_document(self, digest: str, unlisted: bool) -> bool:
        listed = self._listing.get(digest)
        return listed.size <= _LARGEST_DOCUMENT if listed else unlisted


def _names_what_is_kept(visit: _Visit, start: bytes) -> bool:
    """A snapshot keeps its pages, but none of its files.

    Those that a compile read are named by its result. While the driver runs, the others are
    either among its sources or newer than its lease, and collection spares both.
    """
    is_of_snapshot = visit.in_snapshot or start.startswith(SNAPSHOT)
    return start.startswith(_DOCUMENT) and not (
        is_of_snapshot and start.startswith(_LISTS_OF_FILES)
    )
