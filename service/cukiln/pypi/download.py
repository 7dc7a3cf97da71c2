"""Brings pinned wheels into the cache. A lock names no server, so the index is asked where."""

import netrc
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import quote

import httpx

from cukiln.conda.download import Origin, Progress, download_archives, uncached
from cukiln.core.problems import RefusedError, ServiceError
from cukiln.core.toolchains.lock import PinnedWheel
from cukiln.core.wheels.pinning import cuda_in_local
from cukiln.pypi.indexes import INDEX_REMEDY, default_index, torch_index
from cukiln.pypi.uv import ask_uv
from cukiln.settings import Settings


def download_wheels(
    wheels: Sequence[PinnedWheel], python: str, settings: Settings, progress: Progress
) -> None:
    if not (missing := uncached(wheels, settings.cache)):
        return
    torch = next((str(wheel.version) for wheel in missing if wheel.name == "torch"), "")
    index = torch_index(settings, cuda_in_local(torch))
    exact = [f"{wheel.name}==={wheel.version}" for wheel in missing]
    try:
        found = ask_uv(settings, python, exact, torch_index=index, options=["--no-deps"])
    except RefusedError as error:
        raise ServiceError("download-failed", error.cause, INDEX_REMEDY) from error
    urls = {each.wheel.file: each.url for package in found for each in package}
    if gone := [wheel.file for wheel in missing if wheel.file not in urls]:
        raise ServiceError("download-failed", f"The index no longer has {gone[0]}.", INDEX_REMEDY)
    indexes = list(filter(None, (default_index(settings), index)))
    origin = Origin[PinnedWheel](
        lambda wheel: _with_credentials(urls[wheel.file], indexes), INDEX_REMEDY
    )
    download_archives(missing, settings.cache, origin, progress)


def _with_credentials(address: str, indexes: Sequence[str]) -> str:
    """With the credentials that uv had for that server."""
    url = httpx.URL(address)
    for index in map(httpx.URL, indexes):
        if index.userinfo and (index.scheme, index.netloc) == (url.scheme, url.netloc):
            return str(url.copy_with(userinfo=index.userinfo))
    with suppress(OSError, netrc.NetrcParseError):
        if entry := netrc.netrc().hosts.get(url.host):
            userinfo = f"{quote(entry[0], safe='')}:{quote(entry[2], safe='')}"
            return str(url.copy_with(userinfo=userinfo.encode()))
    return address
