"""Makes a lock ready to run."""

from collections.abc import Mapping
from pathlib import Path

from cukiln.conda.download import Progress
from cukiln.conda.install import install_lock
from cukiln.core import sandbox
from cukiln.core.actions.action import Action
from cukiln.core.recipe.paths import links_of
from cukiln.core.sandbox_versions import NEWEST, VERSIONS, Traits
from cukiln.core.toolchains.lock import Lock
from cukiln.settings import Settings
from cukiln_worker.roots.fittings import with_shim_and_paths
from cukiln_worker.roots.host_root import provide_host
from cukiln_worker.roots.image_root import provide_image_root
from cukiln_worker.roots.installed import InstalledToolchain
from cukiln_worker.roots.root import (
    FIRST_PRELOAD,
    PRELOAD,
    STATING_VERSION,
    WATCHING,
    build_root,
    conda_gcc,
)

_PYTHONS_MOUNT_POINT = {f"{sandbox.PYTHON}/mount-point": "/tmp"}
"""Mapping a path creates its folder, on which the Python environment is then mounted."""


def provide_for(
    action: Action,
    lock: Lock,
    settings: Settings,
    progress: Progress,
    shim: Path | None = None,
    more_paths: Mapping[str, str] = {},
) -> InstalledToolchain:
    """With the action's paths and traits. The caller adds the lock's Python environment."""
    has_view = action.linker_sees_toolchain and lock.kind == "conda"
    paths = {**more_paths, **action.paths}
    paths |= {sandbox.LINKER_VIEW: sandbox.TOOLCHAIN} if has_view else {}
    paths |= _PYTHONS_MOUNT_POINT if lock.python else {}
    return provide(lock, settings, progress, shim=shim, paths=paths, traits=action.traits)


def provide(
    lock: Lock,
    settings: Settings,
    progress: Progress,
    *,
    shim: Path | None = None,
    paths: Mapping[str, str] = {},
    traits: Traits = VERSIONS[NEWEST],
) -> InstalledToolchain:
    """Installs on first use, and returns at once after that.

    `shim` is a C file. Its program replaces nvcc at every path but root.LOCAL_NVCC, which it gets
    as a macro so that it can run the real one. `paths` is a recipe's [paths] table.
    """
    links = links_of(paths) | ({} if traits.steadies_nvcc else {PRELOAD: FIRST_PRELOAD})
    if shim and traits.watches_drivers:
        links |= WATCHING
    if lock.kind == "host":
        return provide_host(lock, settings.cache, shim, links, traits)
    if lock.kind == "image":
        return provide_image_root(lock, settings.cache, shim, links, traits)
    prefix = install_lock(
        lock,
        settings.cache,
        mirror=settings.conda_mirror,
        target_prefix=sandbox.TOOLCHAIN,
        progress=progress,
        traits=traits,
    )
    if shim and lock.nvcc and traits.states_cuda_version:
        links = STATING_VERSION | links
    base = InstalledToolchain(lock, prefix, build_root(prefix, lock.nvcc, settings.cache))
    return with_shim_and_paths(base, conda_gcc(prefix), shim, links)
