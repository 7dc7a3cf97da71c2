"""A session runs exactly the commands that it is given, and reports them truly."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from worker.sandbox.bench import Bench, run

from cukiln.core import sandbox
from cukiln.core.limits import SandboxLimits
from cukiln.core.problems import RefusedError
from cukiln_worker.executors.base import Command, Exit


def test_any_argv_and_environment_arrive_unchanged(bench: Bench) -> None:
    odd = ["", " a b ", "'\"$(x)`y`\\", "new\nline", "é", "\udcff", *["x" * 100] * 8000]
    script = "import json, os, sys; print(json.dumps([os.environ['A.b'], *sys.argv[1:]]))"
    command = Command(["python3", "-c", script, *odd], environment={"A.b": "=\n'"})
    with bench.session() as session:
        assert json.loads(run(session, command)[1]) == ["=\n'", *odd]


def test_a_command_inherits_nothing_from_the_last(bench: Bench) -> None:
    with bench.session() as session:
        first = Command(["sh", "-c", "pwd; cat; echo $A >/dev/stderr; exit 3"], "/out", {"A": "1"})
        assert run(session, first) == (Exit(3), "/out\n1\n")
        printed = run(session, Command(["env"]))[1].splitlines()
    assert dict(line.split("=", 1) for line in printed) == sandbox.ENVIRONMENT


def test_a_command_that_cannot_run_fails_as_in_a_shell(bench: Bench) -> None:
    with bench.session() as session:
        absent = run(session, Command(["absent"]))
        assert absent == (Exit(127), "absent: No such file or directory\n")
        assert run(session, Command(["true"], "/absent"))[0] == Exit(126)
        assert run(session, Command(["sh", "-c", "kill -SEGV $$"]))[0] == Exit(139)
        with pytest.raises(RefusedError):
            run(session, Command(["echo", "\0"]))


def test_output_cannot_pass_for_a_frame(bench: Bench) -> None:
    frame = b"X\x08" + bytes(11)
    script = f"import sys; sys.stdout.buffer.write({frame!r} * 200_000); sys.exit(7)"
    with bench.session() as session:
        result = run(session, Command(["python3", "-c", script]))
    assert result == (Exit(7), frame.decode() * 200_000)


def test_a_command_cannot_reach_its_supervisor(bench: Bench) -> None:
    assert (
        bench.output("kill -KILL $PPID 2>&- || true; test ! -w /proc/$PPID/fd/1; echo on") == "on\n"
    )


def test_worker_and_commands_can_take_turns_with_the_files(bench: Bench) -> None:
    bench.add("deep/input", "a")
    script = "cd /src/deep; printf b >>input; mkdir -m 700 made; install -m 600 input made/copy"
    made = bench.workspace / "src/deep/made"
    with bench.session() as session:
        assert run(session, Command(["sh", "-ec", script]))[0] == Exit(0)
        (made / "more").write_text((made / "copy").read_text())
        script = "printf c >>more; chmod 0 more ."
        assert run(session, Command(["sh", "-ec", script], "/src/deep/made"))[0] == Exit(0)
    assert (made / "more").read_text() == "abc"
    shutil.rmtree(bench.workspace / "src/deep")


def test_threads_share_an_executor(bench: Bench) -> None:
    def work(name: str) -> str:
        own = replace(bench, workspace=bench.workspace / name)
        own.add("name", name)
        return own.output("cat name") + own.output("cat name")

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(work, "abc")) == ["aa", "bb", "cc"]


def test_shared_sources_can_be_read_and_not_written(bench: Bench, tmp_path_factory) -> None:
    shared = tmp_path_factory.mktemp("shared")
    shared.chmod(0o777)
    (shared / "k.h").write_text("shared")
    bench.add("k.h", "own")
    place = (bench.toolchain, bench.workspace, SandboxLimits(), bench.cancelled)
    for _ in range(2):
        with bench.executor.session(*place, shared_sources=shared) as session:
            said = run(session, Command(["sh", "-c", "cat k.h; touch /out/made new"]))[1]
        assert said == "sharedtouch: cannot touch 'new': Read-only file system\n"
        assert bench.output("cat k.h; touch new") == "own"
