"""Wraps make, so that it rebuilds a generated file even if a copy came with the sources."""

import shlex
from functools import cache
from pathlib import Path

from cukiln.core import sandbox, shipped

_SCRIPTS = Path(__file__).with_name("scripts")


@cache
def make_wrapper(real: str) -> str:
    """A script for every name of make. `real` is where the sandbox sees the program."""
    settings = {
        "real": real,
        "sources": sandbox.SOURCES,
        "epoch": str(sandbox.EPOCH),
        "remade": str(shipped.DATES["remade"]),
        "notes": shipped.NOTES,
        "notice": shipped.NOTICE,
        "has_inputs": shipped.HAS_INPUTS,
        "reader": (_SCRIPTS / "make_rules.awk").read_text(),
    }
    lines = [f"cukiln_{name}={shlex.quote(value)}" for name, value in settings.items()]
    # With -p, bash takes no options and no functions from the project's environment.
    return "\n".join(["#!/bin/bash -p", *lines, (_SCRIPTS / "make.sh").read_text()])


def wrap_make(folder: Path, prefix: str) -> None:
    """In place, since CMake finds it in the prefix. `gmake` is a link to it."""
    wrapper = folder / "bin/make"
    if wrapper.exists():
        real = wrapper.rename(f"{wrapper}.real")
        wrapper.write_text(make_wrapper(f"{prefix}/bin/{real.name}"))
        wrapper.chmod(0o755)
