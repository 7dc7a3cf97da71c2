"""A farm stores toolchains' packages as blobs, so that workers need no access to the channel."""

import logging
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from threading import Event

from filelock import FileLock

from cukiln.conda.download import Progress, archive_path, download_packages, uncached
from cukiln.conda.download_retries import BRIEF_SECONDS, retrying_downloads
from cukiln.conda.install import install_folder
from cukiln.core import sandbox
from cukiln.core.problems import ServiceError
from cukiln.core.sandbox_versions import NEWEST, VERSIONS, Traits
from cukiln.core.toolchains.lock import Archive, Lock, Package, PinnedWheel
from cukiln.pypi.download import download_wheels
from cukiln.settings import Settings
from cukiln.store.blobs import BlobLostError, BlobStore
from cukiln.store.outage import OutageError

STALLED_SECONDS = 60
"""A worker that cannot reach the channel waits this long for the API to store one more package."""

log = logging.getLogger(__name__)


def store_packages(settings: Settings, blobs: BlobStore, lock: Lock) -> None:
    """Puts the lock's packages in the blob store, from this machine's cache or the channel."""
    absent = blobs.missing(package.sha256 for package in lock.archives)
    for package in (package for package in lock.archives if package.sha256 in absent):
        _download(settings, lock, [package], lambda done, total: None)
        archive = archive_path(package, settings.cache)
        with FileLock(archive.with_name("lock")):
            if blobs.missing([package.sha256]):
                with archive.open("rb") as file:
                    blobs.put_stream(file)


def restore_packages(
    settings: Settings,
    blobs: BlobStore,
    lock: Lock,
    progress: Progress,
    cancelled: Event,
    traits: Traits = VERSIONS[NEWEST],
) -> None:
    """Before an install: gets the archives from the store, or else from the channel."""
    if not (settings.keeps_packages and lock.archives):
        return
    if install_folder(lock, settings.cache, sandbox.TOOLCHAIN, traits).exists():
        return
    lacking = copy_stored(settings, blobs, lock, progress)
    try:
        # Only briefly at first, since this worker may be unable to reach the channel at all.
        with retrying_downloads(min(BRIEF_SECONDS, settings.fetch_retry_seconds), cancelled):
            _download(settings, lock, lock.archives, progress)
    except ServiceError:
        deadline = time.monotonic() + STALLED_SECONDS
        while still := copy_stored(settings, blobs, lock, progress):
            if still < lacking:
                lacking, deadline = still, time.monotonic() + STALLED_SECONDS
            if cancelled.wait(1):
                raise
            if time.monotonic() > deadline:
                _download(settings, lock, lock.archives, progress)
    # The worker stores them too, since the API may be unable to reach the channel.
    try:
        store_packages(settings, blobs, lock)
    except OutageError:
        raise
    except ServiceError as error:
        log.warning("Could not store the packages of %s: %s", lock.name, error)


def _download(
    settings: Settings, lock: Lock, wanted: Sequence[Archive], progress: Progress
) -> None:
    of_conda = Lock(name=lock.name, packages=tuple(p for p in wanted if isinstance(p, Package)))
    download_packages(of_conda, settings.cache, settings.conda_mirror, progress)
    if lock.python:
        wheels = [each for each in wanted if isinstance(each, PinnedWheel)]
        download_wheels(wheels, lock.python.version, settings, progress)


def copy_stored(settings: Settings, blobs: BlobStore, lock: Lock, progress: Progress) -> int:
    """Puts the store's archives into this machine's cache. Returns how many are still lacking."""
    cache = settings.cache
    wanted = uncached(lock.archives, cache)
    absent = blobs.missing(package.sha256 for package in wanted)
    done, total = 0, sum(package.size for package in wanted)
    for package in (package for package in wanted if package.sha256 not in absent):
        progress(done, total)
        with suppress(BlobLostError):
            _copy(settings, blobs, package)
        done += package.size
    return len(uncached(wanted, cache))


def _copy(settings: Settings, blobs: BlobStore, package: Archive) -> None:
    archive = archive_path(package, settings.cache)
    archive.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(archive.with_name("lock")):
        if not archive.exists():
            partial = archive.with_name("partial")
            shutil.copyfile(blobs.path(package.sha256), partial)
            partial.rename(archive)
