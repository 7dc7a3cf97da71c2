"""The one way to make an HTTP client, so that all agree on proxies and on whom to trust."""

import logging
from collections.abc import Mapping
from threading import Lock

import httpx
from socksio import SOCKSError

from cukiln.core.problems import ServiceError
from cukiln.network.proxies import proxy_for
from cukiln.network.trust import ssl_context

# It would log each URL whole, with the signature of a signed link.
logging.getLogger("httpx").setLevel(logging.WARNING)


def http_client(
    *,
    timeout: float,
    headers: Mapping[str, str] | None = None,
    follow_redirects: bool = False,
    direct: bool = False,
) -> httpx.Client:
    """With `direct` it uses no proxy. A bad setting fails each request, as a `SettingError`."""
    return httpx.Client(
        transport=_Router(direct),
        timeout=timeout,
        headers=headers,
        follow_redirects=follow_redirects,
    )


class SettingError(httpx.NetworkError):
    """One of httpx's errors, so that whoever handles a failed request handles this too."""

    def __init__(self, error: ServiceError) -> None:
        super().__init__(str(error).removesuffix("."))
        self.error = error


class _Router(httpx.BaseTransport):
    """Chooses the proxy for each request, since a redirect may lead to a host with another."""

    def __init__(self, direct: bool) -> None:
        self._direct = direct
        self._transports: dict[str | None, httpx.HTTPTransport] = {}
        self._lock = Lock()

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        try:
            return self._transport(request.url).handle_request(request)
        except ServiceError as error:
            raise SettingError(error) from error
        except SOCKSError as error:
            raise httpx.ProxyError("the proxy hung up, or does not speak SOCKS5") from error

    def _transport(self, url: httpx.URL) -> httpx.HTTPTransport:
        proxy = None if self._direct else proxy_for(url.scheme, url.host, url.port)
        address = proxy.geturl() if proxy else None
        with self._lock:
            if address not in self._transports:
                trusted, through = ssl_context(), httpx.Proxy(address) if address else None
                if through and through.url.scheme == "https":
                    through.ssl_context = trusted
                self._transports[address] = httpx.HTTPTransport(verify=trusted, proxy=through)
            return self._transports[address]

    def close(self) -> None:
        for transport in self._transports.values():
            transport.close()
