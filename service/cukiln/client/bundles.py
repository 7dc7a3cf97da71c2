"""Downloads a build's bundle, resuming an earlier attempt if there was one."""

import time
from pathlib import Path

from cukiln.client.calls import Client, build_path
from cukiln.client.transport import Query, UnreachableError
from cukiln.core.digest import key_of
from cukiln.core.problems import RefusedError, ServiceError

MAX_RETRIES_WITHOUT_PROGRESS = 3


def download_bundle(
    client: Client, build_id: str, target: Path, *, sources: bool = False, force: bool = False
) -> None:
    """The file appears whole or not at all. Without `force`, only a bundle is replaced."""
    path = f"{build_path(build_id)}/bundle"
    query = {"sources": "true" if sources else None, "links": "true"}
    with client.stream("GET", path, query=query, headers={"Range": "bytes=0-0"}) as answer:
        etag = answer.header("ETag")
        total = answer.header("Content-Range").partition("/")[2] or answer.header("Content-Length")
    if not total.isdecimal():
        cause = f"{client.url} did not say how large the bundle is."
        raise ServiceError("bad-answer", cause, "Let its proxy pass Range requests.")
    # The name holds the ETag, so that the start of another bundle is never continued.
    partial = target.with_name(f".cukiln-{key_of(etag)[:16]}.partial")
    try:
        if not force and target.exists() and not _is_bundle(target):
            cause = f"{target} exists, and is not a bundle."
            raise RefusedError("output-in-the-way", cause, "Choose another --out, or pass --force.")
        target.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
        idle = 0
        while (done := partial.stat().st_size) != int(total):
            try:
                _extend(client, path, query, etag, partial, done if done < int(total) else 0)
            except UnreachableError:
                time.sleep(idle)
            idle = 0 if partial.stat().st_size > done else idle + 1
            if idle >= MAX_RETRIES_WITHOUT_PROGRESS:
                raise UnreachableError(
                    "unreachable",
                    f"The download broke off after {done:,} of {int(total):,} bytes.",
                    "Run the same command again to resume it.",
                )
        partial.replace(target)
    except OSError as error:
        cause = f"{target} cannot be written: {error.strerror}."
        raise RefusedError("output-not-writable", cause, "Choose another --out.") from error


def _extend(client: Client, path: str, query: Query, etag: str, partial: Path, start: int) -> None:
    headers = {"Range": f"bytes={start}-", "If-Range": etag}
    with client.stream("GET", path, query=query, headers=headers) as answer:
        if answer.header("ETag") != etag:
            partial.unlink()
            cause = "The bundle changed during the download: the service has a new signing key."
            raise ServiceError("bad-download", cause, "Run the same command again.")
        with partial.open("ab" if start and answer.header("Content-Range") else "wb") as file:
            file.writelines(answer.chunks())


def _is_bundle(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.read(512)
    return header.startswith(b"cukiln-") and header[257:262] == b"ustar"
