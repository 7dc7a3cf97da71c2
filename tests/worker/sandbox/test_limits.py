"""A build that goes too far is stopped. Each command here ends by itself if its guard fails."""

import subprocess
import sys
import uuid

import pytest
from worker.sandbox.bench import Bench, eventually, is_running, run

from cukiln.core.limits import MIB
from cukiln_worker.executors.base import Command, Exit

WORKER = """
import pathlib, sys, threading
from cukiln.core.limits import SandboxLimits
from cukiln.core.toolchains.lock import Lock
from cukiln.settings import Settings
from cukiln_worker.executors.base import Command
from cukiln_worker.executors.choose import choose_executor
from cukiln_worker.roots.provide import provide
executor, lock, workspace, script = sys.argv[1:]
settings = Settings(executor=executor)
toolchain = provide(Lock.model_validate_json(lock), settings, print)
arguments = toolchain, pathlib.Path(workspace), SandboxLimits(), threading.Event()
with choose_executor(settings).session(*arguments) as session:
    session.run(Command(["bash", "-c", script]), print)
"""


@pytest.fixture
def name() -> str:
    return f"sleeper-{uuid.uuid4().hex}"


def daemon(name: str) -> str:
    """Leaves a process behind, outside the command's group, and waits until it has its name."""
    return (
        f"set -m; (exec -a {name} bash -c 'touch /tmp/up; sleep 90; :') & "
        "for i in {1..3000}; do test -e /tmp/up && break; sleep 0.01; done"
    )


def holding(megabytes: int, seconds: int) -> str:
    return f"python3 -c 'import time; held = b\"x\" * ({megabytes} << 20); time.sleep({seconds})'"


def test_a_session_out_of_time_runs_nothing_more(bench: Bench) -> None:
    with bench.session(seconds=0.5) as session:
        assert run(session, Command(["sleep", "30"]))[0].stopped == "time"
        assert run(session, Command(["touch", "/out/late"]))[0].stopped == "time"
    assert not (bench.workspace / "out/late").exists()


def test_memory_is_limited_for_all_processes_together(bench: Bench) -> None:
    script = f"for i in 1 2 3 4; do {holding(60, 30)} & done; wait"
    assert bench.attempt(script, memory_bytes=150 * MIB).stopped == "memory"


def test_peak_memory_is_the_sessions_own(bench: Bench) -> None:
    for megabytes in (200, 40):
        with bench.session() as session:
            run(session, Command(["sh", "-c", holding(megabytes, 0)]))
            assert megabytes <= session.peak_memory / MIB < megabytes + 40


def test_too_many_processes_are_stopped(bench: Bench) -> None:
    script = "for i in $(seq 100); do sleep 30 & done; wait"
    assert bench.attempt(script, processes=20).stopped == "processes"
    assert bench.attempt("for i in $(seq 100); do /bin/true; done", processes=20) == Exit(0)


@pytest.mark.parametrize(
    "script",
    [
        "head -c 20M /dev/zero >/out/big",
        "for i in $(seq 20); do head -c 1M /dev/zero >/tmp/$i; done; sleep 30",
        "mkdir hidden; for i in 1 2 3; do truncate -s 3M hidden/$i; done; chmod 0 hidden",
    ],
)
def test_too_much_output_is_stopped(bench: Bench, script: str) -> None:
    assert bench.attempt(script, output_bytes=4 * MIB).stopped == "output"


def test_inputs_do_not_count_as_output(bench: Bench) -> None:
    bench.add("large", "x" * 8 * MIB)
    assert bench.attempt("head -c 1M large >/out/part", output_bytes=4 * MIB) == Exit(0)


def test_cancelling_kills_the_whole_tree(bench: Bench, name: str) -> None:
    def cancel(output: bytes) -> None:
        assert is_running(name)
        bench.cancelled.set()

    with bench.session() as session:
        result = session.run(Command(["bash", "-c", f"{daemon(name)}; echo; sleep 90"]), cancel)
        assert result.stopped == "cancelled"
        assert not is_running(name)


def test_nothing_outlives_its_session(bench: Bench, name: str) -> None:
    with bench.session() as session:
        assert run(session, Command(["bash", "-c", daemon(name)]))[0] == Exit(0)
        assert is_running(name)
    assert not is_running(name)
    bench.output("touch /dev/shm/note")
    assert bench.output("ls -A /dev/shm") == ""


def test_a_sandbox_dies_with_its_worker(bench: Bench, name: str) -> None:
    lock, script = bench.toolchain.lock.model_dump_json(), f"{daemon(name)}; sleep 90"
    argv = [sys.executable, "-c", WORKER, bench.executor.name, lock, str(bench.workspace), script]
    with subprocess.Popen(argv) as worker:
        try:
            eventually(lambda: is_running(name))
        finally:
            worker.kill()
    eventually(lambda: not is_running(name))
