"""Amounts and lists as people say them, alike in messages, the CLI and the dashboard."""

import json
import shlex
from collections.abc import Mapping, Sequence

ABOVE_THE_SOURCES = "The project needs {}, which lies above the folder that was sent."
"""The CLI reads the path back out of this, to name the local folder that holds it."""


NOTHING_RAN = "no unit (queuing, installing a toolchain or storing files)"


def unknown_headers(compiles: int) -> str:
    return (
        f"The headers of {count(compiles, 'compile')} are not known. A compile's headers are not "
        "recorded when it runs with --no-cache, as plain nvcc, or in its build tool's sandbox."
    )


def untimed_compiles(compiles: int) -> str:
    return (
        f"{count(compiles, 'nvcc call')} had to run in the build tool's sandbox, and cannot be "
        "timed one by one. Such a call is included in the CPU time, but its slot counts as idle."
    )


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def compiles_so_far(cuda: int, host: int, reused: int) -> str:
    """For a build whose totals are not known yet. Empty until one is done."""
    kinds = [f"{number:,} {kind}" for number, kind in ((cuda, "CUDA"), (host, "host")) if number]
    done = f"{' and '.join(kinds)} compile{'' if cuda + host == 1 else 's'} done" if kinds else ""
    return done + (f", {reused:,} reused" if reused else "")


def share(done: int, total: int, is_per_cent: bool) -> str:
    return f"{100 * done // total}%" if is_per_cent else f"{done}/{total}"


def size(amount: float) -> str:
    for power, unit in ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")):
        if amount >= 1 << power:
            return f"{amount / (1 << power):.1f} {unit}"
    return f"{amount:.0f} B"


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.2f} s" if seconds < 1 else f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60:,} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def some(names: Sequence[str], most: int) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def flag_value(value: bool | str) -> str:
    return "on" if value is True else "off" if value is False else value


def request_value(value: object) -> str:
    """Any value of a request or a recipe, as JSON has it."""
    if isinstance(value, bool | str):
        return flag_value(value)
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return shlex.join(value) or "none"
    return "unset" if value is None else json.dumps(value, ensure_ascii=False)


def tests(counts: Mapping[str, int]) -> str:
    """From a build's `tests`. Empty if it has none."""
    cached = f" ({counts['cached']:,} cached)" if counts.get("cached") else ""
    words = {
        "passed": f"passed{cached}",
        "failed": "FAILED",
        "skipped": "skipped",
        "not_run": "NOT RUN",
    }
    return _counted(counts, words)


def benchmarks(counts: Mapping[str, int]) -> str:
    """From a build's `benchmarks`. Empty if it has none."""
    words = {
        "measured": "measured",
        "same_bytes": "the same bytes as the baseline",
        "failed": "FAILED",
        "not_run": "NOT RUN",
    }
    return _counted(counts, words)


def _counted(counts: Mapping[str, int], words: Mapping[str, str]) -> str:
    return ", ".join(f"{counts[key]:,} {word}" for key, word in words.items() if counts.get(key))
