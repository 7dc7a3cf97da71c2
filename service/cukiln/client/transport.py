"""HTTP to one service over kept-alive connections, with every failure turned into a CukilnError.

It uses http.client because importing httpx would take longer than a cached build does.
"""

import json
import math
import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import IO, Any
from urllib.parse import urlencode, urlsplit

from cukiln import __version__
from cukiln.client.backoff import Backoff
from cukiln.client.route import ProxyError, Route
from cukiln.core.problems import (
    ConflictError,
    CukilnError,
    ForbiddenError,
    NotFoundError,
    RefusedError,
    ServiceError,
    TooLargeError,
    TooManyError,
    UnauthorizedError,
)
from cukiln.network.proxies import PROXY_REMEDY
from cukiln.network.statuses import retry_after
from cukiln.network.trust import TRUST_REMEDY

ANSWER_SECONDS = 300
CHUNK_BYTES = 1 << 16
_DEFAULT_RETRY_AFTER = 5

Body = bytes | IO[bytes] | None
Query = Mapping[str, str | float | None]

_CHECK_URL = "Check that CUKILN_URL names a running cukiln service, or unset it for a local one."
_REFUSALS = {
    kind.http_status: kind
    for kind in (ConflictError, ForbiddenError, NotFoundError, TooLargeError, UnauthorizedError)
}


class UnreachableError(ServiceError):
    """The service did not answer, or its answer broke off. Trying again may help."""


class Answer:
    """The body of a successful response."""

    def __init__(self, response: HTTPResponse, url: str) -> None:
        self._response = response
        self._url = url

    def header(self, name: str) -> str:
        return self._response.getheader(name, "")

    def read(self, size: int | None = None) -> bytes:
        with _network(self._url):
            return self._response.read(size)

    def chunks(self) -> Iterator[bytes]:
        """Each piece as soon as it arrives."""
        with _network(self._url):
            while chunk := self._response.read1(CHUNK_BYTES):
                yield chunk

    def lines(self) -> Iterator[bytes]:
        with _network(self._url):
            yield from self._response

    def json(self) -> Any:
        try:
            return json.loads(self.read() or b"null")
        except ValueError as error:
            raise ServiceError(
                "bad-answer", f"{self._url} does not answer in JSON.", _CHECK_URL
            ) from error


class Transport:
    def __init__(self, url: str, token: str | None) -> None:
        self.url = url.strip().rstrip("/").removesuffix("/api/v1")
        try:
            address = urlsplit(self.url)
            if address.scheme not in ("http", "https") or not address.hostname:
                raise ValueError("it does not start with http:// or https:// and a host")
            self._route = Route(address, CHUNK_BYTES)
        except ValueError as error:
            raise RefusedError("bad-url", f"{url!r} is not valid: {error}.", _CHECK_URL) from error
        self._headers = {"User-Agent": f"cukiln/{__version__}", **self._route.headers}
        self.token = (token or "").strip()
        if token := self.token:
            if not (token.isascii() and token.isprintable()):
                raise RefusedError(
                    "bad-token", "The token contains invalid characters.", "Copy it again."
                )
            self._headers["Authorization"] = f"Bearer {token}"
        self._idle: list[HTTPConnection] = []
        self.notify: Callable[[str], None] = lambda message: None
        """Called with a message when a request has to wait because of the token's limits."""

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    @contextmanager
    def open(
        self,
        method: str,
        path: str,
        *,
        query: Query | None = None,
        body: Body = None,
        headers: Mapping[str, str] | None = None,
        timeout: float | None = ANSWER_SECONDS,
    ) -> Iterator[Answer]:
        """`path` is quoted already. A file as `body` must be seekable."""
        given = urlencode({name: v for name, v in (query or {}).items() if v is not None})
        target = self._route.prefix + path + (f"?{given}" if given else "")
        backoff = Backoff(self.notify)
        while True:
            with _network(self.url):
                connection, response = self._send(method, target, body, headers or {}, timeout)
                if response.status != TooManyError.http_status:
                    break
                with closing(connection):
                    said = _error_from(response, response.read(1 << 20), self.url)
            asked = retry_after(response.getheader("Retry-After"))
            pause = _DEFAULT_RETRY_AFTER if asked is None else max(math.ceil(asked), 1)
            backoff.wait(TooManyError(said.code, said.cause, said.remedy, pause))
        try:
            answer = Answer(response, self.url)
            if response.status >= 300:
                raise _error_from(response, answer.read(1 << 20), self.url)
            yield answer
        finally:
            # A connection with part of an answer still on it cannot carry another request.
            if response.isclosed() and connection.sock:
                self._idle.append(connection)
            else:
                connection.close()

    def _send(
        self, method: str, target: str, body: Body, extra: Mapping[str, str], timeout: float | None
    ) -> tuple[HTTPConnection, HTTPResponse]:
        headers = {**self._headers, **extra}
        while True:
            if body is not None and not isinstance(body, bytes):
                headers["Content-Length"] = str(body.seek(0, 2))
                body.seek(0)
            connection, reused = self._connection()
            try:
                connection.sock.settimeout(timeout)
                # A service that refuses an upload early stops reading; its answer says why.
                with suppress(ConnectionError):
                    connection.request(method, target, body, headers)
                return connection, connection.getresponse()
            except BaseException as error:
                connection.close()
                # The service may have closed a kept connection while it lay idle.
                if not (reused and isinstance(error, OSError)) or isinstance(error, TimeoutError):
                    raise

    def _connection(self) -> tuple[HTTPConnection, bool]:
        with suppress(IndexError):
            return self._idle.pop(), True
        return self._route.connect(), False


@contextmanager
def _network(url: str) -> Iterator[None]:
    try:
        yield
    except ssl.SSLCertVerificationError as error:
        cause = f"The service at {url} is not trusted: {error.verify_message}."
        raise UnreachableError("unreachable", cause, TRUST_REMEDY) from error
    except ProxyError as error:
        cause = f"The service at {url} cannot be reached through the proxy {error}."
        raise UnreachableError("unreachable", cause, PROXY_REMEDY) from error
    except (OSError, HTTPException, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise UnreachableError(
            "unreachable", f"The service at {url} does not answer: {reason}.", _CHECK_URL
        ) from error


def _error_from(response: HTTPResponse, body: bytes, url: str) -> CukilnError:
    try:
        document = json.loads(body)
        code, cause, remedy = (str(document[key]) for key in ("code", "cause", "remedy"))
    except (ValueError, KeyError, TypeError):
        cause = f"{url} answered {response.status} {response.reason}"
        if location := response.getheader("Location"):
            cause += f", pointing to {location}"
        # These are what a proxy says while the service behind it restarts.
        foreign = UnreachableError if response.status in (502, 503, 504) else ServiceError
        remedy = PROXY_REMEDY if response.status == 407 else _CHECK_URL
        return foreign("bad-answer", f"{cause}.", remedy)
    kind = ServiceError if response.status >= 500 else _REFUSALS.get(response.status, RefusedError)
    return kind(code, cause, remedy)
