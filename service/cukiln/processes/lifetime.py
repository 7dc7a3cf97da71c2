"""Decides when a background service exits: after idling, or when a client wants a newer one."""

import fcntl
import hmac
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from cukiln.client.local.control import RETIRE_PATH, STATUS_PATH, Status
from cukiln.client.local.files import CLIENTS_LOCK, open_lock, try_lock
from cukiln.processes.child import Child

CLIENT_WAIT_SECONDS = 2


class Lifetime:
    def __init__(
        self,
        home: Path,
        active_builds: Callable[[], int],
        children: Sequence[Child],
        end: Callable[[], None],
    ) -> None:
        self._active_builds = active_builds
        self._children = children
        self._end = end
        self._clients = open_lock(home / CLIENTS_LOCK)
        self.requests = 0
        self.busy_at = time.monotonic()

    def status(self) -> Status:
        trouble = next(filter(None, (child.trouble for child in self._children)), None)
        return Status(self._active_builds(), trouble)

    def retire(self, wait_seconds: float = CLIENT_WAIT_SECONDS) -> bool:
        if self._is_building() or not try_lock(self._clients, seconds=wait_seconds):
            return False
        # A client may have submitted and left while we waited for the lock.
        if self._is_building():
            fcntl.flock(self._clients, fcntl.LOCK_UN)
            return False
        # The lock stays ours to the end, so a new client waits and then starts our successor.
        self._end()
        return True

    def retire_if_idle(self, idle_seconds: float) -> None:
        status = self.status()
        if self.requests or (status.active_builds and not status.trouble):
            self.busy_at = time.monotonic()
        # If a child keeps failing, exit at once, so that the next command starts a new service.
        elif status.trouble or time.monotonic() - self.busy_at > idle_seconds:
            self.retire(wait_seconds=0)

    def _is_building(self) -> bool:
        # Builds whose worker cannot start do not count, or the service could never be replaced.
        status = self.status()
        return status.active_builds > 0 and status.trouble is None


class LocalRoutes:
    """Wraps the API: counts requests, and answers the two that only this home's clients make."""

    def __init__(self, app: ASGIApp, lifetime: Lifetime, token: str) -> None:
        self._app = app
        self._lifetime = lifetime
        self._authorization = f"Bearer {token}".encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in ("/healthz", "/readyz"):
            await self._app(scope, receive, send)
            return
        self._lifetime.requests += 1
        try:
            answer = await self._answer(scope) or self._app
            await answer(scope, receive, send)
        finally:
            self._lifetime.requests -= 1
            self._lifetime.busy_at = time.monotonic()

    async def _answer(self, scope: Scope) -> JSONResponse | None:
        route = (scope["method"], scope["path"])
        if route not in (("GET", STATUS_PATH), ("POST", RETIRE_PATH)):
            return None
        given = Headers(scope=scope).get("authorization", "").encode()
        if not hmac.compare_digest(given, self._authorization):
            return None
        if scope["path"] == STATUS_PATH:
            return JSONResponse((await run_in_threadpool(self._lifetime.status))._asdict())
        return JSONResponse({"retiring": await run_in_threadpool(self._lifetime.retire)})
