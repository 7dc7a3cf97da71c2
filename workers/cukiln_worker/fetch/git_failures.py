"""Reads from git's last words whose fault a failed fetch is. Its exit status is always 128."""

import re

from cukiln.core.problems import CukilnError, RefusedError
from cukiln.core.sources.urls import Url
from cukiln.network.retries import NetworkError, host_down, is_temporary
from cukiln.network.trust import TRUST_REMEDY
from cukiln_worker.fetch.network import CREDENTIALS_REMEDY

_STATUS = re.compile(r"(?:returned error:|RPC failed; HTTP) ([45]\d\d)")
# After these git also says that the other end hung up.
_REFUSED = re.compile(r"not our ref|unadvertised object|does not support|Permission denied")
_UNTRUSTED = re.compile(r"certificate (?:verif|problem)|SSL: no alternative certificate")
_NO_SSH = re.compile(r"ssh: (?:command )?not found|Host key verification failed")
_DOWN = re.compile(
    r"RPC failed; curl|(?:Could not|Couldn't|Failed to|unable to) (?:resolve|connect|look up)"
    r"|Connection (?:reset|refused|closed|timed out)|(?:Recv|Send) failure|Empty reply"
    r"|Operation (?:timed out|too slow)|transfer closed|early EOF|unexpected disconnect"
    r"|hung up unexpectedly|No route to host|Network is unreachable|Broken pipe"
    r"|non-properly terminated|SSL_ERROR_SYSCALL|unexpected eof|not closed cleanly"
    r"|(?:CONNECT tunnel failed, response|Received HTTP code) 5",
    re.IGNORECASE,
)


def fetch_failure(url: Url, said: str) -> CukilnError:
    cause = f"Git could not fetch {url}: {said}."
    if status := _STATUS.search(said):
        is_down = is_temporary(int(status[1]))
    else:
        is_down = bool(_DOWN.search(said)) and not _REFUSED.search(said)
    if _UNTRUSTED.search(said):
        return NetworkError("untrusted-host", cause, TRUST_REMEDY)
    if _NO_SSH.search(said):
        remedy = "Give the workers an ssh client, a key, and the host's key in known_hosts."
        return NetworkError("git-failed", cause, remedy)
    return host_down(cause) if is_down else RefusedError("git-failed", cause, CREDENTIALS_REMEDY)
