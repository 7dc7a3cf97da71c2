"""The REST API as methods. `request`, `stream` and `pages` reach any route that has none."""

import codecs
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from typing import TYPE_CHECKING, Any, Self, TypeVar
from urllib.parse import quote

from cukiln.client.document import Document
from cukiln.client.models import (
    Artifact,
    Build,
    NewToken,
    PackageIndex,
    PastTiming,
    PublishedWheel,
    Recipe,
    ResolvedRequest,
    Step,
    Timing,
    Token,
    Toolchain,
    Worker,
)
from cukiln.client.transport import ANSWER_SECONDS, Answer, Body, Query, Transport
from cukiln.core.problems import RefusedError

if TYPE_CHECKING:
    # Imported when they are used: making the classes would slow every cached build down.
    from cukiln.client.profiles import HeaderCosts, Profile, ProfileUnit, TimeTrace

PREFIX = "/api/v1"
PAGE_SIZE = 1000
LONG_POLL_SECONDS = 30
_QUIET_WAIT_SECONDS = 3
Model = TypeVar("Model", bound=Document)


class Client:
    def __init__(self, url: str, token: str | None = None) -> None:
        self.transport = Transport(url, token)
        self.url = self.transport.url
        self.resources = ExitStack()
        """Released when the client is closed."""
        self.resources.callback(self.transport.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.resources.close()

    def stream(
        self,
        method: str,
        path: str,
        *,
        query: Query | None = None,
        document: object = None,
        body: Body = None,
        headers: Mapping[str, str] | None = None,
        timeout: float | None = ANSWER_SECONDS,
    ) -> AbstractContextManager[Answer]:
        """`path` is below /api/v1. Send a JSON `document` or a raw `body`."""
        if document is not None:
            body = json.dumps(document).encode()
        kind = "application/octet-stream" if document is None else "application/json"
        headers = ({} if body is None else {"Content-Type": kind}) | dict(headers or {})
        return self.transport.open(
            method, PREFIX + path, query=query, body=body, headers=headers, timeout=timeout
        )

    def request(self, method: str, path: str, **options: Any) -> Any:
        """The answer's JSON, or None if it has no body. Takes the options of `stream`."""
        with self.stream(method, path, **options) as answer:
            return answer.json()

    def pages(self, model: type[Model], path: str, query: Query | None = None) -> Iterator[Model]:
        """Every item of a list, fetched a page at a time as it is needed."""
        query = {"limit": PAGE_SIZE, **(query or {})}
        while True:
            page = self.request("GET", path, query=query)
            yield from map(model.parse, page["items"])
            if not page["next"]:
                return
            query = {**query, "cursor": page["next"]}

    def version(self) -> str:
        """The service's version. Needs no token."""
        with self.transport.open("GET", "/healthz", timeout=10) as answer:
            return str(answer.json()["version"])

    def submit(self, *, wait: float = 0, idempotency_key: str | None = None, **asked: Any) -> Build:
        """Starts a build. The keywords are the fields of POST /builds: source, archs, flags…"""
        # With a key, a request that is sent again on a fresh connection starts no second build.
        headers = {"Idempotency-Key": idempotency_key or os.urandom(16).hex()}
        query = {"wait": wait or None}
        return Build.parse(
            self.request(
                "POST",
                "/builds",
                query=query,
                document=_given(asked),
                headers=headers,
                timeout=wait + ANSWER_SECONDS,
            )
        )

    def resolve(self, **asked: Any) -> ResolvedRequest:
        """A dry run of `submit`."""
        document = _given(asked) | {"dry_run": True}
        return ResolvedRequest.parse(self.request("POST", "/builds", document=document))

    def build(self, build_id: str, wait: float = 0) -> Build:
        """The build as soon as it is final, or as it stands after `wait` seconds."""
        return Build.parse(
            self.request(
                "GET",
                build_path(build_id),
                query={"wait": wait or None},
                timeout=wait + ANSWER_SECONDS,
            )
        )

    def wait(self, build_id: str, timeout: float = float("inf")) -> Build:
        """Like `build`, for any length of time."""
        deadline = time.monotonic() + timeout
        while True:
            build = self.build(
                build_id, max(0, min(LONG_POLL_SECONDS, deadline - time.monotonic()))
            )
            if build.is_final or time.monotonic() >= deadline:
                return build

    def builds(self, page_size: int = 100) -> Iterator[Build]:
        """Newest first."""
        return self.pages(Build, "/builds", {"limit": min(page_size, PAGE_SIZE)})

    def cancel(self, build_id: str) -> Build:
        return Build.parse(self.request("POST", f"{build_path(build_id)}/cancel"))

    def steps(self, build_id: str, state: str | None = None) -> Iterator[Step]:
        return self.pages(Step, f"{build_path(build_id)}/steps", {"state": state})

    def log(self, build_id: str, step: str | None = None, follow: bool = False) -> Iterator[str]:
        """The log, in pieces that need not end at a line."""
        query = {"step": step, "follow": "true" if follow else None}
        with self.stream("GET", f"{build_path(build_id)}/log", query=query, timeout=None) as answer:
            yield from codecs.iterdecode(answer.chunks(), "utf-8", "replace")

    def events(self, build_id: str) -> Iterator[Build | Step]:
        """The build whenever it changes, and each step that ran, until the build is final."""
        with self.stream("GET", f"{build_path(build_id)}/events") as answer:
            event, data = b"", list[bytes]()
            for line in answer.lines():
                name, colon, value = line.rstrip(b"\r\n").partition(b":")
                if name == b"event":
                    event = value.strip()
                elif name == b"data":
                    data.append(value)
                elif not name and not colon:
                    if event in (b"build", b"step"):
                        raw = json.loads(b"\n".join(data))
                        yield Build.parse(raw) if event == b"build" else Step.parse(raw)
                    event, data = b"", []

    def artifacts(self, build_id: str) -> Iterator[Artifact]:
        return self.pages(Artifact, f"{build_path(build_id)}/artifacts")

    def read_artifact(self, build_id: str, path: str) -> bytes:
        with self.stream("GET", f"{build_path(build_id)}/artifacts/{quote(path)}") as answer:
            return answer.read()

    def bench(self, build_id: str, against: str | None = None, variant: str | None = None) -> Build:
        """Starts a new build that runs this one's benchmarks. `against` is ID or ID:variant."""
        asked = _given({"against": against, "variant": variant})
        return Build.parse(
            self.request("POST", f"{build_path(build_id)}/benchmarks", document=asked)
        )

    def timings(self, build_id: str, search: str | None = None) -> Iterator[Timing]:
        return self.pages(Timing, f"{build_path(build_id)}/timings", {"search": search})

    def past_timings(self, build_id: str, number: int) -> Iterator[PastTiming]:
        """That timing's kernel through the project's builds, the oldest first."""
        return self.pages(PastTiming, f"{build_path(build_id)}/timings/{number}/history")

    def profile(self, build_id: str) -> "Profile":
        from cukiln.client.profiles import Profile

        return Profile.parse(self.request("GET", f"{build_path(build_id)}/profile"))

    def profile_units(self, build_id: str) -> Iterator["ProfileUnit"]:
        """The slowest first."""
        from cukiln.client.profiles import ProfileUnit

        return self.pages(ProfileUnit, f"{build_path(build_id)}/profile/units")

    def header_costs(self, build_id: str, most: int = PAGE_SIZE) -> "HeaderCosts":
        from cukiln.client.profiles import HeaderCosts

        path, query = f"{build_path(build_id)}/profile/headers", {"limit": min(most, PAGE_SIZE)}
        return HeaderCosts.parse(self.request("GET", path, query=query))

    def time_trace(self, build_id: str, unit: str) -> "TimeTrace":
        """Waits while a worker repeats the compile. `unit` is its step or its source."""
        from cukiln.client.profiles import TimeTrace

        path = f"{build_path(build_id)}/profile/time-trace"
        return TimeTrace.parse(when_ready(self, "GET", path, {"unit": unit}))

    def indexes(self) -> Iterator[PackageIndex]:
        return self.pages(PackageIndex, "/indexes")

    def published(self, index: str) -> Iterator[PublishedWheel]:
        return self.pages(PublishedWheel, f"/indexes/{_segment(index)}/wheels")

    def recipes(self) -> Iterator[Recipe]:
        return self.pages(Recipe, "/recipes")

    def toolchains(self) -> Iterator[Toolchain]:
        return self.pages(Toolchain, "/toolchains")

    def workers(self) -> Iterator[Worker]:
        return self.pages(Worker, "/workers")

    def tokens(self) -> Iterator[Token]:
        return self.pages(Token, "/tokens")

    def create_token(self, name: str, role: str, expires_in_days: int | None = None) -> NewToken:
        asked = _given({"name": name, "role": role, "expires_in_days": expires_in_days})
        return NewToken.parse(self.request("POST", "/tokens", document=asked))

    def revoke_token(self, token_id: str) -> None:
        self.request("DELETE", f"/tokens/{_segment(token_id)}")


def when_ready(
    client: Client,
    method: str,
    path: str,
    query: Query | None = None,
    *,
    notify: Callable[[str], None] = lambda message: None,
) -> Any:
    """Repeats a request for as long as its answer is pending on a worker."""
    wait = _QUIET_WAIT_SECONDS
    while True:
        answer = client.request(method, path, query={**(query or {}), "wait": wait})
        if answer["status"] != "pending":
            return answer
        if wait == _QUIET_WAIT_SECONDS:
            notify("Waiting for a worker to run the toolchain…")
        wait = LONG_POLL_SECONDS


def build_path(build_id: str) -> str:
    return f"/builds/{_segment(build_id)}"


def _segment(name: str) -> str:
    if not name.strip("."):
        raise RefusedError("bad-id", f"{name!r} is not an id.", "Give the id, or its start.")
    return quote(name, safe="", errors="replace")


def _given(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
