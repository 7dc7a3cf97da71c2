"""A PTX text's target, version and entries."""

import math
import re

from cukiln.binaries.bounds import DamagedError
from cukiln.binaries.file_bytes import Content
from cukiln.binaries.module import Kernel, Module
from cukiln.core.kernels.spelling import without_path_hashes
from cukiln.core.toolchains.arch import Arch

_HEAD_BYTES = 1 << 16
_COMMENT = re.compile(rb'("[^"\n]*")|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_VERSION = re.compile(rb"(?:\xef\xbb\xbf)?\s*\.version\s+(\d{1,3})\.(\d{1,3})")
_TARGET = re.compile(rb"\s*\.target\s[^\n]{0,100}?\b(?:sm|compute)_(\d{2,3})([af]?)\b")
_RELEASE = re.compile(rb"Cuda compilation tools, release (\d{1,3})\.(\d{1,3})")
_STRUCTURE = re.compile(rb'\.entry\s+([\w$%]+)|[{}]|"[^"\n]*"')
_BOUND = re.compile(rb"\.(?:req|max)ntid\s+(\d{1,4}(?:\s*,\s*\d{1,4}){0,2})")


def is_ptx(content: Content) -> bool:
    return _VERSION.match(_without_comments(content[:_HEAD_BYTES])) is not None


def read_ptx(content: Content) -> Module:
    text = _without_comments(content[:].rstrip(b"\0"))
    version = _VERSION.match(text)
    target = _TARGET.match(text, version.end()) if version else None
    if not version or not target:
        raise DamagedError("its PTX names no version and target")
    kernels = _entries(text)
    release = _RELEASE.search(content[:_HEAD_BYTES])
    return Module(
        Arch(int(target[1]), target[2].decode(), virtual=True),
        tuple(kernels),
        has_functions=bool(kernels) or b".func" in text,
        toolkit=(int(release[1]), int(release[2])) if release else None,
        isa=(int(version[1]), int(version[2])),
    )


def comparable_lines(entry: str) -> list[str]:
    """Without spacing, line numbers, path hashes, and the function's place in its labels."""
    text = without_path_hashes(re.sub(r"\$L__BB\d+_|(?<=__local_depot)\d+", "", entry))
    lines = (" ".join(line.split()) for line in text.splitlines())
    return [line for line in lines if line and not line.startswith(".loc ")]


def _without_comments(text: bytes) -> bytes:
    return _COMMENT.sub(rb"\1", text)


def _entries(text: bytes) -> list[Kernel]:
    kernels, depth, entry, body = [], 0, None, 0
    for found in _STRUCTURE.finditer(text):
        if found[1]:
            entry = found
        elif found[0] == b"{":
            body = body if depth else found.start()
            depth += 1
        elif found[0] == b"}":
            depth -= 1
            if depth == 0 and entry:
                # A semicolon before the body means that the entry was only declared.
                if b";" not in re.sub(rb"\.pragma[^;]*;", b"", head := text[entry.start() : body]):
                    code = text[entry.start() : found.end()]
                    kernels.append(Kernel(entry[1].decode(), code, launch_bound=_threads(head)))
                entry = None
    if depth or (entry and b";" not in text[entry.end() :]):
        raise DamagedError("its PTX ends inside a function")
    return kernels


def _threads(head: bytes) -> int | None:
    bound = _BOUND.search(head)
    return math.prod(map(int, bound[1].split(b","))) if bound else None
