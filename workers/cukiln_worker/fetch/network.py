"""HTTP for fetches: every hop passes the allow-list, and gets only its own credential."""

import logging
import socket
import ssl
import time
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from threading import Event
from urllib.parse import urljoin

import httpx

from cukiln.core.problems import RefusedError
from cukiln.core.sources.urls import AllowList, Credentials, Resolver, Url

MOST_REDIRECTS = 10
SILENCE_SECONDS = 60
CREDENTIALS_REMEDY = "Correct the URL; if it is private, give the workers CUKILN_GIT_CREDENTIALS."

# It would log each URL whole, with the signature of a signed link.
logging.getLogger("httpx").setLevel(logging.WARNING)


def system_resolver(host: str) -> list[str]:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    return list(dict.fromkeys(str(address[4][0]) for address in found))


@dataclass(frozen=True)
class Network:
    allowed: AllowList
    credentials: Credentials
    cancelled: Event
    deadline: float
    resolver: Resolver = system_resolver

    def check(self, url: Url) -> Sequence[str]:
        """The addresses to connect to, so that a second look-up cannot give others."""
        return self.allowed.check(url, self.resolver)

    def check_time(self) -> None:
        if self.cancelled.is_set() or time.monotonic() > self.deadline:
            raise RefusedError(
                "timed-out",
                "Fetching ran past the time limit.",
                "Raise CUKILN_ACTION_SECONDS on the worker.",
            )

    @contextmanager
    def open(
        self, url: Url, headers: Mapping[str, str] | None = None, body: bytes | None = None
    ) -> Iterator[tuple[Url, httpx.Response]]:
        """The last URL and its answer, whatever the status. With a body it is a POST."""
        first, given = url, {name.lower(): value for name, value in (headers or {}).items()}
        for _ in range(MOST_REDIRECTS + 1):
            if (url.scheme, url.host, url.port) != (first.scheme, first.host, first.port):
                given = {name: given[name] for name in ("accept", "content-type") if name in given}
            try:
                with ExitStack() as stack:
                    response = self._send(stack, url, given, body)
                    if not response.has_redirect_location:
                        yield url, response
                        return
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                # A protocol error may quote a header.
                reason = error if isinstance(error, httpx.NetworkError) else type(error).__name__
                raise RefusedError(
                    "unreachable",
                    f"{url} could not be fetched: {reason}.",
                    "Check the URL and the worker's network, then build again.",
                ) from None
            url = self._redirected(url, response.headers["location"])
        raise RefusedError(
            "too-many-redirects",
            f"{first} redirects more than {MOST_REDIRECTS} times.",
            "Name the final URL.",
        )

    def _redirected(self, url: Url, location: str) -> Url:
        try:
            target = Url.parse(urljoin(url.text, location))
            self.allowed.check(target)
        except ValueError:
            raise RefusedError(
                "bad-url", f"{url} redirects to a malformed URL.", "Name the final URL."
            ) from None
        except RefusedError as error:
            cause = f"{url} redirects elsewhere. {error.cause}"
            raise RefusedError(error.code, cause, error.remedy) from None
        return target

    def _send(
        self, stack: ExitStack, url: Url, given: Mapping[str, str], body: bytes | None
    ) -> httpx.Response:
        self.check_time()
        judged = self.check(url)
        addresses = () if _has_proxy(url) else judged
        target = httpx.URL(url.text)
        headers = {"host": target.netloc.decode(), "accept-encoding": "identity"}
        if authorization := self.credentials.authorization(url):
            headers["authorization"] = authorization
        # With a transport of its own, httpx does not match an address against no_proxy's names.
        direct = httpx.HTTPTransport(verify=_ssl_context()) if addresses else None
        client = stack.enter_context(
            httpx.Client(timeout=SILENCE_SECONDS, verify=_ssl_context(), transport=direct)
        )
        places = [target.copy_with(host=address) for address in addresses] or [target]
        while True:
            stream = client.stream(
                "GET" if body is None else "POST",
                places.pop(0),
                headers=headers | dict(given),
                content=body,
                extensions={"sni_hostname": url.host} if addresses else {},
            )
            try:
                return stack.enter_context(stream)
            except (httpx.ConnectError, httpx.ConnectTimeout):
                if not places:
                    raise


@cache
def _ssl_context() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def _has_proxy(url: Url) -> bool:
    """A proxy looks the host up itself, and must be told its name."""
    proxies = urllib.request.getproxies()
    return bool({url.scheme, "all"} & proxies.keys()) and not urllib.request.proxy_bypass(url.host)
