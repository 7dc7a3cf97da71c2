"""A real Docker engine for tests: the one that is there, or else a private one."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import docker
import pytest
from docker.constants import DEFAULT_UNIX_SOCKET
from docker.errors import DockerException


@pytest.fixture(scope="session")
def docker_host() -> Iterator[str]:
    """A value for DOCKER_HOST. The variable itself is left alone."""
    standard = DEFAULT_UNIX_SOCKET.removeprefix("http+")
    if chosen := os.environ.get("DOCKER_HOST"):
        yield chosen
    elif _answers(standard):
        yield standard
    elif os.geteuid() == 0 and shutil.which("dockerd"):
        # Not under pytest's folders: a unix socket's path must be short.
        with (
            tempfile.TemporaryDirectory(prefix="dockerd-") as folder,
            private_engine(Path(folder)) as host,
        ):
            yield host
    else:
        pytest.fail(
            "This test needs Docker: start it, set DOCKER_HOST, or run as root with dockerd."
        )


def _answers(host: str) -> bool:
    try:
        with closing(docker.DockerClient(host, timeout=5)) as client:
            return bool(client.ping())
    except (DockerException, OSError):
        return False


@contextmanager
def private_engine(folder: Path) -> Iterator[str]:
    host = f"unix://{folder}/socket"
    config, log = folder / "config.json", folder / "log"
    config.write_text("{}")
    argv = [
        # Its mounts end with it, so the folder can be removed.
        *("unshare", "--mount", "--propagation=slave", "dockerd"),
        *(f"--host={host}", f"--config-file={config}", f"--pidfile={folder}/pid"),
        *(f"--data-root={folder}/data", f"--exec-root={folder}/run"),
        # Sandboxes have no network, so the machine's own is not touched.
        *("--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false"),
    ]
    with log.open("wb") as output, subprocess.Popen(argv, stdout=output, stderr=output) as engine:
        try:
            deadline = time.monotonic() + 120
            while not _answers(host):
                if engine.poll() is not None or time.monotonic() > deadline:
                    pytest.fail(f"dockerd did not start:\n{log.read_text()[-2000:]}")
                time.sleep(0.1)
            yield host
        finally:
            engine.terminate()
