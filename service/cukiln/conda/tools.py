"""Finds the programs that the service itself runs."""

import shutil
from pathlib import Path
from typing import Literal

from cukiln.conda.install import install_lock
from cukiln.core.toolchains.lock import Lock
from cukiln.folders import recipes_folder
from cukiln.settings import Settings

Tool = Literal["redis-server", "bwrap"]


def tool_lock_path(name: str) -> Path:
    return recipes_folder() / "locks" / "tools" / f"{name}.json"


def find_tool(name: Tool, settings: Settings) -> Path:
    """The system's program, or else one installed from its lock."""
    if found := shutil.which(name):
        return Path(found).absolute()
    prefix = install_lock(
        Lock.model_validate_json(tool_lock_path(name).read_bytes()),
        settings.cache,
        mirror=settings.conda_mirror,
        target_prefix=None,
        progress=lambda done, total: None,
    )
    return prefix / "bin" / name


def cupti_lock(nvcc_version: str) -> Lock | None:
    """CUPTI alone, of that CUDA or else of the newest earlier one with the same major version."""
    major, minor = map(int, nvcc_version.split(".")[:2])
    paths = (tool_lock_path(f"cupti-{major}.{each}") for each in range(minor, -1, -1))
    found = next(filter(Path.exists, paths), None)
    return Lock.model_validate_json(found.read_bytes()) if found else None
