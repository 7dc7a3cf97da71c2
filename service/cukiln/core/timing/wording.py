"""Times and their changes as people say them, alike in messages, the CLI and the dashboard."""

import shlex
from collections.abc import Mapping
from typing import Any

from cukiln.core import wording

_UNITS = ((1e9, "s"), (1e6, "ms"), (1e3, "µs"), (0, "ns"))


def time(nanoseconds: float) -> str:
    size, unit = next(each for each in _UNITS if nanoseconds >= each[0] * 0.99995)
    amount = nanoseconds / (size or 1)
    return f"{amount:,.{1 if amount >= 100 else 2}f} {unit}"


def change(ratio: float) -> str:
    return f"{round((ratio - 1) * 100, 1) + 0:+,.1f}%" if ratio < 11 else f"{ratio:,.0f} times"


def change_within(ratio: float, low: float | None, high: float | None) -> str:
    reach = f"{change(low)} to {change(high)}" if low and high else "too few runs"
    return f"{change(ratio)} ({reach})"


def as_options(flags: Mapping[str, bool | str]) -> str:
    settings = (f"{name}={wording.flag_value(value)}" for name, value in flags.items())
    return shlex.join(word for setting in settings for word in ("--flag", setting))


def circumstances(run: Mapping[str, Any]) -> str:
    """Of one of the `runs` of a benchmark report."""
    facts = [f"{wording.count(run['rounds'], 'round')} in {wording.duration(run['seconds'])}"]
    if gpu := run["gpu"]:
        facts[0] += f" on {gpu['name']}, driver {gpu['driver']}"
    if seen := run["conditions"]:
        for part, key in (("SM", "sm_mhz"), ("memory", "memory_mhz")):
            if seen[key]:
                facts.append(f"{part} at {' to '.join(map(str, dict.fromkeys(seen[key])))} MHz")
        facts += [f"up to {seen['hottest']} °C"] if seen["hottest"] else []
        facts += [f"throttled by {', '.join(seen['throttled'])}"] if seen["throttled"] else []
        facts += ["shared with another program"] if seen["other_processes"] else []
    return "; ".join(facts)
