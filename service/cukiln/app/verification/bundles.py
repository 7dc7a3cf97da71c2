"""Serves any range of a build's bundle straight from the blobs. The archive is never stored."""

from collections.abc import Iterator

from cukiln.app.service import Service
from cukiln.app.verification import provenance
from cukiln.core.digest import digest_of
from cukiln.core.request import Request
from cukiln.core.sources.tree import Entry
from cukiln.proof import layout
from cukiln.proof.layout import Layout, file_entry, size_of
from cukiln.store.blobs import CHUNK_BYTES, BlobLostError
from cukiln.store.database import Record


class BundleStream:
    def __init__(
        self, service: Service, build: Record, with_sources: bool, with_links: bool
    ) -> None:
        self._blobs = service.blobs
        proof = provenance.proof_of(service, build)
        documents = provenance.documents(service, build, proof.sbom)
        if proof.envelope:
            documents[layout.ATTESTATION] = proof.envelope.encode()
        with service.database.read() as connection:
            made = provenance.artifact_entries(connection, build.seq)
            links = provenance.artifact_links(connection, build.seq) if with_links else {}
        stored = {layout.ARTIFACTS + path: entry for path, entry in made.items()}
        if with_sources:
            tree = service.blobs.tree(Request.model_validate_json(build.request).source)
            stored |= {layout.SOURCES + path: self._measured(e) for path, e in tree.items()}
        # Once the answer has begun, an error can only break it off.
        if lost := service.blobs.missing(e.content for e in stored.values() if e.is_file):
            raise BlobLostError(min(lost))
        self._layout = Layout(
            build.id,
            stored | {name: file_entry(content) for name, content in documents.items()},
            {layout.ARTIFACTS + path: link for path, link in links.items()},
        )
        self._documents = {
            digest_of(each): each for each in (*documents.values(), self._layout.sums)
        }
        self.name = f"{self._layout.root}.tar"
        self.etag = f'"{self._layout.etag}"'
        self.size = sum(map(size_of, self._layout.pieces()))

    def read(self, wanted: range) -> Iterator[bytes]:
        """In large pieces, as each one costs a hop between threads."""
        buffer, end = bytearray(), 0
        for piece in self._layout.pieces():
            start, end = end, end + size_of(piece)
            if start >= wanted.stop:
                break
            if end > wanted.start:
                first, last = max(start, wanted.start) - start, min(end, wanted.stop) - start
                for chunk in self._part(piece, first, last):
                    buffer += chunk
                    if len(buffer) >= CHUNK_BYTES:
                        yield bytes(buffer)
                        buffer.clear()
        yield bytes(buffer)

    def _part(self, piece: bytes | Entry, start: int, stop: int) -> Iterator[bytes]:
        if isinstance(piece, bytes):
            yield piece[start:stop]
        elif piece.content in self._documents:
            yield self._documents[piece.content][start:stop]
        else:
            with self._blobs.path(piece.content).open("rb") as file:
                file.seek(start)
                while chunk := file.read(min(CHUNK_BYTES, stop - file.tell())):
                    yield chunk

    def _measured(self, entry: Entry) -> Entry:
        """The sizes in an uploaded tree are only the client's word."""
        if not entry.is_file:
            return entry
        return entry._replace(size=self._blobs.path(entry.content).stat().st_size)
