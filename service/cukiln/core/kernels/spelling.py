"""Kernels' names made short, or free of what differs from one build to the next."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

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


def bare_name(name: str) -> str:
    """Without template arguments either: `ns::scale`."""
    return short_name(name).partition("<")[0]


def brief_name(name: str) -> str:
    short = short_name(name)
    return short if len(short) <= 200 else f"{short[:200]}…"


def is_named(patterns: Iterable[str], name: str, *aliases: str) -> bool:
    """Whether a pattern matches a kernel's name, whole or shortened, or one of the aliases."""
    texts = (name, short_name(name), bare_name(name), *aliases)
    return any(text == each or fnmatchcase(text, each) for each in patterns for text in texts)
