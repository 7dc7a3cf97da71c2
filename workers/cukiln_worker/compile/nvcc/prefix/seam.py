"""Cuts sources and their preprocessed texts at the point where the last include returned."""

import codecs
import posixpath
import re
from dataclasses import dataclass

_ANY_INCLUDE = re.compile(rb"^[ \t]*#[ \t]*include.*\n", re.MULTILINE)
_WHOLE_INCLUDE = re.compile(rb'[ \t]*#[ \t]*include[ \t]*(<[^>]*>|"[^"]*")[ \t]*(//[^\\]*)?\r?')
_CONDITION = re.compile(rb"[ \t]*#[ \t]*(if|else|endif)")
_RENUMBERING = re.compile(rb"^[ \t]*#[ \t]*(line|\d)|\r(?!\n)", re.MULTILINE)
_MARKER_START = re.compile(rb"(^|\n)# \d+ \Z")
_LONGEST_MARKER_START = 16
MARKER = re.compile(rb'# (\d+) "(.*)"([ 1-4]*)')


def head_of(source: bytes) -> bytes | None:
    """Up to the end of its last `#include`. None if its lines cannot simply be counted."""
    head = source[: max((found.end() for found in _ANY_INCLUDE.finditer(source)), default=0)]
    return None if _RENUMBERING.search(head) else head


@dataclass(frozen=True)
class Seam:
    line: int
    """The source's first line after it."""
    offset: int
    """Where the marker ends that leads back to that line."""


def find_seam(text: bytes, name: bytes) -> Seam | None:
    """`name` is the source's, as the command spells it."""
    if (marker := text.rfind(b' "%s" 2\n' % name)) < 0:
        # A source with no include of its own is begun, and not returned to.
        marker = text.find(b'\n# 1 "%s"\n' % name, text.rfind(b'"<command-line>"')) + 1
    end = text.find(b"\n", marker)
    found = MARKER.fullmatch(text, text.rfind(b"\n", 0, marker) + 1, end)
    return Seam(int(found[1]), end + 1) if marker and found else None


def around_name(text: bytes, name: bytes) -> list[bytes] | None:
    """The pieces between the source's name. None if anything but a plain marker holds it."""
    pieces = text.split(b'"%s"' % name)
    in_markers = all(_MARKER_START.search(p[-_LONGEST_MARKER_START:]) for p in pieces[:-1])
    is_entered = any(piece.startswith(b" 1") for piece in pieces)
    is_elsewhere = any(posixpath.basename(name) in piece for piece in pieces)
    return pieces if in_markers and not is_entered and not is_elsewhere else None


def remainder(source: bytes, head: bytes, name: bytes, line: int) -> bytes:
    """The source from that line on, inside as many conditions as are open there."""
    lines = source.removeprefix(codecs.BOM_UTF8).split(b"\n")
    opened: list[bytes] = []
    for word in (found[1] for found in map(_CONDITION.match, lines[: line - 1]) if found):
        if word != b"if":
            del opened[-1:]
        if word != b"endif":
            opened.append(b"#if 1\n" if word == b"if" else b"#if 0\n#else\n")
    # An include after the seam did nothing, as its file had been read or its branch is not taken.
    for n in range(line - 1, head.count(b"\n")):
        if _WHOLE_INCLUDE.fullmatch(lines[n]):
            lines[n] = b""
    return b'%s#line %d "%s"\n%s' % (b"".join(opened), line, name, b"\n".join(lines[line - 1 :]))


def ends_in_system_header(text: bytes) -> bool:
    """Whether the last token came from one. gcc writes a marker when that changes."""
    end, has_token = len(text), False
    while end > 0:
        start = text.rfind(b"\n", 0, end) + 1
        line, end = text[start:end], start - 1
        if has_token and (marker := MARKER.fullmatch(line)):
            return b"3" in marker[3]
        has_token |= bool(line.strip()) and not line.startswith(b"#")
    return False
