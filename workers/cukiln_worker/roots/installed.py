"""A toolchain that is ready to be run on this machine."""

from dataclasses import dataclass
from pathlib import Path

from cukiln.core.toolchains.lock import Lock


@dataclass(frozen=True)
class InstalledToolchain:
    lock: Lock
    prefix: Path
    """The host folder that the sandbox sees at /opt/toolchain."""
    root: Path
    """The host folder that the sandbox sees at /. Its name covers its content and the prefix's."""
    binds: tuple[tuple[Path, str], ...] = ()
    """More of the host's files and folders, and where the sandbox sees them, in order."""
    base: "InstalledToolchain | None" = None
    """The same toolchain with no shim and no mapped path, if this one has any."""
    added: tuple[str, ...] = ()
    """The paths in `root` that differ from the base's."""
    setup: tuple[str, ...] = ()
    """For an image, where `root` holds only `added`: the command that then makes it ready."""
    python: Path | None = None
    """The host folder that the sandbox sees at `sandbox.PYTHON`."""
