"""Kernels' names made short, or free of what differs from one build to the next."""

import re

_PATH_HASH = re.compile(r"\d{0,4}(_GLOBAL__N_|_INTERNAL|__nv_static)_\w{1,300}?_cu_[0-9a-f]{8}")
_CONFIGURED = re.compile(r"\b(CUB|THRUST)_\d+(_\w*)?_(NS|SM_[\d_]+)\b|\b_V_\d+_SM_?\w*")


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
