"""Reads the CPU times that nvcc's phases have noted. See roots/programs/phase_times.c."""

import re
from collections.abc import Iterator
from contextlib import suppress

from cukiln.core.actions.usage import ANY_ARCH, CompilePhase, PhaseTime
from cukiln.core.limits import MIB
from cukiln_worker.jobs.workspace import Workspace
from cukiln_worker.roots.root import PHASE_TIMES

OF_CONFIGURE = f"{PHASE_TIMES}-of-configure"
_MOST_BYTES = 16 * MIB
_LINE = re.compile(r"^(\S+) (\S+) (\d{1,15})$", re.MULTILINE)
_ARCH = re.compile(r"(?:sm|compute|lto)_(\d{2,3}[af]?)|(\d{2,3})0")
_PHASES: dict[CompilePhase, re.Pattern[str]] = {
    "preprocess": re.compile("preprocess"),
    "cicc": re.compile("cicc"),
    "ptxas": re.compile("ptxas"),
    "host": re.compile(r"cudafe\+\+|cc1(plus)?|(.*-)?(as|clang(\+\+)?)(-\d+)?"),
}


def ask_for_phase_times(workspace: Workspace) -> None:
    (workspace.root / PHASE_TIMES.lstrip("/")).touch()


def set_aside_as_configures(workspace: Workspace) -> None:
    """The sandbox may still be running, so nothing is read and no link is followed."""
    file = workspace.root / PHASE_TIMES.lstrip("/")
    with suppress(OSError):
        file.rename(workspace.root / OF_CONFIGURE.lstrip("/"))
        file.touch(exist_ok=False)


def phase_times(workspace: Workspace, path: str = PHASE_TIMES) -> Iterator[PhaseTime]:
    """The session must be over."""
    if (file := workspace.locate(path)) is None or not file.is_file():
        return
    with file.open(errors="replace") as stream:
        lines = _LINE.findall(stream.read(_MOST_BYTES))
    for program, arch, microseconds in lines:
        if phase := next((p for p, names in _PHASES.items() if names.fullmatch(program)), None):
            named = _ARCH.fullmatch(arch) if phase != "host" else None
            yield phase, named[1] or named[2] if named else ANY_ARCH, int(microseconds) / 1e6
