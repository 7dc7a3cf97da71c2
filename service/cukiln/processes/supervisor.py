"""Starts the parts of a service in order, serves until stopped, and ends them in reverse."""

import asyncio
import gc
import logging
import os
import signal
import socket
from collections.abc import Callable
from contextlib import ExitStack
from typing import IO, NamedTuple

import uvicorn

from cukiln.api.application import create_app
from cukiln.app.service import Service
from cukiln.client.local.files import TOKEN, Record, published, still_linked
from cukiln.client.local.launch import python_module
from cukiln.core.problems import ServiceError
from cukiln.processes.child import Child
from cukiln.processes.home import trim_log
from cukiln.processes.lifetime import Lifetime, LocalRoutes
from cukiln.processes.listener import listen, url_of
from cukiln.processes.local_token import local_token
from cukiln.processes.observed import Observed
from cukiln.processes.private_redis import private_redis
from cukiln.processes.reporting import Reporter
from cukiln.processes.traffic import Traffic
from cukiln.settings import Settings
from cukiln.web.front import WithDashboard

TICK_SECONDS = 0.02
CHECK_SECONDS = 1

log = logging.getLogger(__name__)


class Options(NamedTuple):
    host: str
    port: int
    worker: bool
    background: bool
    fingerprint: dict[str, str]


def supervise(settings: Settings, options: Options, lock: IO[bytes], reporter: Reporter) -> None:
    with ExitStack() as parts:
        listener = parts.enter_context(listen(options.host, options.port))
        children = []
        if settings.broker_url is None:
            children.append(parts.enter_context(private_redis(settings, reporter.note)))
        service = Service.open(settings)
        token = local_token(service, settings.home)
        if options.worker:
            log_options = (
                f"--log-format={settings.log_format}",
                f"--log-level={settings.log_level}",
            )
            worker = Child("worker", python_module("cukiln_worker", *log_options), signal.SIGINT)
            children.append(parts.enter_context(worker))

        def end() -> None:
            server.should_exit = True

        lifetime = Lifetime(settings.home, service.active_builds, children, end)
        traffic = Traffic(service)
        parts.enter_context(traffic.storing_periodically())
        observed = Observed(WithDashboard(create_app(service)), service, traffic)
        config = uvicorn.Config(
            LocalRoutes(observed, lifetime, token),
            lifespan="on",
            ws="none",
            log_config=None,
            access_log=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=2,
        )
        server = uvicorn.Server(config)
        # A full collection would walk all that was imported, and stop every request for 0.1 s.
        gc.freeze()
        # uvicorn raises a signal again after acting on it, which must not cut our exit short.
        for stop_signal in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop_signal, lambda *_: end())
        url = url_of(listener)
        record = Record(
            url, os.getpid(), os.uname().nodename, not options.background, options.fingerprint
        )

        def announce() -> None:
            parts.enter_context(published(settings.home, record))
            reporter.ready(f"cukiln serves at {url}; its token is in {settings.home / TOKEN}.")

        def check() -> None:
            if not options.background:
                return
            # With its home deleted, nothing could find this service to stop it.
            if not still_linked(lock):
                end()
                return
            lifetime.retire_if_idle(settings.idle_seconds)
            trim_log(settings.home)

        asyncio.run(_serve(server, listener, announce, check))


async def _serve(
    server: uvicorn.Server,
    listener: socket.socket,
    announce: Callable[[], None],
    check: Callable[[], None],
) -> None:
    serving = asyncio.create_task(server.serve([listener]))
    while not server.started and not serving.done():
        await asyncio.sleep(TICK_SECONDS)
    if not server.started:
        await serving
        raise ServiceError("start-failed", "The API did not start.", "Its log says why.")
    announce()
    while not (await asyncio.wait([serving], timeout=CHECK_SECONDS))[0]:
        try:
            await asyncio.to_thread(check)
        except Exception:
            log.exception("Could not tell whether the service is idle.")
    await serving
