"""A bundle's bytes: a plain tar in which every byte follows from the files that it holds.

So any range can be served without making the rest, and a checker can account for every byte.
"""

import tarfile
from collections.abc import Iterator, Mapping

from cukiln.core import sandbox
from cukiln.core.digest import digest_of, key_of
from cukiln.core.problems import CukilnError
from cukiln.core.sources.tree import Entry

FORMAT = 1
BUILD_TYPE = "urn:cukiln:build:v1"
ATTESTATION = "provenance.dsse.json"
REQUEST = "request.json"
LOCK = "toolchain.lock.json"
SBOM = "sbom.cdx.json"
SOURCE_TREE = "source-tree.json"
SUMS = "SHA256SUMS"
ARTIFACTS = "artifacts/"
SOURCES = "sources/"

_BLOCK = tarfile.BLOCKSIZE
_TYPES = {"link": tarfile.SYMTYPE, "folder": tarfile.DIRTYPE}


class RejectedError(CukilnError):
    """A bundle is not what a trusted key signed."""

    http_status = 422
    exit_status = 1

    def __init__(
        self, code: str, cause: str, remedy: str = "Do not use it; fetch the bundle again."
    ) -> None:
        super().__init__(code, cause, remedy)


def file_entry(content: bytes) -> Entry:
    return Entry("file", digest_of(content), len(content))


class Layout:
    def __init__(
        self, build_id: str, files: Mapping[str, Entry], links: Mapping[str, str] = {}
    ) -> None:
        """`files` is all but SHA256SUMS, which is made here.

        Those in `links` are packed as links to these targets. SHA256SUMS lists them all the same,
        since sha256sum follows links.
        """
        self.root = f"cukiln-{build_id}"
        listed = sorted(files.items())
        self.sums = b"".join(_sum_line(path, e.content) for path, e in listed if e.is_file)
        entries = dict(listed) | {SUMS: file_entry(self.sums)}
        entries |= {path: Entry("link", target) for path, target in links.items()}
        # The documents come first, so that they can be read from the start of a large bundle.
        self.entries = dict(sorted(entries.items(), key=lambda item: ("/" in item[0], item[0])))

    @property
    def etag(self) -> str:
        """Changes whenever a byte does."""
        return key_of(FORMAT, self.root, self.entries)

    def pieces(self) -> Iterator[bytes | Entry]:
        """The tar in order: its own bytes, and between them the files."""
        padding = b""
        for path, entry in self.entries.items():
            yield padding + _header(f"{self.root}/{path}", entry)
            padding = bytes(-entry.size % _BLOCK if entry.is_file else 0)
            if entry.is_file:
                yield entry
        yield padding + bytes(2 * _BLOCK)


def size_of(piece: bytes | Entry) -> int:
    return len(piece) if isinstance(piece, bytes) else piece.size


def _header(name: str, entry: Entry) -> bytes:
    member = tarfile.TarInfo(name)
    member.type = _TYPES.get(entry.kind, tarfile.REGTYPE)
    member.mode = 0o644 if entry.kind == "file" else 0o755
    member.mtime = sandbox.EPOCH
    member.size = entry.size if entry.is_file else 0
    member.linkname = entry.content if entry.kind == "link" else ""
    return member.tobuf(tarfile.GNU_FORMAT, "utf-8")


def _sum_line(path: str, digest: str) -> bytes:
    """As sha256sum writes it: a line whose name needed escapes starts with a backslash."""
    escaped = path.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
    mark = "\\" if escaped != path else ""
    return f"{mark}{digest}  {escaped}\n".encode()
