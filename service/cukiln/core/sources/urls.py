"""Which URLs may be fetched, and which credential goes with each."""

import base64
import ipaddress
import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote, urlsplit

from cukiln.core.problems import RefusedError

PUBLIC_HTTPS = "https://"
MAX_URL_LENGTH = 8192
Resolver = Callable[[str], Sequence[str]]
"""A host name's addresses."""

_PORTS = {"https": 443, "http": 80, "ssh": 22, "git": 9418, "file": 0}
_SCP = re.compile(r"(\w[\w.-]*@[\w.-]+):(?!//)/?(.*)")
_HOST = re.compile(r"[a-z0-9_][a-z0-9_.-]*|[0-9a-f:.]+")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


@dataclass(frozen=True)
class Url:
    text: str = field(repr=False)
    scheme: str
    host: str
    port: int
    parts: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        """Refuses what two parsers might read differently. No error repeats the text."""
        spelt = f"file://{text}" if text.startswith("/") else text
        if scp := _SCP.fullmatch(text):
            spelt = f"ssh://{scp[1]}/{scp[2]}"
        if len(text) > MAX_URL_LENGTH or "\\" in text or not text.isprintable():
            raise _bad("is too long, or contains a backslash or a control character")
        try:
            split = urlsplit(spelt)
            host, port = split.hostname or "", split.port
        except ValueError:
            raise _bad("has a malformed host or port") from None
        if split.scheme not in _PORTS or not spelt.startswith(f"{split.scheme}://"):
            raise _bad("does not start with https://, http://, ssh://, git:// or file://")
        if "@" in split.netloc and not (
            split.scheme == "ssh" and re.fullmatch(r"\w[\w.-]*@[^@]+", split.netloc)
        ):
            raise RefusedError(
                "credentials-in-url",
                "The URL contains a user name or password, which would be stored with the build.",
                "Take it out, and set CUKILN_GIT_CREDENTIALS=PREFIX=USER:TOKEN on the service.",
            )
        if not (host == "" if split.scheme == "file" else _HOST.fullmatch(host)):
            raise _bad("has a malformed host or port")
        # Only HTTP ends a path at ? or #.
        path = (
            split.path
            if split.scheme in ("http", "https")
            else spelt.partition("://")[2].partition("/")[2]
        )
        parts = tuple(filter(None, re.split(r"[/\\]", unquote(path))))
        if any(part.partition(";")[0] in (".", "..") for part in parts):
            raise _bad("has `.` or `..` in its path")
        return cls(text, split.scheme, host, port or _PORTS[split.scheme], parts)

    def __str__(self) -> str:
        """Without the query, where signed links keep their secret."""
        return self.text.partition("?")[0]

    @property
    def is_http(self) -> bool:
        return self.scheme in ("http", "https")

    @property
    def over_https(self) -> "Url":
        """Where forges serve the repository of an ssh or git URL."""
        if self.scheme not in ("ssh", "git"):
            return self
        return Url.parse(f"https://{self.host}/{'/'.join(self.parts)}")

    def is_under(self, prefix: "Url", *, on_any_port: bool = False) -> bool:
        """By whole names, so that /org covers /org/x and /org.git, and never /org-evil."""
        if (self.scheme, self.host) != (prefix.scheme, prefix.host):
            return False
        if self.port != prefix.port and not on_any_port:
            return False
        return _bare(self.parts[: len(prefix.parts)]) == _bare(prefix.parts)

    def relative(self, other: str) -> "Url":
        """A submodule's URL, which may start with ./ or ../."""
        if not other.startswith(("./", "../")):
            return Url.parse(other)
        split = re.fullmatch(r"(\w+://[^/]*|[^/]*:|)(.*)", str(self))
        assert split is not None
        return Url.parse(split[1] + posixpath.normpath(f"{split[2] or '/'}/{other}"))


