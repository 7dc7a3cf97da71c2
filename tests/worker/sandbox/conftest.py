from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from threading import Thread

import pytest
from worker.sandbox.bench import Bench, installed
from worker.sandbox.mirror import Mirror

from cukiln.settings import Settings
from cukiln_worker.executors.base import Executor
from cukiln_worker.executors.choose import choose_executor


@pytest.fixture
def docker_executor(docker_host: str, monkeypatch: pytest.MonkeyPatch) -> Iterator[Executor]:
    monkeypatch.setenv("DOCKER_HOST", docker_host)
    with closing(choose_executor(Settings(executor="docker"))) as executor:
        yield executor


@pytest.fixture
def auto_executor() -> Iterator[Executor]:
    with closing(choose_executor(Settings(executor="auto"))) as executor:
        yield executor


@pytest.fixture(params=["auto", pytest.param("docker", marks=pytest.mark.system)])
def bench(request: pytest.FixtureRequest, tmp_path: Path) -> Bench:
    executor = request.getfixturevalue(f"{request.param}_executor")
    return Bench(executor, installed("cuda-13.0"), tmp_path)


@pytest.fixture
def mirror() -> Iterator[Mirror]:
    with Mirror() as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.may_finish.set()
        server.shutdown()
