"""The members of a static library, as GNU and BSD `ar` write them."""

from typing import NamedTuple

from cukiln.binaries.bounds import DamagedError, cut
from cukiln.binaries.file_bytes import Content, part_of

MAGIC = b"!<arch>\n"
THIN_MAGIC = b"!<thin>\n"
_HEADER_BYTES = 60


class Member(NamedTuple):
    name: str
    content: Content
    header: bytes
    """Its 60 bytes, with the time, owner and mode."""


def is_archive(content: Content) -> bool:
    return content[: len(MAGIC)] == MAGIC


def members(content: Content) -> list[Member]:
    """In the archive's order, without its symbol index. Names may repeat."""
    found, long_names, position = [], b"", len(MAGIC)
    indexed: list[int] = []
    while position < len(content):
        header = cut(content, position, _HEADER_BYTES, "a member's header")[:]
        name, size = header[:16].rstrip(), header[48:58].strip()
        if not header.endswith(b"`\n") or not size.isdigit():
            raise DamagedError(f"there is no member's header at byte {position:,}")
        body = cut(content, position + _HEADER_BYTES, int(size), "a member")
        position += _HEADER_BYTES + len(body) + len(body) % 2
        if name == b"//":
            long_names = body[:]
        elif name == b"/":
            indexed.append(_last_indexed(body))
        elif name != b"/SYM64/":
            if name.startswith(b"#1/") and name[3:].isdigit():
                length = int(name[3:])
                name, body = body[:length].rstrip(b"\0"), part_of(body, length, len(body))
            elif name.startswith(b"/") and name[1:].isdigit():
                name = long_names[int(name[1:]) : long_names.find(b"\n", int(name[1:]))]
            found.append(Member(name.removesuffix(b"/").decode(errors="replace"), body, header))
    if indexed and indexed[0] >= len(content):
        raise DamagedError("its index names a member that is not there")
    return found


def _last_indexed(index: Content) -> int:
    """The last offset in the index, which reveals an archive cut exactly between two members."""
    count = int.from_bytes(index[:4], "big")
    return int.from_bytes(index[4 * count : 4 * count + 4], "big")
