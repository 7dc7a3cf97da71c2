"""Installs a lock into the cache. Nothing is solved here."""

import shutil
from pathlib import Path

from cukiln.conda.adapt import VERSION, adapt, link_runtime_libstdcxx
from cukiln.conda.download import Progress, archive_path, download_packages
from cukiln.conda.portable.adapt import link_portably, revision
from cukiln.conda.rattler_process import ask_rattler
from cukiln.conda.remaking import make_wrapper, wrap_make
from cukiln.conda.sealed import DISK_REMEDY, make_once
from cukiln.conda.seeding import SEEDER, seed_gcc, seed_specs
from cukiln.core.digest import key_of
from cukiln.core.sandbox_versions import FIRST, VERSIONS, Traits
from cukiln.core.toolchains.lock import Lock


def install_folder(
    lock: Lock, cache: Path, target_prefix: str | None, traits: Traits = VERSIONS[FIRST]
) -> Path:
    """Where the lock is installed; the folder exists only once the install is complete."""
    parts = sorted(package.sha256 for package in lock.packages)
    parts += ["libstdc++"] * lock.links_runtime_libstdcxx
    parts += [name for name, is_on in traits._asdict().items() if is_on]
    parts += [make_wrapper("")] * traits.remakes_shipped_files
    parts += [SEEDER, seed_specs("")] * traits.seeds_gcc
    parts += [revision()] if traits.links_portably else []
    key = key_of(VERSION, target_prefix, parts)
    # The lock's name stays out of the path, since it may come from a user.
    return cache.absolute() / "prefixes" / key[:20]


def install_lock(
    lock: Lock,
    cache: Path,
    *,
    mirror: str | None,
    target_prefix: str | None,
    progress: Progress,
    traits: Traits = VERSIONS[FIRST],
) -> Path:
    """Returns the installed folder, with `target_prefix` as the path inside its files.

    With no `target_prefix` they work in the folder itself. `progress` is called by several threads,
    one at a time, and only when something is downloaded.
    """
    cache = cache.absolute()
    folder = install_folder(lock, cache, target_prefix, traits)
    prefix = target_prefix or str(folder)

    def fill(draft: Path) -> None:
        download_packages(lock, cache, mirror, progress)
        ask_rattler(
            "link",
            DISK_REMEDY,
            archives={str(archive_path(each, cache)): each.sha256 for each in lock.packages},
            folder=str(draft),
            prefix=prefix,
            unpacked=str(cache / "unpacked"),
        )
        # These records name the host's folders, which no build may see.
        shutil.rmtree(draft / "conda-meta", ignore_errors=True)
        if traits.links_portably:
            link_portably(draft)
        adapt(draft, prefix)
        if traits.remakes_shipped_files:
            wrap_make(draft, prefix)
        if traits.seeds_gcc:
            seed_gcc(draft, prefix)
        if lock.links_runtime_libstdcxx and not traits.links_portably:
            link_runtime_libstdcxx(draft)

    return make_once(folder, fill)
