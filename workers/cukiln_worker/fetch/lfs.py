"""Replaces LFS pointers with their files. It does not run git-lfs, so each URL is checked."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path

from pydantic import BaseModel, ValidationError

from cukiln.core.limits import MIB
from cukiln.core.problems import RefusedError
from cukiln.core.sources.gaps import Pointer
from cukiln.core.sources.tree import Entry
from cukiln.core.sources.urls import Url
from cukiln.network.retries import host_down
from cukiln.network.statuses import is_temporary
from cukiln_worker.fetch.downloads import Downloads
from cukiln_worker.fetch.network import CREDENTIALS_REMEDY
from cukiln_worker.fetch.own_repository import blaming_the_repository

_MEDIA_TYPE = "application/vnd.git-lfs+json"
_BATCH_SIZE = 100
_MAX_ANSWER_BYTES = 16 * MIB


class _Link(BaseModel):
    href: str
    header: dict[str, str] | None = None


class _Fault(BaseModel):
    code: int = 0


class _Offer(BaseModel):
    oid: str
    actions: dict[str, _Link] | None = None
    error: _Fault | None = None


class _Answer(BaseModel):
    objects: list[_Offer]


def server_of(repository: Url) -> Url:
    """Where git-lfs looks when no .lfsconfig says otherwise."""
    if repository.scheme == "file":
        return repository
    base = str(repository.over_https).rstrip("/").removesuffix(".git")
    return Url.parse(f"{base}.git/info/lfs")


def fetch_objects(
    downloads: Downloads, server: Url, pointers: Mapping[str, Pointer], *, is_own: bool
) -> dict[str, Entry]:
    """The files, by the paths of their pointers. `is_own` unless the commit named the server."""
    files = {
        pointer.sha256: stored
        for pointer in pointers.values()
        if (stored := downloads.stored(pointer.sha256))
    }
    wanted = sorted({pointer for pointer in pointers.values() if pointer.sha256 not in files})
    with blaming_the_repository() if is_own else nullcontext():
        for start in range(0, len(wanted), _BATCH_SIZE):
            for sha256, link in _links(downloads, server, wanted[start : start + _BATCH_SIZE]):
                files[sha256] = downloads.file(Url.parse(link.href), sha256, link.header)
    for path, pointer in pointers.items():
        if pointer.sha256 not in files:
            raise RefusedError(
                "lfs-object-missing",
                f"{path} is kept in Git LFS, and {server} does not have its content.",
                'Run `git lfs push --all`. If the build never reads the file, set "lfs": false '
                "in the request's source.",
            )
    return {path: files[pointer.sha256] for path, pointer in pointers.items()}


def _links(
    downloads: Downloads, server: Url, pointers: Iterable[Pointer]
) -> Iterator[tuple[str, _Link]]:
    sizes = dict(pointers)
    if server.scheme == "file":
        downloads.network.allowed.check(server)
        for oid in sizes:
            for store in ("lfs", ".git/lfs"):
                file = Path("/", *server.parts, store, "objects", oid[:2], oid[2:4], oid)
                if file.is_file():
                    yield oid, _Link(href=file.as_uri())
        return
    for offer in _ask(downloads, server, sizes).objects:
        if offer.error and is_temporary(offer.error.code):
            raise host_down(f"The LFS server {server} answered {offer.error.code} for an object.")
        if offer.oid in sizes and (link := (offer.actions or {}).get("download")):
            yield offer.oid, link


def _ask(downloads: Downloads, server: Url, sizes: Mapping[str, int]) -> _Answer:
    objects = [{"oid": oid, "size": size} for oid, size in sizes.items()]
    body = json.dumps({"operation": "download", "transfers": ["basic"], "objects": objects})
    batch = Url.parse(f"{str(server).rstrip('/')}/objects/batch")
    headers = {"Accept": _MEDIA_TYPE, "Content-Type": _MEDIA_TYPE}
    with downloads.network.open(batch, headers, body.encode()) as (_, response):
        try:
            return _Answer.model_validate_json(next(response.iter_raw(_MAX_ANSWER_BYTES), b""))
        except ValidationError:
            cause = (
                f"The LFS server {server} answered HTTP {response.status_code}, with no objects."
            )
            raise RefusedError("lfs-failed", cause, CREDENTIALS_REMEDY) from None
