"""Wakes those who wait on builds, with one database query for all of them."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select

from cukiln.app.service import Service
from cukiln.core.states import BuildStatus
from cukiln.store.database import Record
from cukiln.store.tables.builds import builds

POLL_SECONDS = 0.05
REFRESH_SECONDS = 2.0
"""A build's document also changes with the fleet, so watchers wake at least this often."""

log = logging.getLogger(__name__)


class Watcher:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._waiting: dict[asyncio.Future[Record], tuple[int, int]] = {}
        self._poller: asyncio.Task[None] | None = None

    async def changes(self, build: Record) -> AsyncIterator[bool]:
        """Yields whether the build is final: at once, and again whenever it may have changed."""
        while not BuildStatus(build.status).is_final:
            yield False
            changed = asyncio.get_running_loop().create_future()
            self._waiting[changed] = (build.seq, build.version)
            if self._poller is None or self._poller.done():
                self._poller = asyncio.create_task(self._poll())
            try:
                with suppress(TimeoutError):
                    build = await asyncio.wait_for(changed, REFRESH_SECONDS)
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
            await asyncio.sleep(POLL_SECONDS)
            try:
                rows = await run_in_threadpool(
                    self._read, {seq for seq, _ in self._waiting.values()}
                )
            except Exception as error:
                log.warning("Could not read the watched builds: %s", error)
                await asyncio.sleep(1)
                continue
            for changed, (seq, version) in self._waiting.items():
                if seq in rows and rows[seq].version > version and not changed.done():
                    changed.set_result(rows[seq])

    def _read(self, watched: set[int]) -> dict[int, Record]:
        query = select(builds.c.seq, builds.c.version, builds.c.status).where(
            builds.c.seq.in_(watched)
        )
        with self._service.database.read() as connection:
            return {row.seq: row for row in connection.execute(query)}


async def _watcher(request: Request) -> Watcher:
    watcher: Watcher = request.app.state.watcher
    return watcher


TheWatcher = Annotated[Watcher, Depends(_watcher)]
