"""Which proxy leads to a host, by `https_proxy`, `http_proxy`, `all_proxy` and `no_proxy`.

httpx and urllib each have such rules, but neither reads a range of addresses in `no_proxy`.
"""

import ipaddress
import os
from contextlib import suppress
from urllib.parse import SplitResult, quote, urlsplit

from cukiln.core.problems import ServiceError

SOCKS = "socks5h"
PROXY_REMEDY = "Correct https_proxy, http_proxy or all_proxy, or list the host in no_proxy."
_PORTS = {"http": 80, "https": 443, SOCKS: 1080}
_LOOPBACK = ("localhost", "127.0.0.0/8", "0.0.0.0", "::1", "::")


def proxy_for(scheme: str, host: str, port: int | None = None) -> SplitResult | None:
    """Its URL, which always has a port. None for a direct connection, as to this machine itself."""
    name = next((n for n in (f"{scheme}_proxy", "all_proxy") if _variable(n)), None)
    if name is None or scheme not in ("http", "https"):
        return None
    host, port = host.lower().rstrip("."), port or _PORTS[scheme]
    exempt = (*_LOOPBACK, *_variable("no_proxy").lower().replace(",", " ").split())
    return None if any(_covers(entry, host, port) for entry in exempt) else _parse(name)


def socks_advice() -> str:
    """What to add to a remedy where a library reads the variables itself, and has no SOCKS."""
    chosen = _variable("https_proxy") or _variable("all_proxy")
    if not chosen.startswith("socks"):
        return ""
    return (
        " This download cannot use a SOCKS proxy: set https_proxy to an HTTP proxy, "
        "or list the host in no_proxy."
    )


def _variable(name: str) -> str:
    return os.environ.get(name, os.environ.get(name.upper(), "")).strip()


def _parse(name: str) -> SplitResult:
    text = _variable(name)
    with suppress(ValueError):
        url = urlsplit(text if "://" in text else f"http://{text}")
        # The proxy always looks names up, since a machine behind one often cannot.
        scheme = SOCKS if url.scheme == "socks5" else url.scheme
        if scheme in _PORTS and url.hostname:
            place = url.netloc if url.port else f"{url.netloc.rstrip(':')}:{_PORTS[scheme]}"
            # Git ends the password at its first @, and Python at its last.
            login, at, host = place.rpartition("@")
            return SplitResult(scheme, quote(login, safe="%:") + at + host, "", "", "")
    # Its text may hold a password.
    raise ServiceError(
        "bad-setting",
        f"{name} is not the URL of an HTTP or SOCKS5 proxy.",
        "Write it as http://HOST:PORT or socks5://HOST:PORT, or unset it.",
    )


def _covers(entry: str, host: str, port: int) -> bool:
    """An entry is `*`, an address, a range or a domain, and may end in a port."""
    entry = entry.rpartition("://")[2]
    if entry.count(":") == 1 or "]:" in entry:
        entry, _, only_port = entry.rpartition(":")
        if only_port != str(port):
            return False
    with suppress(ValueError):
        addresses = ipaddress.ip_network(entry.replace("[", "").replace("]", ""), strict=False)
        return ipaddress.ip_address(host) in addresses
    return entry == "*" or f".{host}".endswith(f".{entry.lstrip('*').strip('./')}")
