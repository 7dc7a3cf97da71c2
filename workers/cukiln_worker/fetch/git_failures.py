"""Classifies a failed fetch by git's last lines of output, as its exit status is always 128."""

import re
from http import HTTPStatus

from cukiln.core.problems import CukilnError, RefusedError
from cukiln.core.sources.urls import Url
from cukiln.network.retries import HostDownError, NetworkError, host_down, proxy_refusal
from cukiln.network.statuses import is_temporary
from cukiln.network.trust import TRUST_REMEDY
from cukiln_worker.fetch.network import CREDENTIALS_REMEDY

_STATUS = re.compile(r"(?:returned error:|RPC failed; HTTP) ([45]\d\d)")
# After these git also says that the other end hung up.
_REFUSED = re.compile(r"not our ref|unadvertised object|does not support|Permission denied")
_UNTRUSTED = re.compile(r"certificate (?:verif|problem)|SSL: no alternative certificate")
_TUNNEL_STATUS = r"(?:CONNECT tunnel failed, response|Received HTTP code) "
_PROXY_REFUSED = re.compile(rf"{_TUNNEL_STATUS}40[37]|(?:returned error:|RPC failed; HTTP) 407")
_NO_SSH = re.compile(r"ssh: (?:command )?not found|Host key verification failed")
_DOWN = re.compile(
    r"RPC failed; curl|(?:Could not|Couldn't|Failed to|unable to) (?:resolve|connect|look up)"
    r"|Connection (?:reset|refused|closed|timed out)|(?:Recv|Send) failure|Empty reply"
    r"|Operation (?:timed out|too slow)|transfer closed|end of response with"
    r"|No route to host|Network is unreachable|Broken pipe"
    r"|non-properly terminated|SSL_ERROR_SYSCALL|unexpected eof|not closed cleanly"
    rf"|{_TUNNEL_STATUS}5",
    re.IGNORECASE,
)
_BROKE_OFF = re.compile(r"early EOF|unexpected disconnect|hung up unexpectedly")


class BrokeOffError(HostDownError):
    """A 500, or a silent end. Some servers that are up refuse a kind of fetch in this way."""


def fetch_failure(url: Url, said: str) -> CukilnError:
    cause = f"Git could not fetch {url}: {said}."
    if _UNTRUSTED.search(said):
        return NetworkError("untrusted-host", cause, TRUST_REMEDY)
    if _PROXY_REFUSED.search(said):
        return proxy_refusal(url, said)
    if _NO_SSH.search(said):
        remedy = "Give the workers an ssh client, an ssh key, and the host's key in known_hosts."
        return NetworkError("git-failed", cause, remedy)
    outage = _outage_in(said)
    if outage is None:
        return RefusedError("git-failed", cause, CREDENTIALS_REMEDY)
    down = host_down(cause)
    return outage(down.code, down.cause, down.remedy)


def _outage_in(said: str) -> type[HostDownError] | None:
    """The kind of outage that git describes, or None if the server refused the request."""
    if found := _STATUS.search(said):
        if (status := int(found[1])) == HTTPStatus.INTERNAL_SERVER_ERROR:
            return BrokeOffError
        return HostDownError if is_temporary(status) else None
    if _REFUSED.search(said):
        return None
    if _DOWN.search(said):
        return HostDownError
    return BrokeOffError if _BROKE_OFF.search(said) else None
