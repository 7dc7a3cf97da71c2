"""Reads a tar or zip into blobs. No name in the archive ever becomes a path on this machine.

The archive is listed and judged first, so a bomb is refused before any of it is stored.
"""

import bz2
import gzip
import lzma
import re
import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Literal, NamedTuple, cast

from cukiln.core.digest import digest_of
from cukiln.core.limits import GIB, MAX_FILES, MAX_UNPACKED_BYTES, MIB
from cukiln.core.problems import RefusedError, TooLargeError
from cukiln.core.sources.tree import MAX_PATH_BYTES, Entry, Tree, check_path
from cukiln.store.blobs import BlobStore

# Folders and litter are not files of the tree, but listing them is work too.
MAX_MEMBERS = 3 * MAX_FILES
# tarfile and zipfile read an index into memory, whatever size it claims.
MAX_INDEX_BYTES = 512 * MIB
MAX_TAR_READ_BYTES = 4 * MIB
MAX_ZIP_READ_BYTES = 64 * MIB

IGNORED_NAMES = frozenset({"__MACOSX", ".DS_Store", ".git"})
ZIP_ENCRYPTED = 0x1
ZIP_UTF8 = 0x800
PACK_AGAIN = "Pack the sources again, for example with `tar czf sources.tar.gz FOLDER`."
PACK_LESS = "Pack only what the build reads."


class _Member(NamedTuple):
    name: str
    kind: Literal["file", "executable", "link", "hard link", "folder", "special"]
    size: int
    target: str
    open: Callable[[], IO[bytes] | None]


def unpack(archive: Path, blobs: BlobStore) -> Tree:
    """The archive's tree, without litter or a wrapping folder; its files are put in `blobs`."""
    with archive.open("rb") as file, ExitStack() as stack, blobs.batch():
        with _refusing_damage():
            listed = list(_within_limits(_list(file, stack)))
        layout = _lay_out(listed)
        unread = digest_of(b"")
        Tree({path: _entry(listed[index], unread) for path, index in layout.items()}).check()
        # In the archive's own order, since a compressed tar can only be read forwards.
        digests = {index: _store(listed[index], blobs) for index in sorted(set(layout.values()))}
    return Tree({path: _entry(listed[index], digests[index]) for path, index in layout.items()})


def _list(file: IO[bytes], stack: ExitStack) -> Iterator[_Member]:
    start = file.read(10)
    file.seek(0)
    if not start:
        raise _empty()
    if start.startswith((b"PK\3\4", b"PK\5\6", b"PK\7\b")):
        return _list_zip(file, stack)
    if start.startswith(b"\x1f\x8b"):
        file = cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=file)))
    elif re.match(rb"BZh[1-9]1AY&SY", start):
        file = stack.enter_context(bz2.BZ2File(file))
    elif start.startswith(b"\xfd7zXZ\0"):
        file = stack.enter_context(lzma.LZMAFile(file))  # noqa: SIM115 (the stack closes it)
    return _list_tar(file, stack)


def _list_tar(file: IO[bytes], stack: ExitStack) -> Iterator[_Member]:
    metered = _Metered(file, MAX_TAR_READ_BYTES)
    try:
        tar = stack.enter_context(tarfile.TarFile(fileobj=metered.as_file(), encoding="utf-8"))
    except tarfile.ReadError as error:
        raise RefusedError(
            "not-an-archive", "This is neither a zip nor a tar (plain, gz, bz2 or xz).", PACK_AGAIN
        ) from error
    for info in tar:
        if info.size < 0:
            raise ValueError(f"{info.name!r} has a negative size")
        if tar.offset > MAX_UNPACKED_BYTES + MAX_INDEX_BYTES:
            raise _too_large()
        yield _tar_member(tar, info)
    # tarfile takes a missing or garbled header for the end, which would silently lose files.
    if metered.last_read != bytes(tarfile.BLOCKSIZE):
        raise ValueError("the tar has no end marker")
    while metered.read(MIB):  # A compressor's checksum comes last.
        pass
    metered.budget = None


