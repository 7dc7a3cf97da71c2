"""Quotes the first place at which two runs of bytes differ."""

import re

from cukiln.binaries.file_bytes import Content, chunks, part_of

_CONTEXT = 60
_BLOCK = 4096
_NEAR = 1 << 20
"""How many bytes around a difference are searched for the text that caused it."""
_TEXT = rb"[\t\x20-\x7e]"
_PATH = re.compile(rb"(?:/[\w.+@-]+){2,}|tmpxft_[0-9a-f]+")


def first_offset(one: Content, other: Content) -> int:
    shorter = min(len(one), len(other))
    blocks = range(0, shorter, _BLOCK)
    start = next((n for n in blocks if one[n : n + _BLOCK] != other[n : n + _BLOCK]), shorter)
    pairs = zip(one[start : start + _BLOCK], other[start : start + _BLOCK], strict=False)
    return next((n for n, (a, b) in enumerate(pairs, start) if a != b), shorter)


def is_text(content: Content) -> bool:
    return b"\0" not in content[:_NEAR].rstrip(b"\0")


def quote_text(one: Content, other: Content) -> str:
    at = first_offset(one, other)
    start = at - len(one[max(at - _CONTEXT, 0) : at].rpartition(b"\n")[2])
    before, after = (
        text[start : at + _CONTEXT].partition(b"\n")[0].decode(errors="replace")
        for text in (one, other)
    )
    line = sum(chunk.count(b"\n") for chunk in chunks(part_of(one, 0, at))) + 1
    return f"line {line} was {before!r}, and is now {after!r}"


def quote_bytes(one: Content, other: Content) -> str:
    at = first_offset(one, other)
    near = slice(max(at - _NEAR, 0), at + _NEAR)
    if strings := _first_strings(one[near], other[near]):
        before, after = strings
        what = "embedded path" if _PATH.findall(before) != _PATH.findall(after) else "text"
        return f"another {what}: {before.decode()!r}, and now {after.decode()!r}"
    before, after = (content[at : at + 8] for content in (one, other))
    sizes = f" ({len(one):,} bytes, and now {len(other):,})" if len(one) != len(other) else ""
    return (
        f"from byte {at:,} it was {before.hex(' ') or 'at its end'}, "
        f"and is now {after.hex(' ') or 'at its end'}{sizes}"
    )


def _first_strings(one: bytes, other: bytes) -> tuple[bytes, bytes] | None:
    """Lengths and offsets often differ before the text that caused them to."""
    before, after = (re.findall(_TEXT + rb"{6,}", content) for content in (one, other))
    known_before, known_after = set(before), set(after)
    gone = next((text for text in before if text not in known_after), None)
    come = next((text for text in after if text not in known_before), None)
    if gone is None or come is None:
        return None
    at = first_offset(gone, come)
    window = slice(max(0, at - _CONTEXT), at + _CONTEXT)
    return gone[window], come[window]
