"""No capability is left, whichever kernel headers bubblewrap was compiled with."""

from contextlib import closing
from pathlib import Path

import pytest
from worker.sandbox.bench import Bench, installed

from cukiln.conda.tools import find_tool
from cukiln.settings import Settings
from cukiln_worker.executors.bubblewrap import BubblewrapExecutor


def test_the_locked_bubblewrap_leaves_none_to_a_command_or_the_supervisor(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    with monkeypatch.context() as without_the_systems:
        without_the_systems.setenv("PATH", str(tmp_path))
        bwrap = find_tool("bwrap", Settings())
    with closing(BubblewrapExecutor(bwrap)) as executor:
        bench = Bench(executor, installed("cuda-13.0"), tmp_path)
        sets = bench.output("grep -h ^Cap /proc/self/status /proc/1/status | cut -f2")
    assert sets.split() == ["0" * 16] * 10
