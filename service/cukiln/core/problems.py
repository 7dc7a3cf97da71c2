"""What went wrong and how to fix it. Errors are raised anywhere and caught once, at the edge."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from http import HTTPStatus
from typing import ClassVar, Literal

from cukiln.core.described import DESCRIBED

Severity = Literal["error", "warning"]
UNSTABLE_BYTES = "unstable-bytes"
"""The code of the warning that a rebuild may give other bytes. A verification repeats it."""


@dataclass(frozen=True)
class Problem:
    """An error or warning that is recorded on a build."""

    __pydantic_config__ = DESCRIBED

    severity: Severity
    """An error fails the build, and a warning does not."""
    code: str
    """A stable name for programs, such as `extra-archs`."""
    message: str
    """What is wrong."""
    remedy: str = ""
    """What to do about it. It may be empty."""
    step: str | None = None
    """The name of the step that it is about, if any."""


class CukilnError(Exception):
    """A failure with a stable code, a cause and a remedy."""

    http_status: ClassVar[int] = 500
    exit_status: ClassVar[int] = 3

    def __init__(self, code: str, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause} {remedy}".strip())
        self.code = code
        self.cause = cause
        self.remedy = remedy

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.code, self.cause, self.remedy)

    def document(self, status: int | None = None) -> dict[str, object]:
        """The error as an RFC 9457 problem document."""
        status = status or self.http_status
        fields = {
            "type": f"urn:cukiln:problem:{self.code}",
            "title": HTTPStatus(status).phrase,
            "detail": f"{self.cause} {self.remedy}".strip(),
            "code": self.code,
            "cause": self.cause,
            "remedy": self.remedy,
        }
        texts = {name: text.encode(errors="replace").decode() for name, text in fields.items()}
        return {**texts, "status": status}

    def problem(self) -> Problem:
        return Problem("error", self.code, self.cause, self.remedy)


class ServiceError(CukilnError):
    """The fault is the service's or the machine's, not the request's."""

    http_status = 503


class RefusedError(CukilnError):
    """The request cannot be served as it stands."""

    http_status = 422
    exit_status = 2


class TooLargeError(RefusedError):
    http_status = 413


class NotFoundError(RefusedError):
    http_status = 404


class ConflictError(RefusedError):
    http_status = 409


class UnauthorizedError(RefusedError):
    http_status = 401


class ForbiddenError(RefusedError):
    http_status = 403


class TooManyError(RefusedError):
    """The same request may succeed after `retry_after` seconds."""

    http_status = 429

    def __init__(self, code: str, cause: str, remedy: str = "", retry_after: int = 1) -> None:
        super().__init__(code, cause, remedy)
        self.retry_after = retry_after


def suggest(word: str, known: Iterable[str]) -> str:
    """A remedy that names the nearest known word, or else lists them."""
    by_folded = {name.casefold(): name for name in sorted(known)}
    nearest = get_close_matches(word.casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean {by_folded[nearest[0]]}?"
    return f"Choose from: {', '.join(by_folded.values())}." if by_folded else "Remove it."
