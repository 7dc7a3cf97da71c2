"""The service's own cost for each action, beside release 0.1.0's.

No compiler runs: a process claims each run and hands in a result, as a worker would. Each release
is measured in a process of its own, in turns, and the medians are printed.
"""

import argparse
import json
import logging
import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from statistics import median
from typing import Any

import psycopg
from sqlalchemy import Engine, event, make_url

_PLACES = {
    "submit": ("app.builds.submit", "app.submission.submit"),
    "Result": ("core.action", "core.actions.action"),
    "Entry": ("core.tree", "core.sources.tree"),
    "Reads": ("core.reads", "core.actions.reads"),
    "Claimant": ("app.work.scheduling", "protocol.messages"),
    "Service": ("app.service", "app.service"),
    "Settings": ("settings", "settings"),
    "BuildRequest": ("core.request", "core.request"),
}
"""Where each name is in 0.1.0, and where it is today."""
_FIGURES = {
    "submit": "Submit",
    "again": "Submit again",
    "wall": "Claim and finish",
    "cpu": "CPU to claim and finish",
    "locked": "Under a farm-wide lock to claim and finish",
    "renewal": "Under a farm-wide lock to renew",
}
_SHARED_BY_ALL = ("pg_advisory_xact_lock", "BEGIN IMMEDIATE", "INTO tallies")


class LockClock:
    """From a statement that takes a lock or a row that all builds share, until after the commit."""

    def __init__(self, database: Any) -> None:
        self.seconds, self._since, write = 0.0, 0.0, database.write
        event.listen(Engine, "after_cursor_execute", self._see)

        @contextmanager
        def timed(*arguments: object) -> Iterator[object]:
            with write(*arguments) as connection:
                yield connection
            self.seconds += time.perf_counter() - self._since if self._since else 0
            self._since = 0

        database.write = timed

    def _see(self, _connection: object, _cursor: object, statement: str, *_: object) -> None:
        if not self._since and any(mark in statement for mark in _SHARED_BY_ALL):
            self._since = time.perf_counter()


def measure(is_old: bool, actions: int, home: Path, url: str | None) -> dict[str, float]:
    """Milliseconds for each action."""
    its = {n: getattr(import_module(f"cukiln.{at[not is_old]}"), n) for n, at in _PLACES.items()}
    service = its["Service"].open(its["Settings"](home=home, database_url=url))
    claim, finish, renew = _worker_calls(is_old, service)
    claimant = its["Claimant"]("benchmark", "none", "compile")
    output = its["Entry"]("file", *service.blobs.put(b"output"))
    reads = its["Reads"](own={"k.cu": "changed"}, common=service.blobs.put(b"{}").digest)

    def submit(name: str) -> None:
        files = {f"{name}{n}.cu": f"// {n}" for n in range(actions)}
        asked = its["BuildRequest"].model_validate({"source": {"files": files}, "archs": ["80"]})
        its["submit"](service, asked, None)

    def work() -> None:
        for _ in range(actions):
            lease = claim(claimant)
            outputs = {lease.action.outputs[0]: output}
            finish(lease, its["Result"](exit_status=0, outputs=outputs, reads=reads))
        if service.active_builds():
            raise SystemExit("A build did not finish.")

    marks = [time.perf_counter()]
    submit("a")
    marks.append(time.perf_counter())
    cpu = time.process_time()
    work()
    cpu = time.process_time() - cpu
    marks.append(time.perf_counter())
    submit("a")
    marks.append(time.perf_counter())
    seconds = {n: marks[i + 1] - marks[i] for i, n in enumerate(("submit", "wall", "again"))}

    # A second build, since watching the statements costs CPU.
    submit("b")
    clock = LockClock(service.database)
    work()
    seconds |= {"cpu": cpu, "locked": clock.seconds}
    submit("c")
    lease, clock.seconds = claim(claimant), 0
    for _ in range(actions):
        renew(lease)
    return {name: s * 1000 / actions for name, s in (seconds | {"renewal": clock.seconds}).items()}


def _worker_calls(is_old: bool, service: Any) -> tuple[Callable[..., Any], ...]:
    if not is_old:
        calls = import_module("cukiln.app.coordinator").DatabaseCoordinator(service)
        return calls.claim, calls.finish, lambda lease: calls.renew([lease])
    old = import_module("cukiln.app.work.leases")
    return (
        lambda claimant: old.claim(service, claimant),
        lambda lease, result: old.finish(service, lease, result),
        lambda lease: old.renew(service, {lease.token: (lease.run, old.Progress(None, []))}),
    )


@contextmanager
def _database(server: str | None) -> Iterator[str]:
    if server is None:
        yield ""
        return
    name = f"benchmark_{secrets.token_hex(4)}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        try:
            yield make_url(server).set(database=name).render_as_string(hide_password=False)
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


def _in_own_process(checkout: Path, is_old: bool, actions: int, server: str | None) -> Any:
    env = os.environ | {"PYTHONPATH": str(checkout / "service")}
    with _database(server) as url:
        command = [sys.executable, "-P", __file__, "--child", json.dumps([is_old, actions, url])]
        return json.loads(
            subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--old", type=Path, help="a checkout of release 0.1.0")
    parser.add_argument("--postgres", help="a server's URL, for a user who may create databases")
    parser.add_argument("--actions", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        logging.disable(logging.WARNING)
        is_old, actions, url = json.loads(options.child)
        with tempfile.TemporaryDirectory() as home:
            print(json.dumps(measure(is_old, actions, Path(home), url or None)))
        return
    checkouts = {False: Path(__file__).parents[1]} | ({True: options.old} if options.old else {})
    rounds = [
        {
            old: _in_own_process(at, old, options.actions, options.postgres)
            for old, at in checkouts.items()
        }
        for _ in range(options.rounds)
    ]
    print("| For each action, ms | 0.1.0 | Today | Ratio |\n|---|---|---|---|")
    for name, title in _FIGURES.items():
        now = median(each[False][name] for each in rounds)
        then = median(each[True][name] for each in rounds) if options.old else 0
        old, ratio = (f"{then:.2f}", f"{now / then:.2f}") if then else ("", "")
        print(f"| {title} | {old} | {now:.3f} | {ratio} |")


if __name__ == "__main__":
    main()
