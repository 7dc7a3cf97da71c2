"""Writes a .git that depends only on a commit and the tags behind it.

A clone's .git differs each time: in its packs, its index's times and its other branches. This one
holds the commits, their tags and the last commit's folders, and no file's content.
"""

import hashlib
import struct
import tempfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, NamedTuple

from cukiln.core.sources.gaps import MAX_POINTER_BYTES, read_pointer

_TYPES = {"commit": 1, "tree": 2, "blob": 3, "tag": 4}
_CONFIG = b"[core]\n\trepositoryformatversion = 0\n\tbare = false\n[gc]\n\tauto = 0\n"
_STORED_BLOCK = 0xFFFF
_ASSUME_UNCHANGED = 0x8000


class GitError(Exception):
    """Git ended with an error, whose last lines are the message."""


class Repository(ABC):
    """A worker's mirror, or a user's checkout."""

    @abstractmethod
    def output(self, *argv: str, given: bytes = b"") -> AbstractContextManager[IO[bytes]]:
        """What git prints. Raises GitError."""

    def text(self, *argv: str) -> str:
        with self.output(*argv) as output:
            return output.read().decode(errors="surrogateescape").removesuffix("\n")

    def objects(self, names: Iterable[str]) -> Iterator[tuple[str, str, bytes]]:
        """The name, type and content of each."""
        asked = "".join(f"{name}\n" for name in names).encode()
        with self.output("cat-file", "--batch", given=asked) as output:
            while head := output.readline().decode().split():
                if len(head) != 3:
                    raise GitError(f"the object {head[0]} is missing")
                yield head[0], head[1], output.read(int(head[2]))
                output.read(1)


class Listed(NamedTuple):
    mode: str
    name: str
    size: int


def list_commit(git: Repository, commit: str) -> dict[str, Listed]:
    listed = {}
    for line in filter(None, git.text("ls-tree", "-r", "-z", "--long", commit).split("\0")):
        facts, _, path = line.partition("\t")
        mode, _, name, size = facts.split()
        listed[path] = Listed(mode, name, int(size) if size.isdigit() else 0)
    return listed


def history_files(git: Repository, commit: str) -> dict[str, bytes]:
    """By their paths in the .git, which also needs an empty folder `refs`."""
    tags = git.text(
        "for-each-ref", f"--merged={commit}", "--format=%(objectname) %(refname)", "refs/tags"
    ).splitlines()
    commits = set(git.text("rev-list", commit).split())
    folders = git.text(
        "rev-list", "--objects", "--no-object-names", "--filter=blob:none", f"{commit}^{{tree}}"
    )
    names = {*commits, *folders.split(), *(line.split()[0] for line in tags)}
    pack = _pack(git, sorted(names))
    stem = f"objects/pack/pack-{pack[-20:].hex()}"
    files = {
        "HEAD": f"{commit}\n".encode(),
        "config": _CONFIG,
        "index": _index(git, commit),
        "packed-refs": "".join(f"{line}\n" for line in tags).encode(errors="surrogateescape"),
        f"{stem}.pack": pack,
        f"{stem}.idx": _pack_index(git, pack),
    }
    shallow = Path(git.text("rev-parse", "--path-format=absolute", "--git-path", "shallow"))
    if shallow.exists() and (ends := commits.intersection(shallow.read_text().split())):
        files["shallow"] = "".join(f"{end}\n" for end in sorted(ends)).encode()
    return files


def _pack(git: Repository, names: list[str]) -> bytes:
    pack = bytearray(b"PACK" + struct.pack(">II", 2, len(names)))
    for _, kind, content in git.objects(names):
        byte, size = _TYPES[kind] << 4 | len(content) & 0xF, len(content) >> 4
        while size:
            pack.append(byte | 0x80)
            byte, size = size & 0x7F, size >> 7
        pack.append(byte)
        pack += _uncompressed_zlib(content)
    return _with_checksum(pack)


def _uncompressed_zlib(content: bytes) -> bytes:
    """A zlib stream with no compression, since each zlib compresses to other bytes."""
    stream = bytearray(b"\x78\x01")
    for start in range(0, len(content) or 1, _STORED_BLOCK):
        block = content[start : start + _STORED_BLOCK]
        is_last = start + _STORED_BLOCK >= len(content)
        stream += struct.pack("<BHH", is_last, len(block), len(block) ^ 0xFFFF) + block
    return bytes(stream) + struct.pack(">I", zlib.adler32(content))


def _pack_index(git: Repository, pack: bytes) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "history.pack")
        file.write_bytes(pack)
        git.text("index-pack", str(file))
        return file.with_suffix(".idx").read_bytes()


def _index(git: Repository, commit: str) -> bytes:
    """Version 2, with no times. Git must not take a fetched LFS file for an edited pointer."""
    listed = list_commit(git, commit)
    small = {each.name for each in listed.values() if 0 < each.size <= MAX_POINTER_BYTES}
    pointers = {name for name, _, content in git.objects(small) if read_pointer(content)}
    index = bytearray(b"DIRC" + struct.pack(">II", 2, len(listed)))
    for path, each in sorted((p.encode(errors="surrogateescape"), e) for p, e in listed.items()):
        flags = min(len(path), 0xFFF) | (_ASSUME_UNCHANGED if each.name in pointers else 0)
        entry = struct.pack(">24xI12x20sH", int(each.mode, 8), bytes.fromhex(each.name), flags)
        index += entry + path + bytes(8 - (len(entry) + len(path)) % 8)
    return _with_checksum(index)


def _with_checksum(content: bytearray) -> bytes:
    return bytes(content) + hashlib.sha1(content, usedforsecurity=False).digest()
