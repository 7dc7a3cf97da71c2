"""Follows a build to its end. Long polls, unlike one stream, outlast a restart of the service."""

import shlex
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import typer

from cukiln.cli import terminal
from cukiln.cli.links import build_link
from cukiln.cli.problem_printer import ProblemPrinter
from cukiln.cli.progress import Display
from cukiln.client import Build, Client, Problem, ServiceError, UnreachableError
from cukiln.client.discovery import remote_url
from cukiln.client.local import control
from cukiln.client.local.files import read_record
from cukiln.client.manifest import Manifest
from cukiln.folders import home_folder

FIRST_POLL_SECONDS = 0.5
POLL_SECONDS = 1.0
OUTAGE_SECONDS = 60
STALL_SECONDS = 2
NO_WORKER_SECONDS = 15
INTERRUPTED = 130


def follow(
    client: Client,
    build: Build,
    out: Path | None,
    as_json: bool,
    printer: ProblemPrinter | None = None,
) -> Build:
    """Returns the final build. Ctrl-C leaves it running and ends the command."""
    resume = f"cukiln watch {build.id}" + (f" --out {shlex.quote(str(out))}" if out else "")
    stall = _Stall(client)
    try:
        with _interrupts() as interrupts, Display() as display:
            terminal.note(f"Build {build.id}  {build_link(client, build)}")
            wait = FIRST_POLL_SECONDS
            while not build.is_final:
                if interrupts:
                    raise KeyboardInterrupt
                before, build = build, _poll(client, build.id, wait, resume, display)
                wait = POLL_SECONDS
                if not build.is_final:
                    if printer:
                        printer.print_new(replace(build, problems=_warnings(build)), display.clear)
                    display.show(build)
                    stall.check(build, before, display)
    except KeyboardInterrupt:
        terminal.note(
            f"\nDetached; the build goes on. Follow it again with `{resume}`, "
            f"or stop it with `cukiln cancel {build.id}`."
        )
        if out and Manifest.read(out).files:
            terminal.warn(f"{out} still contains the artifacts of an earlier build.")
        if as_json:
            terminal.print_json(build.raw)
        raise typer.Exit(INTERRUPTED) from None
    return build


@contextmanager
def _interrupts() -> Iterator[list[int]]:
    """Ctrl-C raises KeyboardInterrupt as usual, and is also recorded in the yielded list.

    Python silently drops an exception that is raised while it finalises a file or an HTTP response,
    so a loop that polls would now and then miss the key.
    """
    received: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    before = signal.getsignal(signal.SIGINT)
    if before is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    try:
        yield received
    finally:
        signal.signal(signal.SIGINT, before)


def _warnings(build: Build) -> tuple[Problem, ...]:
    """Errors are printed only at the end, when each can list all the steps that had it."""
    return tuple(each for each in build.problems if each.severity == "warning")


def _poll(client: Client, build_id: str, wait: float, resume: str, display: Display) -> Build:
    deadline = None
    while True:
        try:
            return client.build(build_id, wait=wait)
        except UnreachableError as error:
            # A local service does not come back by itself, nor on the same port.
            if not remote_url() or (deadline and time.monotonic() > deadline):
                remedy = f"Finished work is kept; continue with `{resume}`."
                raise UnreachableError(error.code, error.cause, remedy) from error
            if deadline is None:
                deadline = time.monotonic() + OUTAGE_SECONDS
                display.clear()
                terminal.warn(f"{error.cause} Trying again for {OUTAGE_SECONDS} seconds.")
            time.sleep(1)


class _Stall:
    """When a build makes no progress, checks whether a missing or broken worker is the cause."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._moved_at = self._checked_at = time.monotonic()
        self._asked_for_workers = False

    def check(self, build: Build, before: Build, display: Display) -> None:
        now = time.monotonic()
        if (build.status, build.compiles) != (before.status, before.compiles):
            self._moved_at = self._checked_at = now
        if now - self._checked_at < STALL_SECONDS:
            return
        self._checked_at = now
        with suppress(UnreachableError):  # The next poll deals with that.
            if not remote_url():
                self._check_local(build)
            if now - self._moved_at > NO_WORKER_SECONDS and not self._asked_for_workers:
                self._asked_for_workers = True
                if not any(self._client.workers()):
                    display.clear()
                    terminal.warn("No worker has joined the service. `cukiln worker` starts one.")

    def _check_local(self, build: Build) -> None:
        home = home_folder()
        record = read_record(home)
        if record and (trouble := control.status(home, record).trouble):
            raise ServiceError(
                "no-worker",
                trouble,
                f"`cukiln doctor` says what is missing. Build {build.id} waits until it is fixed.",
            )
