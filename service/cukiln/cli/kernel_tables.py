"""What the kernel commands share: formatting names and figures, and waiting for a worker."""

from collections.abc import Mapping
from typing import Any

from cukiln.cli import terminal
from cukiln.client import Client
from cukiln.core.kernels.spelling import short_name

_WIDEST_NAME = 72
_WAIT_SECONDS = 3


def kernel_name(name: str, whole: bool) -> str:
    short = short_name(name)
    if whole or len(short) <= _WIDEST_NAME:
        return name if whole else short
    half = _WIDEST_NAME // 2
    return f"{short[:half]}…{short[1 - half :]}"


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:,.15g}"


def when_ready(
    client: Client, method: str, path: str, query: Mapping[str, Any] | None = None
) -> Any:
    """Asks again for as long as the answer is pending."""
    query, has_said = {**(query or {}), "wait": _WAIT_SECONDS}, False
    while (answer := client.request(method, path, query=query))["status"] == "pending":
        if not has_said:
            terminal.note("Waiting for a worker to run the toolchain…")
            has_said = True
    return answer
