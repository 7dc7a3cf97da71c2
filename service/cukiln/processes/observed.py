"""Middleware that counts, logs and audits every request to the API and the dashboard."""

import logging
import re
import time
from http import HTTPMethod

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, QueryParams
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cukiln import logs
from cukiln.app.access import audit
from cukiln.app.access.quotas import Rates
from cukiln.app.engine import tallies
from cukiln.app.monitoring.readiness import Readiness
from cukiln.app.service import Service
from cukiln.processes.traffic import Traffic

_READING = ("GET", "HEAD", "OPTIONS")
# These POSTs only ask or upload; the build that follows is what counts.
_NOT_AUDITED = re.compile(
    r"/api/v1/(sources(/\w+)?|recipes/flags|builds/\w+/artifacts/pack)|/new/(preview|upload)"
)
# A cached build would wait for these entries, so they are written after the answer.
_AUDITED_LATE = ("/api/v1/builds", "/api/v1/sign-in-codes")
_BUILD = re.compile(r"/builds/([a-z0-9]{3,32})\b")
_LONGEST_PATH = 500

log = logging.getLogger(__name__)


class Observed:
    def __init__(self, app: ASGIApp, service: Service, traffic: Traffic) -> None:
        self._app = app
        self._service = service
        self._traffic = traffic
        rates = Rates(service.settings.requests_per_minute)
        self._shared = {"traffic": traffic, "rates": rates, "readiness": Readiness(service)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        scope.setdefault("state", {}).update(self._shared)
        call, began = audit.Call(), time.time()
        audit.current.set(call)
        named = _BUILD.search(scope["path"])
        logs.context.set({"build": named[1]} if named else None)
        entry = None

        async def watched(message: Message) -> None:
            nonlocal entry
            if message["type"] == "http.response.start":
                if visitor := scope["state"].get("visitor"):
                    call.token = visitor.token
                location = Headers(raw=message.get("headers", [])).get("location", "")
                if (made := _BUILD.search(location)) and not (named and named[1] == made[1]):
                    call.subject = f"build {made[1]}"
                    logs.context.set({"build": made[1]})
                self._count_and_log(scope, call, message["status"], time.time() - began)
                entry = _audit_entry(scope, call, message["status"], began)
                if entry and scope["path"] not in _AUDITED_LATE:
                    await self._record(entry)
                    entry = None
            await send(message)

        try:
            await self._app(scope, receive, watched)
        finally:
            if entry:
                await self._record(entry)

    def _count_and_log(self, scope: Scope, call: audit.Call, status: int, seconds: float) -> None:
        # Labels have a fixed set of values, or any caller could create unlimited metric series.
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
        amounts: tallies.Amounts = {("http_requests", f"{method} {_route(scope)} {status}"): 1}
        if "wait" not in QueryParams(scope["query_string"]):
            amounts |= tallies.observed("http_response_seconds", seconds)
        self._traffic.count(amounts)
        is_routine = method in _READING and status < 400
        fields = {
            "method": method,
            "path": scope["path"][:_LONGEST_PATH],
            "status": status,
            "seconds": round(seconds, 4),
            "token": call.token and call.token.id,
        }
        log.log(logging.DEBUG if is_routine else logging.INFO, "Answered", extra=fields)

    async def _record(self, entry: dict[str, object]) -> None:
        try:
            await run_in_threadpool(audit.record, self._service, entry)
        except Exception as error:
            log.error("The audit trail lacks %s: %s", entry, error)


def _route(scope: Scope) -> str:
    return getattr(scope.get("endpoint"), "__name__", "other")


def _audit_entry(
    scope: Scope, call: audit.Call, status: int, at: float
) -> dict[str, object] | None:
    """None without a token or past its limit, so that nobody can fill the database with these."""
    changes = scope["method"] not in _READING and not _NOT_AUDITED.fullmatch(scope["path"])
    if call.token is None or status == 429 or not (changes or status == 403):
        return None
    return {
        "at": at,
        "token": call.token.id,
        "token_name": call.token.name,
        "action": _route(scope),
        "method": scope["method"],
        "path": scope["path"][:_LONGEST_PATH],
        "subject": call.subject,
        "status": status,
        "address": scope["client"][0] if scope.get("client") else None,
    }
