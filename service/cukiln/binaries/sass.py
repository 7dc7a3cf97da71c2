"""One kernel's part of nvdisasm's listing, and its normal form for comparing."""

import re

from cukiln.core.kernels.spelling import without_path_hashes

_SECTION = re.compile(r"^[ \t]*\.section\s+([^,\s]+).*\n", re.MULTILINE)
_INSTRUCTION = re.compile(r"\s*/\*[0-9a-f]{4,}\*/\s+(.*?)\s*;?\s*(?:/\* 0x[0-9a-f]+ \*/)?$")
_LABEL = re.compile(r"(\S+):$")
_TARGET = re.compile(r"`\(([^()\s]+)\)")


def kernel_listing(listing: str, symbol: str) -> str:
    pieces = _SECTION.split(listing)
    body = dict(zip(pieces[1::2], pieces[2::2], strict=True)).get(f".text.{symbol}", "")
    kept = (line for line in body.splitlines() if _INSTRUCTION.match(line) or _LABEL.match(line))
    return "".join(f"{line}\n" for line in kept if not line.startswith(".text."))


def normalised(listing: str) -> list[str]:
    """No addresses, labels or closing NOPs; a branch counts instructions to its target."""
    instructions: list[str] = []
    labels: dict[str, int] = {}
    for line in listing.splitlines():
        if instruction := _INSTRUCTION.match(line):
            instructions.append(" ".join(instruction[1].split()))
        elif label := _LABEL.match(line):
            labels[label[1]] = len(instructions)
    while instructions and instructions[-1] == "NOP":
        instructions.pop()
    return [_relative(text, place, labels) for place, text in enumerate(instructions)]


def _relative(instruction: str, place: int, labels: dict[str, int]) -> str:
    def spelt(target: re.Match[str]) -> str:
        if target[1] not in labels:
            return target[0]
        # A return's target is the kernel's start, so its distance would change with any edit.
        return "(start)" if "RET" in instruction else f"({labels[target[1]] - place:+})"

    return without_path_hashes(_TARGET.sub(spelt, instruction))