def _tar_member(tar: tarfile.TarFile, info: tarfile.TarInfo) -> _Member:
    member = _Member(info.name, "special", 0, info.linkname, partial(tar.extractfile, info))
    if info.isreg():
        executable = info.mode & stat.S_IXUSR
        return member._replace(kind="executable" if executable else "file", size=info.size)
    if info.issym() or info.islnk():
        return member._replace(kind="link" if info.issym() else "hard link")
    return member._replace(kind="folder") if info.isdir() else member


def _list_zip(file: IO[bytes], stack: ExitStack) -> Iterator[_Member]:
    metered = _Metered(file, MAX_ZIP_READ_BYTES)
    archive = stack.enter_context(zipfile.ZipFile(metered.as_file()))
    metered.budget = None
    for info in archive.infolist():
        yield _zip_member(archive, info)


def _zip_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> _Member:
    name, mode = _zip_name(info), info.external_attr >> 16
    if info.flag_bits & ZIP_ENCRYPTED:
        raise RefusedError(
            "encrypted-archive", f"{name[:300]!r} is encrypted.", "Pack it without a password."
        )
    # zipfile expands its other methods without a bound, however small the declared size.
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise RefusedError(
            "unsupported-archive",
            f"{name[:300]!r} uses zip method {info.compress_type}; only Deflate is read.",
            PACK_AGAIN,
        )
    member = _Member(name, "special", 0, "", partial(archive.open, info))
    if name.endswith("/") or stat.S_ISDIR(mode):
        return member._replace(kind="folder")
    if stat.S_ISLNK(mode):
        with archive.open(info) as content:
            target = content.read(MAX_PATH_BYTES + 1).decode(errors="surrogateescape")
        return member._replace(kind="link", target=target)
    if stat.S_IFMT(mode) in (stat.S_IFCHR, stat.S_IFBLK, stat.S_IFIFO, stat.S_IFSOCK):
        return member
    kind: Literal["file", "executable"] = "executable" if mode & stat.S_IXUSR else "file"
    return member._replace(kind=kind, size=info.file_size)


def _zip_name(info: zipfile.ZipInfo) -> str:
    name = info.orig_filename
    if not info.flag_bits & ZIP_UTF8:
        # macOS and Info-ZIP write UTF-8 without saying so; other code pages rarely decode as it.
        try:
            name = name.encode("cp437").decode()
        except UnicodeError:
            name = info.filename
    return name.replace("\\", "/")


def _within_limits(members: Iterable[_Member]) -> Iterator[_Member]:
    files = size = 0
    for count, member in enumerate(members, 1):
        files += member.kind != "folder" and not _is_ignored(member.name)
        size += member.size
        if files > MAX_FILES or count > MAX_MEMBERS:
            raise TooLargeError(
                "too-many-files", f"The archive holds more than {MAX_FILES:,} files.", PACK_LESS
            )
        if size > MAX_UNPACKED_BYTES:
            raise _too_large()
        yield member


def _lay_out(members: list[_Member]) -> dict[str, int]:
    """For each path of the tree, the index of the member that gives its content."""
    found: dict[str, int] = {}
    for index, member in enumerate(members):
        path = _path(member.name)
        if member.kind == "hard link":
            index = found.get(_path(member.target), -1)
            if index < 0 or members[index].kind == "folder":
                raise RefusedError(
                    "unsafe-link",
                    f"The hard link {path!r} to {member.target!r} names no file in the archive.",
                    "Pack it again with `tar --hard-dereference`.",
                )
        if path or member.kind != "folder":
            check_path(path)
            found[path] = index  # As with tar itself, a later member replaces an earlier one.
    kept = {path: index for path, index in found.items() if not _is_ignored(path)}
    for path, index in kept.items():
        if members[index].kind == "special":
            raise RefusedError(
                "special-file", f"{path!r} is a device, pipe or socket.", "Leave it out."
            )
    folders = {path for path, index in kept.items() if members[index].kind == "folder"}
    if len(folders) == len(kept):
        raise _empty()
    filled = Tree(dict.fromkeys(kept, Entry("file"))).folders & folders
    return _unwrapped({path: index for path, index in kept.items() if path not in filled})


