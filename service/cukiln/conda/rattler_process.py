"""Asks rattler for one thing, in a process that ends with its caller."""

import json
import subprocess
import sys
import tempfile
from typing import Any

from cukiln.core.problems import RefusedError, ServiceError
from cukiln.network.proxies import socks_advice
from cukiln.network.quoting import excerpt
from cukiln.network.trust import trusting_environment

NETWORK_REMEDY = "Check the network, or set CUKILN_CONDA_MIRROR to a mirror of conda-forge."


def ask_rattler(operation: str, remedy: str, **arguments: object) -> Any:
    """Calls a function of `rattler_child`. `remedy` is shown for a network or disk failure."""
    argv = [sys.executable, "-P", "-m", "cukiln.conda.rattler_child"]
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            argv, stdin=pipe, stdout=pipe, stderr=errors, env=trusting_environment()
        ) as child,
    ):
        assert child.stdin and child.stdout
        # stdin stays open: its end tells the child that we were killed.
        child.stdin.write(json.dumps({"operation": operation, **arguments}).encode() + b"\n")
        child.stdin.flush()
        line = child.stdout.readline()
        errors.seek(0)
        answer = json.loads(line) if line else {"failed": errors.read().decode(errors="replace")}
    if "unsolvable" in answer:
        raise RefusedError(
            "unsolvable-packages",
            f"These packages cannot be installed on this toolchain: {_brief(answer['unsolvable'])}",
            "Check their names on conda-forge, loosen their versions, or choose another toolchain.",
        )
    if "failed" in answer:
        cause = f"rattler could not {operation} conda packages: {_brief(answer['failed'])}"
        advice = socks_advice() if "scheme socks" in cause else ""
        raise ServiceError("conda-failed", cause, remedy + advice)
    return answer["result"]


def channel_url(channel: str, mirror: str | None) -> str:
    """A mirror is the folder that holds the channel's folder, or the channel's folder itself."""
    if not mirror:
        return str(ask_rattler("locate", NETWORK_REMEDY, channel=channel)).rstrip("/")
    return f"{mirror.rstrip('/').removesuffix(f'/{channel}')}/{channel}"


def _brief(text: str) -> str:
    return excerpt(text.strip().splitlines()) or "it ended without an answer."
