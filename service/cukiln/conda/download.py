"""Brings a lock's package archives into the cache, each once, checked against its hash."""

import hashlib
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Lock as Mutex

import httpx
from filelock import FileLock

from cukiln.conda.rattler_process import NETWORK_REMEDY, channel_url, without_credentials
from cukiln.core.problems import ServiceError
from cukiln.core.toolchains.lock import Lock, Package

Progress = Callable[[int, int], None]
"""Takes the bytes done and the bytes in all."""

_CONNECTIONS = 6
_PAUSES = (0.5, 2.0)


def archive_path(package: Package, cache: Path) -> Path:
    """Where a package's archive lies. A file there has been checked."""
    return cache / "packages" / package.sha256 / package.file


def download_packages(lock: Lock, cache: Path, mirror: str | None, progress: Progress) -> None:
    missing = [package for package in lock.packages if not archive_path(package, cache).exists()]
    if not missing:
        return
    total = sum(package.size for package in missing)
    received: dict[str, int] = {}
    mutex = Mutex()
    progress(0, total)
    channel = channel_url(lock.channel, mirror)

    def fetch(package: Package) -> None:
        def report(count: int) -> None:
            with mutex:
                received[package.file] = max(count, received.get(package.file, 0))
                progress(sum(received.values()), total)

        archive = archive_path(package, cache)
        archive.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(archive.with_name("lock")):
            if not archive.exists():
                _download(client, channel, package, archive, report)
        report(package.size)

    with (
        httpx.Client(follow_redirects=True, timeout=60) as client,
        ThreadPoolExecutor(_CONNECTIONS) as pool,
    ):
        list(pool.map(fetch, sorted(missing, key=lambda package: -package.size)))


def _download(
    client: httpx.Client,
    channel: str,
    package: Package,
    archive: Path,
    report: Callable[[int], None],
) -> None:
    url = f"{channel}/{package.subdir}/{package.file}"
    partial = archive.with_name("partial")
    try:
        for pause in (*_PAUSES, None):
            try:
                digest = _receive(client, url, package.size, partial, report)
                break
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                status = error.response.status_code if hasattr(error, "response") else None
                if pause is None or status in (401, 403, 404):
                    reason = f"HTTP {status}" if status else str(error) or type(error).__name__
                    cause = without_credentials(f"Could not download {url}: {reason}.")
                    raise ServiceError("download-failed", cause, NETWORK_REMEDY) from None
                time.sleep(pause)
        if digest != package.sha256:
            raise ServiceError(
                "package-hash-mismatch",
                f"{package.file} has SHA-256 {digest}, but its lock says {package.sha256}.",
                "The server or a proxy changed it: try again, or set another CUKILN_CONDA_MIRROR.",
            )
        partial.rename(archive)
    finally:
        partial.unlink(missing_ok=True)


def _receive(
    client: httpx.Client, url: str, size: int, target: Path, report: Callable[[int], None]
) -> str:
    digest = hashlib.sha256()
    with client.stream("GET", url) as response, target.open("wb") as file:
        response.raise_for_status()
        for chunk in response.iter_bytes(1 << 20):
            digest.update(chunk)
            file.write(chunk)
            if file.tell() > size:
                break
            report(file.tell())
    return digest.hexdigest()
