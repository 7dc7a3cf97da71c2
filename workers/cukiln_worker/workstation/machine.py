"""The user's machine, and how a build's toolchain is installed on it."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cukiln.conda.download import Progress, uncached
from cukiln.conda.download_retries import retrying_downloads
from cukiln.conda.install import install_folder
from cukiln.core import sandbox
from cukiln.core.actions.action import Action
from cukiln.core.toolchains.lock import Lock
from cukiln.settings import Settings
from cukiln.stored_packages import copy_stored
from cukiln_worker.roots.installed import InstalledToolchain
from cukiln_worker.roots.provide import provide_for
from cukiln_worker.roots.python_environment import add_python
from cukiln_worker.workstation.served_files import ServedFiles


@dataclass(frozen=True)
class Machine:
    settings: Settings
    files: ServedFiles
    tell: Callable[[str], None]
    """Prints a line for the user."""

    def install(
        self,
        action: Action,
        lock: Lock,
        pythons_root: Path,
        shim: Path | None = None,
        more_paths: Mapping[str, str] = {},
    ) -> InstalledToolchain:
        """From the farm's copies of its packages where it has them, else from their channel."""
        settings, own = self.settings, lock.with_python(None)
        place = install_folder(lock, settings.cache, sandbox.TOOLCHAIN, action.traits)
        if own.archives and not place.exists():
            self._fetch_packages(own)
        with retrying_downloads(settings.fetch_retry_seconds):
            installed = provide_for(action, lock, settings, _quietly, shim, more_paths)
        return add_python(installed, lock, settings, pythons_root, self._installing)

    @contextmanager
    def _installing(self, lock: Lock) -> Iterator[Progress]:
        self._fetch_packages(lock)
        with retrying_downloads(self.settings.fetch_retry_seconds):
            yield _quietly

    def _fetch_packages(self, lock: Lock) -> None:
        self.tell(f"Installing {lock.name} on this machine. This happens once.")
        wanted = [each.sha256 for each in uncached(lock.archives, self.settings.cache)]
        self.files.prefetch(wanted)
        copy_stored(self.settings, self.files, lock, _quietly)
        self.files.remove(wanted, math.inf)


def _quietly(done: int, total: int) -> None:
    """Shows no progress, since the user has already been told of the install."""
