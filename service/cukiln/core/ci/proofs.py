"""Checks that a delivery comes from whoever has the project's secret.

The forge is taken from the project's settings and not from the headers, as Gitea sends GitHub's.
"""

import base64
import hmac
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import unquote_to_bytes

from cukiln.core.ci.events import Forge
from cukiln.core.digest import digest_of
from cukiln.core.problems import UnauthorizedError

MOST_CLOCK_SKEW = 300
_SIGNATURE_HEADERS = {
    Forge.GITHUB: "X-Hub-Signature-256",
    Forge.GITLAB: "X-Gitlab-Token or webhook-signature",
    Forge.GITEA: "X-Gitea-Signature",
}
_IDS = {
    Forge.GITHUB: ("x-github-delivery",),
    Forge.GITLAB: ("webhook-id", "idempotency-key", "x-gitlab-event-uuid"),
    Forge.GITEA: ("x-gitea-delivery", "x-forgejo-delivery"),
}
_EVENTS = {
    Forge.GITHUB: ("x-github-event",),
    Forge.GITLAB: ("x-gitlab-event",),
    Forge.GITEA: ("x-gitea-event", "x-forgejo-event"),
}


@dataclass(frozen=True, repr=False)
class Hook:
    """One request of a forge."""

    forge: Forge
    headers: Mapping[str, str]
    """By lower-case name."""
    body: bytes

    @cached_property
    def payload(self) -> bytes:
        """The JSON, bare or in a form. Content-Type is ignored: `curl -d` always says form."""
        if not self.body.startswith(b"payload="):
            return self.body
        field = self.body.removeprefix(b"payload=").partition(b"&")[0]
        return unquote_to_bytes(field.replace(b"+", b" "))

    @property
    def event_name(self) -> str:
        return self._first(_EVENTS[self.forge])

    @property
    def delivery_id(self) -> str:
        return self._first(_IDS[self.forge])

    @property
    def key(self) -> str:
        """The same for a redelivery. Gitea gives that a new id, but sends the same body."""
        by_id = self.forge != Forge.GITEA and self.delivery_id
        return by_id or digest_of(self.body)

    def check(self, secret: str, now: float) -> None:
        for given, expected in self._given_and_expected(secret.encode(), now):
            if given and hmac.compare_digest(given.encode("latin-1", "replace"), expected):
                return
        raise UnauthorizedError(
            "bad-proof",
            f"A delivery was refused: its {_SIGNATURE_HEADERS[self.forge]} is missing or does not "
            "match.",
            f"Give the webhook the project's secret, and check that the forge is {self.forge}. "
            "Then redeliver the webhook from the forge.",
        )

    def _given_and_expected(self, secret: bytes, now: float) -> Iterator[tuple[str, bytes]]:
        def signed(content: bytes) -> bytes:
            return hmac.digest(secret, content, "sha256").hex().encode()

        if self.forge == Forge.GITHUB:
            yield self._first(("x-hub-signature-256",)), b"sha256=" + signed(self.body)
        elif self.forge == Forge.GITEA:
            if given := self._first(("x-gitea-signature", "x-forgejo-signature")):
                yield given, signed(self.payload)
        else:
            yield self.headers.get("x-gitlab-token", ""), secret
            yield from self._standard_signatures(secret, now)

    def _standard_signatures(self, secret: bytes, now: float) -> Iterator[tuple[str, bytes]]:
        """GitLab's signing token, which follows Standard Webhooks."""
        with suppress(KeyError, ValueError, OverflowError):
            sent = self.headers["webhook-timestamp"]
            if abs(now - int(sent)) > MOST_CLOCK_SKEW:
                return
            if secret.startswith(b"whsec_"):
                secret = base64.b64decode(secret.removeprefix(b"whsec_"), validate=True)
            content = f"{self.headers['webhook-id']}.{sent}.".encode() + self.body
            expected = b"v1," + base64.b64encode(hmac.digest(secret, content, "sha256"))
            for given in self.headers["webhook-signature"].split():
                yield given, expected

    def _first(self, names: tuple[str, ...]) -> str:
        return next(filter(None, map(self.headers.get, names)), "")[:200]
