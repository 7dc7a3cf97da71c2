"""Says how a built file differs from the committed one: in its code, or just in its banner."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

SHOWN_LINES = 40
_SHOWN_COLUMNS = 200
_CONTEXT = 2
_COMPARED_LINES = 1000
"""From the first difference on. Matching takes quadratic time, and only the start is shown."""

_RELEASE = re.compile(rb"Cuda compilation tools, release [0-9.]{1,20}, V([0-9.]{1,20})")
# Not tied to whole lines, since a header quotes them. `.version` follows the compiler's release.
_BANNER = re.compile(
    _RELEASE.pattern
    + rb"|Compiler Build ID: [\w-]+|Based on (?:NVVM|LLVM) [\w.]+|(?<!\w)\.version [0-9]+\.[0-9]+"
)

Kind = Literal["code", "banner", "line-endings", "bytes"]


class Difference(NamedTuple):
    kind: Kind
    compilers: tuple[str, str] | None
    """The committed file's nvcc and the built one's, where both are named and they differ."""
    detail: str


def compare(committed: bytes, built: bytes) -> Difference:
    """The two must differ."""
    before, after = _RELEASE.search(committed), _RELEASE.search(built)
    compilers = None
    if before and after and before[1] != after[1]:
        compilers = (before[1].decode(), after[1].decode())
    if b"\0" in committed or b"\0" in built:
        detail = (
            f"They first differ at byte {_shared_start(committed, built):,}; the committed file "
            f"has {len(committed):,} bytes and the built one {len(built):,}."
        )
        return Difference("bytes", compilers, detail)
    old, new = _normal(committed), _normal(built)
    if old == new:
        return Difference("line-endings", None, "")
    old_code, new_code = _BANNER.sub(b"\0", old), _BANNER.sub(b"\0", new)
    if old_code == new_code:
        return Difference("banner", compilers, _diff(old, new, old, new))
    return Difference("code", compilers, _diff(old, new, old_code, new_code))


def _normal(text: bytes) -> bytes:
    return text.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").removesuffix(b"\n")


def _shared_start(left: Sequence[object], right: Sequence[object]) -> int:
    low, high = 0, min(len(left), len(right))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if left[low:middle] == right[low:middle] else (low, middle - 1)
    return low


def _diff(old: bytes, new: bytes, old_key: bytes, new_key: bytes) -> str:
    """A diff that compares the keys but shows the texts. A key has its text's line numbers."""
    lines = list(_hunks(*(text.split(b"\n") for text in (old, new, old_key, new_key))))
    shown = [line if len(line) <= _SHOWN_COLUMNS else f"{line[:_SHOWN_COLUMNS]}…" for line in lines]
    more = ["… and more"] if len(shown) > SHOWN_LINES else []
    return "\n".join(["--- committed", "+++ built", *shown[:SHOWN_LINES], *more])


def _hunks(
    old: list[bytes], new: list[bytes], old_key: list[bytes], new_key: list[bytes]
) -> Iterator[str]:
    start = max(0, _shared_start(old_key, new_key) - _CONTEXT)
    window = slice(start, start + _COMPARED_LINES)
    is_cut = max(len(old), len(new)) > window.stop
    old, new = old[window], new[window]
    groups = list(
        SequenceMatcher(None, old_key[window], new_key[window]).get_grouped_opcodes(_CONTEXT)
    )
    # Where the window cuts the files, their ends differ though the files may not.
    if is_cut and len(groups) > 1 and groups[-1][-1][0] != "equal":
        groups.pop()
    for group in groups:
        (_, old_from, _, new_from, _), (_, _, old_to, _, new_to) = group[0], group[-1]
        yield (
            f"@@ -{start + old_from + 1},{old_to - old_from} "
            f"+{start + new_from + 1},{new_to - new_from} @@"
        )
        for tag, i, i_end, j, j_end in group:
            sides = [("-", old[i:i_end]), ("+", new[j:j_end])]
            for sign, lines in [(" ", new[j:j_end])] if tag == "equal" else sides:
                yield from (sign + line.decode(errors="replace") for line in lines)
    if is_cut:
        yield f"(compared up to line {window.stop:,})"