class AllowList:
    """A named host is trusted wherever it is; a bare scheme covers only public addresses."""

    def __init__(self, setting: str | None) -> None:
        entries = _entries(setting) or [PUBLIC_HTTPS]
        self._public = {entry[:-3] for entry in entries if entry in ("http://", PUBLIC_HTTPS)}
        self._prefixes = [
            (_prefix("ALLOW", entry), bool(re.fullmatch(r"\w+://([^/:]+|\[[^/]+\]):?", entry)))
            for entry in entries
            if entry not in ("http://", PUBLIC_HTTPS)
        ]

    def covers(self, url: Url) -> bool:
        """As far as can be told without looking its host up."""
        return self._names(url) or (url.scheme in self._public and not _is_local_name(url.host))

    def check(self, url: Url, resolver: Resolver | None = None) -> Sequence[str]:
        """Returns the addresses that were judged, which are the only ones to connect to."""
        if not self.covers(url):
            raise _not_allowed(url, "is not on this service's allow-list")
        if resolver is None or self._names(url):
            return ()
        addresses = resolver(url.host)
        if not addresses:
            raise RefusedError(
                "unknown-host", f"The host of {url} was not found.", "Correct the URL."
            )
        if not all(map(is_public, addresses)):
            raise _not_allowed(url, "leads to a private address")
        return addresses

    def _names(self, url: Url) -> bool:
        return any(url.is_under(prefix, on_any_port=loose) for prefix, loose in self._prefixes)


class Credentials:
    def __init__(self, setting: str | None = None) -> None:
        self._headers: list[tuple[Url, str]] = []
        for entry in _entries(setting):
            prefix, _, secret = entry.partition("=")
            if not secret or not secret.isprintable():
                raise _bad_setting("CREDENTIALS", "an entry is not PREFIX=USER:TOKEN")
            pair = secret if ":" in secret else f"x-access-token:{secret}"
            header = f"Basic {base64.b64encode(pair.encode()).decode()}"
            self._headers.append((_prefix("CREDENTIALS", prefix), header))
        self._headers.sort(key=lambda entry: -len(entry[0].parts))

    def authorization(self, url: Url) -> str | None:
        """The header's value for the longest prefix that covers the URL."""
        return next((header for prefix, header in self._headers if url.is_under(prefix)), None)


def is_public(address: str) -> bool:
    parsed = ipaddress.ip_address(address)
    if isinstance(parsed, ipaddress.IPv6Address):
        inner = parsed.ipv4_mapped or parsed.sixtofour
        if inner or parsed in _NAT64:
            return is_public(str(inner or ipaddress.IPv4Address(parsed.packed[-4:])))
        if parsed.is_site_local:
            return False
    return parsed.is_global and not (parsed.is_multicast or parsed.is_reserved)


def _is_local_name(host: str) -> bool:
    try:
        return not is_public(host)
    except ValueError:
        # Resolvers read 127.1 and 0x7f000001 as addresses.
        last = host.rstrip(".").rpartition(".")[2]
        return re.fullmatch(r"localhost|\d+|0x[0-9a-f]*", last) is not None


def _bare(parts: tuple[str, ...]) -> str:
    return "/".join(parts).removesuffix(".git")


def _entries(setting: str | None) -> list[str]:
    return [entry.strip() for entry in re.split(r"[,\n]", setting or "") if entry.strip()]


def _prefix(setting: str, text: str) -> Url:
    try:
        return Url.parse(text)
    except RefusedError as error:
        raise _bad_setting(setting, f"a prefix is not a plain URL. {error.cause[:-1]}") from None


def _bad_setting(name: str, reason: str) -> RefusedError:
    return RefusedError(
        "bad-setting", f"CUKILN_GIT_{name} is not valid: {reason}.", "Correct or unset it."
    )


def _bad(reason: str) -> RefusedError:
    return RefusedError("bad-url", f"The URL {reason}.", "Write it as https://HOST/PATH.")


def _not_allowed(url: Url, reason: str) -> RefusedError:
    return RefusedError(
        "url-not-allowed",
        f"{str(url)[:500]} {reason}.",
        "Add its prefix to CUKILN_GIT_ALLOW on the service and its workers; by default only "
        "public https hosts are allowed.",
    )
