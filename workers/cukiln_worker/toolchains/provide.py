"""Makes a lock ready to run."""

from cukiln.conda.download import Progress
from cukiln.conda.install import install_lock
from cukiln.core import sandbox
from cukiln.core.toolchain import Lock
from cukiln.settings import Settings
from cukiln_worker.toolchains.installed import InstalledToolchain
from cukiln_worker.toolchains.root import build_root


def provide(lock: Lock, settings: Settings, progress: Progress) -> InstalledToolchain:
    """Installs on first use, and returns at once after that."""
    prefix = install_lock(
        lock,
        settings.cache,
        mirror=settings.conda_mirror,
        target_prefix=sandbox.TOOLCHAIN,
        progress=progress,
    )
    return InstalledToolchain(lock, prefix, build_root(prefix, settings.cache))
