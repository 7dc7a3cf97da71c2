"""Posts statuses and comments to a forge, and says whether a failure is worth another try."""

import time
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any, NamedTuple, Self

import httpx

from cukiln import __version__
from cukiln.core.ci import addresses
from cukiln.core.ci.events import Forge
from cukiln.core.ci.project import ProjectSettings
from cukiln.core.problems import Problem
from cukiln.core.states import BuildStatus
from cukiln.network.http_clients import http_client
from cukiln.network.retries import HostDownError, failure_of
from cukiln.network.statuses import is_temporary, retry_after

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
    BuildStatus.ERROR: ("error", "canceled"),
    BuildStatus.CANCELLED: ("error", "canceled"),
}
"""On GitHub and Gitea, and on GitLab. That has no `error`, and its `skipped` may allow a merge."""
_TOKEN_NEEDS = {
    Forge.GITHUB: "write access to the repository's commit statuses and pull requests",
    Forge.GITLAB: "the scope `api`, and a role that may push to the branch",
    Forge.GITEA: "the scopes `write:repository` and `write:issue`, and write access",
}


class Status(NamedTuple):
    context: str
    state: BuildStatus
    description: str
    link: str

    def fields(self, forge: Forge) -> dict[str, object]:
        return {
            "state": _STATES[self.state][forge == Forge.GITLAB],
            "name" if forge == Forge.GITLAB else "context": self.context,
            "description": self.description[:LONGEST_DESCRIPTION],
            "target_url": self.link,
        }


class ForgeError(Exception):
    def __init__(
        self, cause: str, status: int = 0, pause: float | None = None, remedy: str = ""
    ) -> None:
        super().__init__(cause)
        self.status = status
        """0 if it gave no usable answer."""
        self.pause = pause
        """The seconds that a rate limit asks for."""
        self.remedy = remedy

    @property
    def is_transient(self) -> bool:
        """GitLab answers 409 while another status of the same commit is being written."""
        is_limited = self.pause is not None
        return is_limited or self.status in (0, HTTPStatus.CONFLICT) or is_temporary(self.status)

    def problem(self, forge: Forge) -> Problem:
        """For the project's admin."""
        code, cause, replay = "forge-refused", str(self), "then replay the deliveries that failed."
        remedy = f"Check the project's repository and API address, {replay}"
        if self.pause is not None and self.status < HTTPStatus.INTERNAL_SERVER_ERROR:
            until = time.strftime("%H:%M", time.gmtime(time.time() + self.pause))
            code, cause = "rate-limited", f"The forge's rate limit holds until {until} UTC."
            remedy = "Statuses are sent after that. If it recurs, give the project its own token."
        elif self.is_transient:
            code = "forge-down"
            remedy = self.remedy or "It is tried again. If the forge is up, check its API address."
        elif self.status == HTTPStatus.UNAUTHORIZED:
            code, cause = "token-refused", "The forge says that the token is wrong or has expired."
            remedy = f"Give the project a new forge token, {replay}"
        elif self.status in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
            # Forges answer 404 for a private repository that a token may not see.
            code = "token-not-enough"
            cause = f"The forge does not let the token post: it answered {self.status}."
            remedy = f"The token needs {_TOKEN_NEEDS[forge]}. Check that and the URL, {replay}"
        return Problem("error", code, cause, remedy)


class ForgeClient:
    """It follows no redirect and no link, so the token goes to one address only."""

    def __init__(self, project: ProjectSettings, token: str) -> None:
        self._forge, self._token = project.forge, token
        self._is_gitlab = project.forge == Forge.GITLAB
        self._root = addresses.api_root(project)
        self._repository = addresses.repository_api(project)
        headers = {"User-Agent": f"cukiln/{__version__}"}
        headers["Authorization"] = (
            f"{'token' if project.forge == Forge.GITEA else 'Bearer'} {token}"
        )
        if project.forge == Forge.GITHUB:
            headers["Accept"] = "application/vnd.github+json"
        self._http = http_client(headers=headers, timeout=ANSWER_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def set_status(self, commit: str, status: Status) -> None:
        """Not for GitLab, where a status needs a pipeline."""
        self.call("POST", f"statuses/{commit}", json=status.fields(self._forge))

    def add_comment(self, number: str, body: str) -> int:
        return _id_of(self.call("POST", self._comments(number), json={"body": body}))

    def edit_comment(self, number: str, comment: int, body: str) -> bool:
        """False if someone has deleted it."""
        folder = self._comments(number) if self._is_gitlab else "issues/comments"
        try:
            method = "PUT" if self._is_gitlab else "PATCH"
            self.call(method, f"{folder}/{comment}", json={"body": body})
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
            response = self._request("GET", self._comments(number), params=query)
            comments = _json_of(response)
            if not isinstance(comments, list):
                raise ForgeError("The forge's answer is not a list of comments.")
            yield from (each for each in comments if isinstance(each, dict))
            # A short page is not the last: GitLab drops hidden notes from a page once it is cut.
            if "next" not in response.links and not response.headers.get("x-next-page"):
                return

    def _comments(self, number: str) -> str:
        return f"merge_requests/{number}/notes" if self._is_gitlab else f"issues/{number}/comments"

    def call(self, method: str, path: str, project: int | None = None, **options: Any) -> Any:
        """`project` is the id of another project on the same GitLab."""
        return _json_of(self._request(method, path, project, **options))

    def _request(
        self, method: str, path: str, project: int | None = None, **options: Any
    ) -> httpx.Response:
        base = f"{self._root}/projects/{project}" if project else self._repository
        try:
            response = self._http.request(method, f"{base}/{path}", **options)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            failure = failure_of(error, "The forge's API")
            # A proxy or a certificate needs its own remedy; that of a silent host is for builds.
            remedy = "" if isinstance(failure, HostDownError) else failure.remedy
            raise ForgeError(failure.cause, remedy=remedy) from None
        if not response.is_success:
            said = " ".join(response.text.replace(self._token, "…")[:300].replace("\0", "").split())
            cause = f"The forge answered {response.status_code} to {method} {path}: {said}"
            if response.is_redirect:
                cause = "The forge redirects: correct the project's repository or API address."
            raise ForgeError(cause, response.status_code, _pause(response))
        return response


def _json_of(response: httpx.Response) -> Any:
    try:
        return response.json()
    except ValueError:
        raise ForgeError("The forge's answer is not JSON: check its API address.") from None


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
    seconds = retry_after(headers.get("retry-after"))
    if seconds is None and is_limited:
        reset = headers.get("x-ratelimit-reset") or headers.get("ratelimit-reset", "")
        seconds = float(reset) - time.time() if is_spent and reset.isdecimal() else DEFAULT_PAUSE
    return None if seconds is None else min(max(seconds, 0), LONGEST_PAUSE)
