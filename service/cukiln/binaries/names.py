"""Kernels' names as people write them, and free of what differs from one build to the next."""

import re
import subprocess
import sys
from collections.abc import Iterable

LONGEST_NAME = 1 << 16
_CHILD_SECONDS = 30
_MOST_CRASHES = 8
# A short symbol can stand for a name of gigabytes, so a child with little memory does the work.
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
_PATH_HASH = re.compile(r"\d{0,4}(_GLOBAL__N_|_INTERNAL|__nv_static)_\w{1,300}?_cu_[0-9a-f]{8}")
_CONFIGURED = re.compile(r"\b(CUB|THRUST)_\d+(_\w*)?_(NS|SM_[\d_]+)\b|\b_V_\d+_SM_?\w*")


def demangled(symbols: Iterable[str]) -> dict[str, str]:
    """A symbol that cannot be demangled stands for itself."""
    bare = {symbol: _without_module_id(symbol) for symbol in symbols}
    waiting = sorted({symbol for symbol in bare.values() if _MANGLED.fullmatch(symbol)})
    names: dict[str, str] = {}
    for _ in range(_MOST_CRASHES):
        if not waiting:
            break
        answers = _ask_child(waiting)
        names.update(zip(waiting, answers, strict=False))
        waiting = waiting[len(answers) + 1 :]
    return {symbol: _INTERNAL.sub("", names.get(each, each)) for symbol, each in bare.items()}


def identity(name: str) -> str:
    """What matches a kernel across builds. CUB's namespace holds its version and the arch list."""
    return _CONFIGURED.sub("", name)


def without_path_hashes(code: str) -> str:
    return _PATH_HASH.sub(r"\1", code)


def short_name(name: str) -> str:
    """Without the return type and the parameters: `ns::scale<64>`."""
    depth = 0
    for position in reversed(range(len(name) if name.endswith(")") else 0)):
        depth += (name[position] == ")") - (name[position] == "(")
        if depth == 0:
            return name[:position].removeprefix("void ")
    return name


def _without_module_id(symbol: str) -> str:
    """Under -rdc, a kernel with internal linkage gets a prefix that hashes the source's path."""
    prefix = _STATIC.match(symbol)
    return (symbol[prefix.end() + int(prefix[1]) + 1 :] or symbol) if prefix else symbol


def _ask_child(symbols: list[str]) -> list[str]:
    """The names up to the first symbol that the child did not survive."""
    try:
        output = subprocess.run(
            [sys.executable, "-P", "-c", _CHILD],
            input="\n".join(symbols).encode(),
            capture_output=True,
            timeout=_CHILD_SECONDS,
        ).stdout
    except subprocess.TimeoutExpired as late:
        output = late.stdout or b""
    return output.decode(errors="replace").split("\n")[:-1]
