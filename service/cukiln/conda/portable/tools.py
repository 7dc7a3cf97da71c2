"""Runs a prefix's own tools on the host, and replaces its files."""

import os
import subprocess
from pathlib import Path

from cukiln.core.problems import ServiceError

TRIPLE = "x86_64-conda-linux-gnu"
OWN = "libexec/cukiln"
"""Where in a prefix our own files are."""


def run_tool(folder: Path, tool: str, *arguments: str | Path, at: Path) -> str:
    """`tool` is a path in the prefix, or a name such as gcc. Returns its stdout."""
    program = folder / (tool if "/" in tool else f"bin/{TRIPLE}-{tool}")
    environment = {"PATH": f"{folder}/bin{os.pathsep}{os.defpath}", "TMPDIR": str(at)}
    result = subprocess.run([program, *arguments], cwd=at, env=environment, capture_output=True)
    if result.returncode:
        raise ServiceError(
            "toolchain-broken",
            f"The toolchain's {tool} failed: {result.stderr.decode(errors='replace').strip()}",
            "It needs x86-64 Linux with glibc, and a cache folder from which programs may run.",
        )
    return result.stdout.decode()


def replace(file: Path, text: str, mode: int = 0o644) -> None:
    """A file of a prefix is a hard link to an unpacked package, so it is never written to."""
    file.unlink(missing_ok=True)
    file.write_text(text)
    file.chmod(mode)
