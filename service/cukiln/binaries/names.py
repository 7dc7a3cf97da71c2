"""Turns symbols into names as people write them."""

import re
import subprocess
import sys
from collections.abc import Iterable

LONGEST_NAME = 1 << 16
_CHILD_SECONDS = 30
_MOST_CRASHES = 8
# A short symbol can stand for a name of gigabytes, so it is demangled in a child process with a
# memory limit.
_CHILD = f"""
import resource, sys
from cpp_demangle import demangle
resource.setrlimit(resource.RLIMIT_AS, (1 << 28, 1 << 28))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
for symbol in sys.stdin.read().split():
    try:
        name = demangle(symbol)
    except ValueError:
        name = symbol
    print(name if len(name) <= {LONGEST_NAME} else symbol, flush=True)
"""
_MANGLED = re.compile(r"_Z[\w$.]+", re.ASCII)
_STATIC = re.compile(r"__nv_static_(\d{1,4})_")
_INTERNAL = re.compile(r"\b_INTERNAL_\w+::")


def demangled(symbols: Iterable[str]) -> dict[str, str]:
    """A symbol that cannot be demangled stands for itself."""
    bare = {symbol: _without_module_id(symbol) for symbol in symbols}
    waiting = sorted({symbol for symbol in bare.values() if _MANGLED.fullmatch(symbol)})
    names: dict[str, str] = {}
    for _ in range(_MOST_CRASHES):
        if not waiting:
            break
        answers = _demangle_in_child(waiting)
        names.update(zip(waiting, answers, strict=False))
        waiting = waiting[len(answers) + 1 :]
    return {symbol: _INTERNAL.sub("", names.get(each, each)) for symbol, each in bare.items()}


def _without_module_id(symbol: str) -> str:
    """Under -rdc, a kernel with internal linkage gets a prefix that hashes the source's path."""
    prefix = _STATIC.match(symbol)
    return (symbol[prefix.end() + int(prefix[1]) + 1 :] or symbol) if prefix else symbol


def _demangle_in_child(symbols: list[str]) -> list[str]:
    """The names up to the first symbol on which the child crashed or timed out."""
    try:
        output = subprocess.run(
            [sys.executable, "-P", "-c", _CHILD],
            input="\n".join(symbols).encode(),
            capture_output=True,
            timeout=_CHILD_SECONDS,
        ).stdout
    except subprocess.TimeoutExpired as timeout_error:
        output = timeout_error.stdout or b""
    return output.decode(errors="replace").split("\n")[:-1]
