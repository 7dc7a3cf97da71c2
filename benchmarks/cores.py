"""The CPUs that a measurement may be pinned to."""

import os
from pathlib import Path


def usable_cores() -> list[int]:
    """A core's hyperthreads are together, so that rounds which run at once share no core."""
    return sorted(os.sched_getaffinity(0), key=_core_of)


def _core_of(cpu: int) -> str:
    siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings")
    return siblings.read_text() if siblings.exists() else f"{cpu:04}"
