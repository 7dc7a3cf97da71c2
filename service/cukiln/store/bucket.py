"""An S3 bucket, as CUKILN_STORE_URL names it. Whatever fails in it is an outage."""

import os
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import SplitResult, parse_qsl, unquote

from obstore.exceptions import BaseError, NotFoundError
from obstore.store import S3Store

from cukiln.core.problems import RefusedError, suggest
from cukiln.network.proxies import socks_advice
from cukiln.store.blobs import CHUNK_BYTES, Listed, is_blob_name
from cukiln.store.outage import OutageError

_OPTIONS = ("endpoint", "region", "credentials")
_PART_BYTES = 16 * CHUNK_BYTES
SILENCE_SECONDS = 15.0
"""A request that gets no byte for this long is made once more, and then fails."""
_SMALL_BYTES = 64 << 10
"""Even many uploads of this size together are sent within SILENCE_SECONDS."""
_PART_SECONDS = 30 * 60
_FAIL_FAST_SECONDS = 1.0
"""After a failure, calls fail at once for this long, so that a bulk of them waits only once."""
_ABSENT = (FileNotFoundError, NotFoundError)


class Head(NamedTuple):
    size: int
    stored_at: float
    tag: str | None


class Bucket:
    def __init__(self, url: SplitResult) -> None:
        self.name = f"s3://{url.hostname}{url.path}"
        self._store = _connect(url, SILENCE_SECONDS, 1.5 * SILENCE_SECONDS)
        # A retry keeps the request's signature, which must stay under five minutes old.
        # A kept connection may have died in silence, which this client would be slow to notice.
        self._slow_store = _connect(url, _PART_SECONDS, 4 * 60, keeps_connections=False)
        self._failing_until, self._last_error = 0.0, ""

    def head(self, digest: str) -> Head | None:
        with suppress(*_ABSENT), self._calling():
            found = self._store.head(_key(digest))
            return Head(found["size"], found["last_modified"].timestamp(), found["e_tag"])
        return None

    def beginning(self, digest: str, length: int) -> bytes | None:
        with suppress(*_ABSENT), self._calling():
            return bytes(self._store.get_range(_key(digest), start=0, length=length))
        return None

    def download(self, digest: str) -> Iterator[bytes]:
        """Raises FileNotFoundError for a blob that is not there."""
        with self._calling():
            yield from map(bytes, self._store.get(_key(digest)).stream(CHUNK_BYTES))

    def upload(self, digest: str, file: Path) -> str | None:
        """Returns the object's tag."""
        is_small = file.stat().st_size <= _SMALL_BYTES
        with self._calling(absence_is_outage=True):
            if is_small:
                return _put(self._store, digest, file)
            return self._upload_slowly(digest, file)

    def _upload_slowly(self, digest: str, file: Path) -> str | None:
        """The library counts the time spent sending as silence, so a slow link would time out.

        Such an upload therefore has a long timeout. So that a dead server is still noticed soon,
        a small request is made beside it from time to time.
        """
        sent = Future[str | None]()

        def send() -> None:
            try:
                sent.set_result(_put(self._slow_store, digest, file))
            except BaseException as error:
                sent.set_exception(error)

        # It cannot be cancelled, and must not keep the process from ending.
        threading.Thread(target=send, name="upload", daemon=True).start()
        while not wait([sent], SILENCE_SECONDS).done:
            with suppress(*_ABSENT):
                self._store.head(_key(digest))
        return sent.result()

    def delete(self, digests: Sequence[str]) -> None:
        if digests:
            with suppress(*_ABSENT), self._calling():
                self._store.delete([_key(digest) for digest in digests])

    def listing(self) -> Iterator[tuple[str, Listed]]:
        with self._calling(absence_is_outage=True):
            for page in self._store.list(chunk_size=1000):
                for found in page:
                    digest = found["path"][3:]
                    if is_blob_name(digest) and found["path"] == _key(digest):
                        yield digest, Listed(found["size"], found["last_modified"].timestamp())

    @contextmanager
    def _calling(self, *, absence_is_outage: bool = False) -> Iterator[None]:
        if time.monotonic() < self._failing_until:
            raise self._outage()
        try:
            yield
        except (BaseError, OSError) as error:
            if isinstance(error, _ABSENT) and not absence_is_outage:
                raise FileNotFoundError from error
            self._last_error = str(error).partition("\n")[0][:300]
            self._failing_until = time.monotonic() + _FAIL_FAST_SECONDS
            raise self._outage() from error

    def _outage(self) -> OutageError:
        return OutageError(
            "store-down",
            f"The blob store {self.name} cannot be used: {self._last_error}.",
            "Try again shortly. If it lasts, check CUKILN_STORE_URL, the bucket and its keys."
            + socks_advice(),
        )


def _key(digest: str) -> str:
    return f"{digest[:2]}/{digest}"


def _put(store: S3Store, digest: str, file: Path) -> str | None:
    with file.open("rb") as content:
        return store.put(_key(digest), content, chunk_size=_PART_BYTES, max_concurrency=4)["e_tag"]


def _connect(
    url: SplitResult, silence_seconds: float, retry_seconds: float, keeps_connections: bool = True
) -> S3Store:
    options = dict(parse_qsl(url.query))
    if unknown := set(options) - set(_OPTIONS):
        raise _refusal(f"it has no option {min(unknown)!r}", suggest(min(unknown), _OPTIONS))
    if not url.hostname:
        raise _refusal("it names no bucket", "Write s3://BUCKET or s3://BUCKET/PREFIX.")
    config: dict[str, Any] = _keys(url, options.get("credentials"))
    if region := options.get("region"):
        config["region"] = region
    variables = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
    endpoint = options.get("endpoint") or next(filter(None, map(os.environ.get, variables)), "")
    if endpoint:
        if not endpoint.startswith(("http://", "https://")):
            raise _refusal("its endpoint is no URL", "Start it with https:// or http://.")
        config |= {"endpoint": endpoint, "aws_endpoint_url_s3": endpoint}
    try:
        # Few retries, since callers wait an outage out themselves.
        return S3Store(
            url.hostname,
            prefix=unquote(url.path).strip("/") or None,
            client_options={
                "allow_http": endpoint.startswith("http://"),
                "connect_timeout": "3s",
                "read_timeout": timedelta(seconds=silence_seconds),
                "timeout": "1d",
                "pool_max_idle_per_host": "1024" if keeps_connections else "0",
            },
            retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=retry_seconds)},
            **config,
        )
    except (BaseError, ValueError) as error:
        raise _refusal(str(error).partition("\n")[0], "See docs/storage.md.") from error


def _keys(url: SplitResult, source: str | None) -> dict[str, str]:
    """With no keys the library would ask the machine's metadata service, so that must be chosen."""
    if source == "machine":
        return {}
    if source:
        raise _refusal(f"credentials cannot be {source!r}", "Write credentials=machine.")
    key = unquote(url.username or "") or os.environ.get("AWS_ACCESS_KEY_ID")
    secret = unquote(url.password or "") or os.environ.get("AWS_SECRET_ACCESS_KEY")
    if not key or not secret:
        raise _refusal(
            "there are no keys for it",
            "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or add ?credentials=machine to use "
            "this machine's role.",
        )
    return {"access_key_id": key, "secret_access_key": secret}


def _refusal(reason: str, remedy: str) -> RefusedError:
    return RefusedError("bad-setting", f"CUKILN_STORE_URL is not valid: {reason}.", remedy)
