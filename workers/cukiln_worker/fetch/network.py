"""HTTP for fetches: every hop passes the allow-list, and gets only its own credential."""

import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from threading import Event
from urllib.parse import SplitResult, urljoin

import httpx

from cukiln.core.problems import RefusedError
from cukiln.core.sources.urls import AllowList, Credentials, Resolver, Url
from cukiln.network.http_clients import http_client
from cukiln.network.proxies import proxy_for
from cukiln.network.retries import (
    HostDownError,
    NetworkError,
    failure_of,
    host_down,
    require_available,
)

MOST_REDIRECTS = 10
SILENCE_SECONDS = 60
CREDENTIALS_REMEDY = "Correct the URL; if it is private, give the workers CUKILN_GIT_CREDENTIALS."


def system_resolver(host: str) -> list[str]:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        if isinstance(error, OSError) and error.errno == socket.EAI_AGAIN:
            raise host_down(f"No name server answered for {host}.") from None
        return []
    return list(dict.fromkeys(str(address[4][0]) for address in found))


@dataclass(frozen=True)
class Network:
    allowed: AllowList
    credentials: Credentials
    cancelled: Event
    deadline: float
    resolver: Resolver = system_resolver
    _looked_up: dict[str, Sequence[str]] = field(default_factory=dict)

    def check(self, url: Url) -> Sequence[str]:
        """The addresses to connect to, so that a second look-up cannot give others.

        A proxy is told the host's name instead. Behind one this machine may know no outside name,
        so a host is refused only if it is known here to be private.
        """
        if not proxy_of(url):
            return self.allowed.check(url, self.resolver)
        try:
            self.allowed.check(url, self._look_up_once)
        except RefusedError as error:
            if error.code == "url-not-allowed":
                raise
        return ()

    def _look_up_once(self, host: str) -> Sequence[str]:
        """Behind a proxy each look-up may wait seconds for a name server that never answers."""
        if host not in self._looked_up:
            self._looked_up[host] = ()
            with suppress(HostDownError):
                self._looked_up[host] = self.resolver(host)
        return self._looked_up[host]

    def check_time(self) -> None:
        if self.cancelled.is_set() or time.monotonic() > self.deadline:
            raise NetworkError(
                "timed-out",
                "Fetching ran past the time limit.",
                "Raise CUKILN_ACTION_SECONDS on the worker.",
            )

    @contextmanager
    def open(
        self, url: Url, headers: Mapping[str, str] | None = None, body: bytes | None = None
    ) -> Iterator[tuple[Url, httpx.Response]]:
        """The last URL and its answer, unless that is to try later. With a body it is a POST."""
        first, given = url, {name.lower(): value for name, value in (headers or {}).items()}
        for _ in range(MOST_REDIRECTS + 1):
            if (url.scheme, url.host, url.port) != (first.scheme, first.host, first.port):
                given = {name: given[name] for name in ("accept", "content-type") if name in given}
            try:
                with ExitStack() as stack:
                    response = self._send(stack, url, given, body)
                    if not response.has_redirect_location:
                        require_available(response, url)
                        yield url, response
                        return
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                raise failure_of(error, url) from None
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
        addresses = self.check(url)
        target = httpx.URL(url.text)
        headers = {"host": target.netloc.decode(), "accept-encoding": "identity"}
        if authorization := self.credentials.authorization(url):
            headers["authorization"] = authorization
        # `no_proxy` has matched the host's name, and would not match its addresses.
        client = stack.enter_context(http_client(timeout=SILENCE_SECONDS, direct=bool(addresses)))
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


def proxy_of(url: Url) -> SplitResult | None:
    return proxy_for(url.scheme, url.host, url.port)