def _unwrapped(layout: dict[str, int]) -> dict[str, int]:
    wrapper = next(iter(layout)).partition("/")[0] + "/"
    if all(path.startswith(wrapper) for path in layout):
        return {path.removeprefix(wrapper): index for path, index in layout.items()}
    return layout


def _path(name: str) -> str:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if ".." in parts or re.match(r"([A-Za-z]:)?/", name):
        raise RefusedError(
            "unsafe-path",
            f"The path {name[:300]!r} leaves the archive's root.",
            "Pack the sources from inside their folder, with relative paths and no `..`.",
        )
    return "/".join(parts)


def _is_ignored(path: str) -> bool:
    return any(part in IGNORED_NAMES or part.startswith("._") for part in path.split("/"))


def _entry(member: _Member, digest: str) -> Entry:
    if member.kind == "file" or member.kind == "executable":
        return Entry(member.kind, digest, member.size)
    return Entry("link", member.target) if member.kind == "link" else Entry("folder")


def _store(member: _Member, blobs: BlobStore) -> str:
    if member.kind not in ("file", "executable"):
        return ""
    with _refusing_damage():
        content = member.open()
    assert content is not None
    # Only the reads are guarded: a full disk is our fault, not the archive's.
    with content:
        blob = blobs.put_stream(cast(IO[bytes], _Guarded(content)))
    if blob.size != member.size:
        raise _damaged(f"{member.name!r} is not of its declared size")
    return blob.digest


class _Guarded:
    """A member's content, whose read errors are refusals."""

    def __init__(self, content: IO[bytes]) -> None:
        self._content = content

    def read(self, size: int) -> bytes:
        with _refusing_damage():
            return self._content.read(size)


class _Metered:
    """A file that bounds what a parser reads: at once, and in all while it has a budget."""

    def __init__(self, file: IO[bytes], largest_read: int) -> None:
        self._file = file
        self._largest_read = largest_read
        self.seek, self.tell, self.seekable = file.seek, file.tell, file.seekable
        self.budget: int | None = MAX_INDEX_BYTES
        self.last_read = b""

    def as_file(self) -> IO[bytes]:
        return cast(IO[bytes], self)

    def read(self, size: int = -1) -> bytes:
        if size > self._largest_read or (self.budget is not None and size > self.budget):
            raise TooLargeError(
                "index-too-large", "The archive's headers or padding are too large.", PACK_AGAIN
            )
        self.last_read = self._file.read(size if size >= 0 else self._largest_read)
        if self.budget is not None:
            self.budget -= len(self.last_read)
        return self.last_read


@contextmanager
def _refusing_damage() -> Iterator[None]:
    """Bad bytes make the parsers raise nearly anything: OSError, struct.error, RecursionError…"""
    try:
        yield
    except RefusedError:
        raise
    except Exception as error:
        raise _damaged(str(error)[:300] or type(error).__name__) from error


def _damaged(detail: str) -> RefusedError:
    return RefusedError(
        "damaged-archive", f"The archive is damaged or cut short: {detail}.", PACK_AGAIN
    )


def _empty() -> RefusedError:
    return RefusedError(
        "empty-archive",
        "The archive is empty, or holds no files.",
        "Send a tar or zip of the sources; with curl, use `--data-binary @FILE`.",
    )


def _too_large() -> TooLargeError:
    return TooLargeError(
        "sources-too-large",
        f"The archive unpacks to more than the limit of {MAX_UNPACKED_BYTES // GIB} GiB.",
        PACK_LESS,
    )
