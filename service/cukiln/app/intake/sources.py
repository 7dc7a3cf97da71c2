"""Takes sources in: as inline files, an archive, or a tree and then the blobs that are missing."""

import os
import posixpath
import tarfile
from collections.abc import Mapping
from pathlib import Path

from cukiln.app.documents import StoredSource
from cukiln.core import wording
from cukiln.core.problems import RefusedError
from cukiln.core.sources.pages import PagedTree
from cukiln.core.sources.tree import Entry, Tree
from cukiln.store import archives
from cukiln.store.blobs import BlobLostError, BlobStore


def store_archive(blobs: BlobStore, archive: Path) -> StoredSource:
    return StoredSource(digest=blobs.put_tree(archives.unpack(archive, blobs)))


def store_tree(blobs: BlobStore, encoded: bytes) -> StoredSource:
    tree = Tree.decode(encoded)
    tree.check()
    return StoredSource(digest=blobs.put_tree(tree), missing=sorted(blobs.lost(tree.blobs)))


def store_blobs(blobs: BlobStore, pack: Path) -> None:
    try:
        with tarfile.open(pack, "r:") as tar, blobs.batch():
            for member in tar:
                stream = tar.extractfile(member) if member.type == tarfile.REGTYPE else None
                if (
                    stream is None
                    or member.sparse
                    or blobs.put_stream(stream).digest != member.name
                ):
                    raise RefusedError(
                        "wrong-digest",
                        f"The member {member.name[:100]!a} is not a file with that SHA-256.",
                        "A file may have changed while it was sent: try again.",
                    )
    except (tarfile.TarError, ValueError) as error:
        raise RefusedError(
            "bad-archive", f"The body is not a whole, uncompressed tar: {error}.", "Send it again."
        ) from error


def store_files(blobs: BlobStore, files: Mapping[str, str]) -> Tree:
    contents = {posixpath.normpath(path): text.encode() for path, text in files.items()}
    Tree(
        {path: Entry("file", "0" * 64, len(content)) for path, content in contents.items()}
    ).check()
    with blobs.batch():
        tree = Tree(
            {path: Entry("file", *blobs.put(content)) for path, content in contents.items()}
        )
    blobs.put_tree(tree)
    return tree


def store_folder(blobs: BlobStore, folder: Path) -> Tree:
    """For the bundled samples, which hold only plain files."""
    tree = Tree(
        {
            path.relative_to(folder).as_posix(): Entry(
                "executable" if path.stat().st_mode & os.X_OK else "file",
                *blobs.put(path.read_bytes()),
            )
            for path in folder.rglob("*")
            if path.is_file() and "__pycache__" not in path.parts
        }
    )
    blobs.put_tree(tree)
    return tree


def stored_tree(blobs: BlobStore, digest: str) -> Tree:
    remedy = "Upload the sources with POST /api/v1/sources, and use the digest that it returns."
    try:
        tree = blobs.tree(digest)
        # A snapshot has no flat digest, and one that was uploaded as a blob could be of any size.
        if isinstance(tree, PagedTree) and tree.is_snapshot:
            raise BlobLostError(digest)
        # Any blob can be uploaded, so even a stored tree may never have been checked.
        tree.check()
        lost = blobs.missing(blobs.parts_of_tree(digest))
    except BlobLostError:
        raise RefusedError(
            "unknown-source", f"No sources have the digest {digest}.", remedy
        ) from None
    if lost:
        cause = f"The service lacks {wording.count(len(lost), 'file')} of these sources."
        raise RefusedError("unknown-source", cause, remedy)
    return tree
