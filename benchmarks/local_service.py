"""A local service with a home of its own, and the `cukiln` command that uses it."""

import json
import os
import shlex
import shutil
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil

from cukiln.client import Client
from cukiln.client.local.control import client_for
from cukiln.client.local.files import read_record

_WORKER_START_SECONDS = 60


def timed(command: Sequence[str], folder: Path, env: Mapping[str, str]) -> float:
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(
            f"{shlex.join(command)[:300]} failed:\n{(done.stdout + done.stderr)[-3000:]}"
        )
    return time.perf_counter() - started


class LocalService:
    """Commands run in `root`/tree."""

    def __init__(self, root: Path, jobs: int, executor: str) -> None:
        self._root, self._home = root, root / "home"
        settings = {"HOME": str(self._home), "JOBS": str(jobs), "EXECUTOR": executor}
        self._env = {k: v for k, v in os.environ.items() if k != "CUKILN_URL"}
        self._env |= {f"CUKILN_{name}": value for name, value in settings.items()}

    def run(self, *arguments: str) -> float:
        command = [sys.executable, "-P", "-m", "cukiln", *arguments]
        return timed(command, self._root / "tree", self._env)

    def client(self) -> Client:
        if (record := read_record(self._home)) is None:
            raise SystemExit("The local service is not running.")
        return client_for(self._home, record)

    def close(self) -> None:
        self.run("stop")

    def warm_up(self, recipe: str, options: Sequence[str]) -> None:
        """Starts the service and readies the toolchain, on a kernel that is not the workload's."""
        folder = self._root / "warm-up"
        folder.mkdir(exist_ok=True)
        (folder / "cukiln.toml").write_text(recipe)
        (folder / "k.cu").write_text("__global__ void k() {}\n")
        for lock in self._root.glob("tree/cukiln.lock"):
            shutil.copy(lock, folder)
        self.run("build", str(folder), "--arch=80,86", *options)

    @contextmanager
    def more_workers(self, count: int) -> Iterator[None]:
        command = [sys.executable, "-m", "cukiln_worker"]
        started = [subprocess.Popen(command, env=self._env) for _ in range(count)]
        try:
            deadline = time.monotonic() + _WORKER_START_SECONDS
            while self._count("workers") <= count:
                if time.monotonic() > deadline:
                    raise SystemExit("A worker did not start.")
                time.sleep(0.1)
            yield
        finally:
            for worker in started:
                worker.terminate()
            for worker in started:
                worker.wait()

    def memory(self) -> int:
        """The resident bytes of the API, Redis and the worker, without the sandboxes."""
        pending, total = [psutil.Process(json.loads(self._address.read_text())["pid"])], 0
        while pending:
            process = pending.pop()
            with suppress(psutil.NoSuchProcess):
                if process.name() != "bwrap":
                    total += process.memory_info().rss
                    pending += process.children()
        return total

    def ptxas_entries(self) -> int:
        return self._count("""step_cache WHERE entry LIKE '%"cubin"%'""")

    @property
    def _address(self) -> Path:
        return self._home / "service.json"

    def _count(self, rows: str) -> int:
        with closing(sqlite3.connect(self._home / "cukiln.db")) as database:
            return int(database.execute(f"SELECT count(*) FROM {rows}").fetchone()[0])
