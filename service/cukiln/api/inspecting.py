"""Lets a route wait for what a worker finds out about a finished build."""

import asyncio
import time
from collections.abc import Callable
from typing import Annotated, Protocol, TypeVar

from fastapi import Query
from fastapi.concurrency import run_in_threadpool

_POLL_SECONDS = 0.1
Wait = Annotated[float, Query(ge=0, le=120, description="Seconds to wait for a worker.")]


class _MayBePending(Protocol):
    @property
    def status(self) -> str: ...


_Answer = TypeVar("_Answer", bound=_MayBePending)


async def until_ready(ask: Callable[[], _Answer], seconds: float) -> _Answer:
    started = time.monotonic()
    while (answer := await run_in_threadpool(ask)).status == "pending":
        if (waited := time.monotonic() - started) >= seconds:
            break
        await asyncio.sleep(min(_POLL_SECONDS + waited / 10, seconds - waited))
    return answer
