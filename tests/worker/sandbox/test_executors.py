"""Which executor is chosen, and what becomes of Docker's containers."""

import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import docker
import pytest
from worker.sandbox.bench import Bench, installed

from cukiln.core.problems import ServiceError
from cukiln.settings import Settings
from cukiln_worker.executors.base import Executor
from cukiln_worker.executors.choose import choose_executor
from cukiln_worker.executors.docker_container import WORKER_LABEL
from cukiln_worker.executors.docker_image import provide_image


@pytest.fixture
def broken_bwrap(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    (tmp_path / "bwrap").symlink_to("/bin/false")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)


@pytest.fixture
def api(docker_host: str) -> Iterator[docker.APIClient]:
    with closing(docker.APIClient(docker_host)) as client:
        yield client


def containers(api: docker.APIClient, pid: int) -> list[str]:
    label = f"{WORKER_LABEL}={socket.gethostname()} {pid}"
    return [each["Id"] for each in api.containers(all=True, filters={"label": label})]


@pytest.mark.usefixtures("broken_bwrap")
def test_with_no_sandbox_the_error_gives_the_commands_that_mend_it(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")
    with pytest.raises(ServiceError, match=r"sudo sysctl .*sudo systemctl"):
        choose_executor(Settings(executor="auto"))


@pytest.mark.system
@pytest.mark.usefixtures("broken_bwrap", "docker_executor")
def test_docker_stands_in_where_bubblewrap_fails() -> None:
    with closing(choose_executor(Settings(executor="auto"))) as executor:
        assert executor.name == "docker"


@pytest.mark.system
def test_a_container_is_kept_only_while_it_is_clean(
    docker_executor: Executor, api: docker.APIClient, tmp_path: Path
) -> None:
    bench = Bench(docker_executor, installed("cuda-13.0"), tmp_path)
    bench.attempt("true")
    (kept,) = containers(api, os.getpid())
    bench.attempt("false")
    assert containers(api, os.getpid()) == [kept]
    bench.attempt("sleep 30 &")
    assert not containers(api, os.getpid())
    bench.attempt("sleep 30", seconds=0.2)
    assert not containers(api, os.getpid())
    bench.attempt("true")
    docker_executor.close()
    assert not containers(api, os.getpid())


@pytest.mark.system
def test_a_container_that_was_removed_is_replaced(
    docker_executor: Executor, api: docker.APIClient, tmp_path: Path
) -> None:
    bench = Bench(docker_executor, installed("cuda-13.0"), tmp_path)
    bench.output("true")
    api.kill(*containers(api, os.getpid()))
    assert bench.output("echo again") == "again\n"


@pytest.mark.system
@pytest.mark.usefixtures("docker_executor")
def test_a_dead_workers_container_is_reaped_at_the_next_start(api: docker.APIClient) -> None:
    with subprocess.Popen(["true"]) as dead:
        labels = {WORKER_LABEL: f"{socket.gethostname()} {dead.pid}"}
    api.create_container(provide_image(api, installed("cuda-13.0")), ["true"], labels=labels)
    choose_executor(Settings(executor="docker")).close()
    assert not containers(api, dead.pid)
