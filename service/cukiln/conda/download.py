"""Brings a lock's package archives into the cache, each once, checked against its hash."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from threading import Lock as Mutex
from typing import Generic, NamedTuple, TypeVar
from urllib.parse import urlsplit

import httpx
from filelock import FileLock

from cukiln.conda.download_retries import Retries, current_retries
from cukiln.conda.rattler_process import NETWORK_REMEDY, channel_url
from cukiln.core.limits import MAX_UNPACKED_BYTES, MIB
from cukiln.core.problems import ServiceError
from cukiln.core.toolchains.lock import Archive, Lock, Package
from cukiln.network.http_clients import http_client
from cukiln.network.quoting import without_credentials
from cukiln.network.retries import HostDownError, failure_of, require_available

Progress = Callable[[int, int], None]
"""Takes the bytes done and the bytes in all."""

_CONNECTIONS = 6
_Kind = TypeVar("_Kind", bound=Archive)


class Origin(NamedTuple, Generic[_Kind]):
    url_of: Callable[[_Kind], str]
    remedy: str


def archive_path(package: Archive, cache: Path) -> Path:
    """Where a package's archive lies. A file there has been checked."""
    return cache / "packages" / package.sha256 / package.file


def uncached(packages: Iterable[_Kind], cache: Path) -> list[_Kind]:
    return [package for package in packages if not archive_path(package, cache).exists()]


def download_packages(lock: Lock, cache: Path, mirror: str | None, progress: Progress) -> None:
    if missing := uncached(lock.packages, cache):
        progress(0, sum(package.size for package in missing))
        channel = channel_url(lock.channel, mirror)
        origin = Origin[Package](
            lambda each: f"{channel}/{each.subdir}/{each.file}", NETWORK_REMEDY
        )
        download_archives(missing, cache, origin, progress)


def download_archives(
    missing: Sequence[_Kind], cache: Path, origin: Origin[_Kind], progress: Progress
) -> None:
    total = sum(package.size for package in missing)
    received: dict[str, int] = {}
    mutex, retries, stopped = Mutex(), current_retries(), Event()

    def fetch(package: _Kind) -> None:
        def report(count: int) -> None:
            with mutex:
                received[package.file] = max(
                    min(count, package.size), received.get(package.file, 0)
                )
                progress(sum(received.values()), total)

        archive = archive_path(package, cache)
        archive.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(archive.with_name("lock")):
            if stopped.is_set():
                return
            if not archive.exists():
                _download(client, origin, package, archive, report, retries, stopped)
        report(package.size)

    with (
        http_client(follow_redirects=True, timeout=60) as client,
        ThreadPoolExecutor(_CONNECTIONS) as pool,
    ):
        try:
            largest_first = sorted(missing, key=lambda package: -package.size)
            for done in as_completed([pool.submit(fetch, each) for each in largest_first]):
                done.result()
        finally:
            stopped.set()


def _download(
    client: httpx.Client,
    origin: Origin[_Kind],
    package: _Kind,
    archive: Path,
    report: Callable[[int], None],
    retries: Retries,
    stopped: Event,
) -> None:
    url, most = origin.url_of(package), package.size or MAX_UNPACKED_BYTES
    partial = archive.with_name("partial")
    try:
        try:
            server = urlsplit(url).netloc
            digest = retries.run(
                lambda: _receive(client, url, most, partial, report), server, stopped
            )
        except ServiceError as error:
            cause = f"Could not download {package.file}: {error.cause}"
            if isinstance(error, HostDownError):
                raise HostDownError("download-failed", cause, origin.remedy) from None
            raise ServiceError("download-failed", cause, error.remedy or origin.remedy) from None
        if digest != package.sha256:
            raise ServiceError(
                "package-hash-mismatch",
                f"{package.file} has SHA-256 {digest}, but its lock says {package.sha256}.",
                f"The server or a proxy sent different content, so try again. {origin.remedy}",
            )
        partial.rename(archive)
    finally:
        partial.unlink(missing_ok=True)


def _receive(
    client: httpx.Client, url: str, size: int, target: Path, report: Callable[[int], None]
) -> str:
    digest = hashlib.sha256()
    with _opened(client, url) as chunks, target.open("wb") as file:
        for chunk in chunks:
            digest.update(chunk)
            file.write(chunk)
            if file.tell() > size:
                break
            report(file.tell())
    return digest.hexdigest()


@contextmanager
def _opened(client: httpx.Client, url: str) -> Iterator[Iterator[bytes]]:
    """A package index may be a folder."""
    if url.startswith("file:///"):
        try:
            file = Path(httpx.URL(url).path).open("rb")  # noqa: SIM115
        except OSError as error:
            cause = f"{url} cannot be read: {error.strerror}."
            raise ServiceError("download-failed", cause) from None
        with file:
            yield iter(lambda: file.read(MIB), b"")
        return
    shown = without_credentials(url)
    try:
        with client.stream("GET", url) as response:
            require_available(response, shown)
            if not response.is_success:
                cause = f"{shown} answered HTTP {response.status_code}."
                raise ServiceError("download-failed", cause)
            yield response.iter_bytes(MIB)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise failure_of(error, shown) from None
