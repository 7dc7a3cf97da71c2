"""Adds a lock's Python environment to an installed toolchain, and installs it on first use."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from cukiln.conda.download import Progress
from cukiln.core.toolchains.lock import Lock
from cukiln.pypi.install import environment_folder, install_environment
from cukiln.settings import Settings
from cukiln_worker.roots.installed import InstalledToolchain

Installing = Callable[[Lock], AbstractContextManager[Progress]]
"""Surrounds the install of a lock. It may fetch the packages first, and gives the progress hook."""


def pythons_root(settings: Settings, executor: str) -> Path:
    """Docker mounts the folder, and an engine may see the worker's home but not its cache."""
    return settings.home if executor == "docker" else settings.cache


def add_python(
    toolchain: InstalledToolchain, lock: Lock, settings: Settings, root: Path, around: Installing
) -> InstalledToolchain:
    """The environment is installed under `root`. A lock that has none changes nothing."""
    if (environment := lock.python) is None:
        return toolchain
    if not (folder := environment_folder(environment, root)).exists():
        name = f"Python {environment.version} and its packages"
        with around(Lock(name=name, python=environment)) as progress:
            install_environment(environment, settings, root, progress)
    return replace(toolchain, python=folder)
