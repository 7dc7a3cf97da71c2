"""The CPUs that a measurement may be pinned to, and how busy they have been."""

import os
from pathlib import Path

import psutil


def usable_cores() -> list[int]:
    """A core's hyperthreads are together, so that rounds which run at once share no core."""
    return sorted(os.sched_getaffinity(0), key=_core_of)


def busy_seconds() -> float:
    """Of this process's CPUs, whoever used them. That counts a service and its sandboxes too."""
    times = psutil.cpu_times(percpu=True)
    ours = (times[cpu] for cpu in os.sched_getaffinity(0))
    return float(sum(t.user + t.nice + t.system + t.irq + t.softirq for t in ours))


def _core_of(cpu: int) -> str:
    siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings")
    return siblings.read_text() if siblings.exists() else f"{cpu:04}"
