"""Posts statuses and comments to a forge, and says whether a failure is worth another try."""

import logging
import ssl
import time
from collections.abc import Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cache
from http import HTTPStatus
from typing import Any, Self

import httpx

from cukiln import __version__
from cukiln.core.ci import addresses
from cukiln.core.ci.events import Event, Forge
from cukiln.core.ci.project import ProjectSettings
from cukiln.core.states import BuildStatus

ANSWER_SECONDS = 15
LONGEST_DESCRIPTION = 140
DEFAULT_PAUSE = 60
LONGEST_PAUSE = 3600
_PAGE_SIZE = 100
_MOST_PAGES = 50
_STATES = {
    BuildStatus.QUEUED: ("pending", "pending"),
    BuildStatus.SUCCEEDED: ("success", "success"),
    BuildStatus.FAILED: ("failure", "failed"),
    BuildStatus.ERROR: ("error", "failed"),
    BuildStatus.CANCELLED: ("error", "canceled"),
}
"""On GitHub and Gitea, and on GitLab."""
_TRANSIENT = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.CONFLICT)

logging.getLogger("httpx").setLevel(logging.WARNING)


class ForgeError(Exception):
    def __init__(self, cause: str, status: int = 0, pause: float | None = None) -> None:
        super().__init__(cause)
        self.status = status
        """0 if it gave no usable answer."""
        self.pause = pause
        """The seconds that a rate limit asks for."""

    @property
    def is_transient(self) -> bool:
        return self.pause is not None or self.status in _TRANSIENT or not 300 <= self.status < 500


class ForgeClient:
    """It follows no redirect and no link, so the token goes to one address only."""

    def __init__(self, project: ProjectSettings, token: str) -> None:
        self._forge, self._token = project.forge, token
        self._is_gitlab = project.forge == Forge.GITLAB
        self._repository = addresses.repository_api(project)
        headers = {"User-Agent": f"cukiln/{__version__}"}
        headers["Authorization"] = (
            f"{'token' if project.forge == Forge.GITEA else 'Bearer'} {token}"
        )
        if project.forge == Forge.GITHUB:
            headers["Accept"] = "application/vnd.github+json"
        self._http = httpx.Client(headers=headers, timeout=ANSWER_SECONDS, verify=_ssl_context())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def set_status(
        self, event: Event, context: str, status: BuildStatus, description: str, link: str
    ) -> None:
        fields = {
            "state": _STATES[status][self._is_gitlab],
            "name" if self._is_gitlab else "context": context,
            "description": description[:LONGEST_DESCRIPTION],
            "target_url": link,
        }
        if self._is_gitlab:
            fields["ref"] = _gitlab_ref(event)
        try:
            self._call("POST", f"statuses/{event.commit}", json=fields)
        except ForgeError as error:
            # GitLab refuses a state that the status already has.
            if not (self._is_gitlab and "Cannot transition status" in str(error)):
                raise

    def add_comment(self, number: str, body: str) -> int:
        return _id_of(self._call("POST", self._comments(number), json={"body": body}))

    def edit_comment(self, number: str, comment: int, body: str) -> bool:
        """False if someone has deleted it."""
        folder = self._comments(number) if self._is_gitlab else "issues/comments"
        try:
            method = "PUT" if self._is_gitlab else "PATCH"
            self._call(method, f"{folder}/{comment}", json={"body": body})
        except ForgeError as error:
            if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
                raise
            return False
        return True

    def find_comment(self, number: str, start: str) -> int | None:
        """The oldest comment that begins with `start`. A later one would be someone's copy."""
        comments = self._all_comments(number)
        return min(
            (_id_of(c) for c in comments if str(c.get("body")).startswith(start)), default=None
        )

    def _all_comments(self, number: str) -> Iterator[dict[str, Any]]:
        for page in range(1, _MOST_PAGES + 1):
            query = {"per_page": _PAGE_SIZE, "page": page}
            comments = self._call("GET", self._comments(number), params=query)
            if not isinstance(comments, list):
                raise ForgeError("The forge's answer is no list of comments.")
            yield from (each for each in comments if isinstance(each, dict))
            # Gitea gives them all at once.
            if len(comments) < _PAGE_SIZE or self._forge == Forge.GITEA:
                return

    def _comments(self, number: str) -> str:
        return f"merge_requests/{number}/notes" if self._is_gitlab else f"issues/{number}/comments"

    def _call(self, method: str, path: str, **options: Any) -> Any:
        try:
            response = self._http.request(method, f"{self._repository}/{path}", **options)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            # A protocol error may quote a header.
            reason = error if isinstance(error, httpx.NetworkError) else type(error).__name__
            raise ForgeError(f"The forge did not answer: {reason}.") from None
        if not response.is_success:
            said = " ".join(response.text.replace(self._token, "…")[:300].replace("\0", "").split())
            cause = f"The forge answered {response.status_code} to {method} {path}: {said}"
            if response.is_redirect:
                cause = "The forge redirects: correct the project's repository or API address."
            raise ForgeError(cause, response.status_code, _pause(response))
        try:
            return response.json()
        except ValueError:
            raise ForgeError("The forge's answer is not JSON: check its API address.") from None


def _gitlab_ref(event: Event) -> str:
    """Without one, GitLab answers 404 for a commit that is on none of its branches."""
    if event.kind != "pull":
        return event.name
    # A fork's branch may have the name of one of the project's own.
    return event.ref(Forge.GITLAB) if event.from_fork else event.source_branch


@cache
def _ssl_context() -> ssl.SSLContext:
    """Cached, since loading the CA certificates takes longer than sending a notice."""
    return httpx.create_ssl_context()


def _id_of(comment: Any) -> int:
    if not isinstance(comment, dict) or not isinstance(comment.get("id"), int):
        raise ForgeError("The forge's answer names no comment.")
    return int(comment["id"])


def _pause(response: httpx.Response) -> float | None:
    """GitHub reports a rate limit as 403 or 429, and not always in a header."""
    headers, status = response.headers, response.status_code
    is_spent = "0" in (headers.get("x-ratelimit-remaining"), headers.get("ratelimit-remaining"))
    is_limited = status == HTTPStatus.TOO_MANY_REQUESTS or (
        status == HTTPStatus.FORBIDDEN and (is_spent or "rate limit" in response.text.lower())
    )
    seconds: float | None = DEFAULT_PAUSE if is_limited else None
    with suppress(KeyError, ValueError, OverflowError):
        if asked := headers.get("retry-after"):
            is_delay = asked.isdigit()
            seconds = (
                int(asked) if is_delay else parsedate_to_datetime(asked).timestamp() - time.time()
            )
        elif is_limited and is_spent:
            reset = headers.get("x-ratelimit-reset") or headers["ratelimit-reset"]
            seconds = int(reset) - time.time()
    return None if seconds is None else min(max(seconds, 0), LONGEST_PAUSE)
