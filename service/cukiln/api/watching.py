"""Wakes those who wait on builds, with one database query for all of them."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import bindparam, select

from cukiln.app.service import Service
from cukiln.core.polling import poll_interval
from cukiln.core.states import BuildStatus
from cukiln.store.database import Record
from cukiln.store.tables.builds import builds

REFRESH_SECONDS = 2.0
"""A build's document also changes with the fleet, so watchers wake at least this often."""
_WATCHED = select(
    *builds.c["seq", "version", "status", "created_at", "steps_total", "steps_settled"]
).where(builds.c.seq.in_(bindparam("watched", expanding=True)))
_LAST_STEPS, _POLL_SPEEDUP = 2, 8
"""A build with so few steps left may end at any moment, and is polled that much more often."""

log = logging.getLogger(__name__)


class Watcher:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._waiting: dict[asyncio.Future[Record], Record] = {}
        self._poller: asyncio.Task[None] | None = None

    async def changes(self, build: Record) -> AsyncIterator[bool]:
        """Yields whether the build is final: at once, and again whenever it may have changed."""
        while not BuildStatus(build.status).is_final:
            yield False
            changed = asyncio.get_running_loop().create_future()
            self._waiting[changed] = build
            if self._poller is None or self._poller.done():
                self._poller = asyncio.create_task(self._poll())
            try:
                # Not wait_for: in Python 3.11 it can swallow the cancellation that ends a wait.
                with suppress(TimeoutError):
                    async with asyncio.timeout(REFRESH_SECONDS):
                        build = await changed
            finally:
                del self._waiting[changed]
        yield True

    async def until_final(self, build: Record, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                async for _ in self.changes(build):
                    pass

    async def _poll(self) -> None:
        while self._waiting:
            await asyncio.sleep(min(map(_pause_for, self._waiting.values())))
            try:
                rows = await run_in_threadpool(
                    self._read, {build.seq for build in self._waiting.values()}
                )
            except Exception as error:
                log.warning("Could not read the watched builds: %s", error)
                await asyncio.sleep(1)
                continue
            for changed, build in self._waiting.items():
                if rows.get(build.seq, build).version > build.version and not changed.done():
                    changed.set_result(rows[build.seq])

    def _read(self, watched: set[int]) -> dict[int, Record]:
        with self._service.database.read() as connection:
            return {row.seq: row for row in connection.execute(_WATCHED, {"watched": [*watched]})}


def _pause_for(build: Record) -> float:
    is_ending = build.steps_total - build.steps_settled <= _LAST_STEPS
    waited = time.time() - build.created_at
    if is_ending:
        return poll_interval(waited / _POLL_SPEEDUP, 0.025, 0.25)
    return poll_interval(waited, 0.05, 0.25)


async def _watcher(request: Request) -> Watcher:
    watcher: Watcher = request.app.state.watcher
    return watcher


TheWatcher = Annotated[Watcher, Depends(_watcher)]
