"""How much memory this worker may really use: the machine's, or its control group's limit."""

from collections.abc import Iterator
from pathlib import Path

import psutil

from cukiln.core.limits import MIB

_KEPT_FOR_THE_SERVICE = 256 * MIB


def available_memory(
    membership: Path = Path("/proc/self/cgroup"), hierarchy: Path = Path("/sys/fs/cgroup")
) -> int:
    limit = min([int(psutil.virtual_memory().total), *_group_limits(membership, hierarchy)])
    return max(limit - _KEPT_FOR_THE_SERVICE, limit // 2)


def _group_limits(membership: Path, hierarchy: Path) -> Iterator[int]:
    for line in _read(membership).splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        root = hierarchy / controllers
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        inner = Path(group.lstrip("/"))
        for folder in (inner, *inner.parents):
            if (limit := _read(root / folder / name).strip()).isdigit():
                yield int(limit)


def _read(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""
