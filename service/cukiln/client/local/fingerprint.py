"""What a service was started with, so that a client can tell when it is out of date, and why."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.util import find_spec

from cukiln.client.manifest import DEFAULT_OUTPUT
from cukiln.core.digest import key_of
from cukiln.folders import cache_folder, recipes_folder

CODE = "cukiln's code"
_CLIENT_ONLY = (
    "CUKILN_URL",
    "CUKILN_TOKEN",
    "CUKILN_HOME",
    "CUKILN_FORGE_TOKEN",
    "CUKILN_HOOK_SECRET",
)


def fingerprint() -> dict[str, str]:
    """A digest for the code and for each setting; digests, since some settings are secrets."""
    settings = {
        name: value
        for name, value in os.environ.items()
        if value and name.startswith(("CUKILN_", "DOCKER_")) and name not in _CLIENT_ONLY
    }
    settings["CUKILN_CACHE"] = str(cache_folder().resolve())
    return {CODE: _code()} | {name: key_of(value) for name, value in settings.items()}


def differences(one: Mapping[str, str], other: Mapping[str, str]) -> list[str]:
    return sorted(name for name in {*one, *other} if one.get(name) != other.get(name))


def _code() -> str:
    folders = [str(recipes_folder())]
    for package in ("cukiln", "cukiln_worker"):
        if spec := find_spec(package):
            folders += spec.submodule_search_locations or []
    stamps = sorted(stamp for folder in folders for stamp in _stamps(os.path.realpath(folder)))
    return key_of(os.path.realpath(sys.prefix), stamps)


def _stamps(folder: str) -> Iterator[tuple[str, int, int]]:
    with suppress(FileNotFoundError), os.scandir(folder) as listing:
        for item in listing:
            if item.name.startswith(".") or item.name in ("__pycache__", DEFAULT_OUTPUT):
                continue
            if item.is_dir(follow_symlinks=False):
                yield from _stamps(item.path)
            else:
                status = item.stat(follow_symlinks=False)
                yield item.path, status.st_mtime_ns, status.st_size
